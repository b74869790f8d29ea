import assert from 'node:assert/strict';
import { test } from 'node:test';

import { button, devnet, nitro, panel, shows, submit, tab, until, visit } from './rig.mjs';

test('the owner approves one payment and denies another', async (t) => {
  const { alice, bob } = await devnet(t);
  const { channelId } = await nitro(alice, 'channel', 'open', bob.address, '1eth');
  const limits = ['--limit', '1eth/day', '--ask-above', '1gwei'];
  const { secret } = await nitro(alice, 'token', 'create', 'agent', '--scope', 'pay', ...limits);
  const pay = (/** @type {string} */ sum) => nitro(alice, 'pay', channelId, sum, '--token', secret);
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  const approvals = panel(page, 'Approvals');
  /** @type {(sum: string, verb: string) => Promise<void>} */
  const decide = async (sum, verb) => {
    await assert.rejects(pay(sum), /needs approval/);
    await shows(approvals, `up to ${sum}`);
    await button(approvals, verb).click();
    await submit(page, {}, verb);
    await until(
      () => approvals.count(),
      (count) => count === 0,
    );
  };

  await decide('5 gwei', 'Approve');
  assert.equal((await pay('5 gwei')).paid, '5000000000');
  await decide('7 gwei', 'Deny');
  await assert.rejects(pay('7 gwei'), /has denied/);
});
