// The suites that need a real chain. They share one devnet and one browser, and run in this order.

import { test } from 'node:test';

import { figures } from './figures.mjs';
import { looks } from './looks.mjs';
import { market } from './market.mjs';
import { roles } from './roles.mjs';

test('operating a node', async (t) => {
  const net = await market(t);
  await roles(t, net);
  await looks(t, net);
  await figures(t, net);
});
