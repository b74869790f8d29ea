// The panel of guardians. A devnet has none, so the test adds one to the node's `/health`.

import { test } from 'node:test';

import { devnet, panel, shows, tab, visit } from './rig.mjs';

test('each guardian is shown with its gas, its lag and what it leaves uncovered', async (t) => {
  const { alice, bob } = await devnet(t);
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  await page.getByRole('link', { name: 'Security' }).click();
  const shown = panel(page, 'Guardians');
  await shows(shown, 'No guardians');

  const health = await (await fetch(new URL('/health', alice.dashboard))).json();
  const ready = { connected: true, watching: true, hasGas: true, hasStore: true };
  const cover = { address: bob.address, ...ready, lagSeconds: 0, storeLagSeconds: 0, uncovered: {} };
  await page.route('**/health', (route) =>
    route.fulfill({ json: { ...health, guardians: [cover] } }),
  );
  await shows(shown, /Watching Has gas Has the store Nothing is uncovered/);

  const uncovered = { [`0x${'0'.repeat(40)}`]: '2000000000000000000' };
  Object.assign(cover, { hasGas: false, hasStore: false, lagSeconds: 90, uncovered });
  await shows(shown, /No gas Lacks the store Up to 2 ETH uncovered 1 min 30 s behind/);
  Object.assign(cover, { connected: false, watching: false });
  await shows(shown, /Offline Up to/);
});
