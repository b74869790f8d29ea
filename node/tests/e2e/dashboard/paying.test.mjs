import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  button,
  devnet,
  nitro,
  panel,
  Relay,
  rpc,
  shows,
  submit,
  tab,
  until,
  visit,
} from './rig.mjs';

test('a channel is opened, paid and closed, and both ends see it without reloading', async (t) => {
  const { alice, bob, output, log } = await devnet(t);
  assert(output().includes(alice.dashboard) && output().includes(bob.dashboard));
  const [payer, payee] = [await tab(t, alice), await tab(t, bob)];
  let loads = 0;
  for (const page of [payer, payee]) page.on('load', () => (loads += 1));
  await Promise.all([visit(payer, alice.dashboard), visit(payee, bob.dashboard)]);
  assert.equal(payer.url(), new URL('/', alice.dashboard).href);
  await shows(panel(payer, 'Ledgers'), 'Mine 10 ETH In channels 0 ETH Theirs 10 ETH');
  await shows(panel(payer, 'Summary'), /Block [\d,]+ In sync/);

  await button(payer, 'Open channel').click();
  const form = await submit(payer, { Payee: bob.address.slice(0, 20), Amount: '1eth' }, 'Open');
  await shows(form, 'An address is 0x and 40 hex digits');
  await submit(payer, { Payee: ` ${bob.address.toLowerCase()} `, Amount: '2.5' }, 'Open');
  await shows(form, 'add a unit, like 2.5eth');
  await submit(payer, { Amount: '2.5 ETH' }, 'Open');
  await shows(panel(payer, 'Ledgers'), 'Mine 7.5 ETH In channels 2.5 ETH Theirs 10 ETH');

  await button(payer, /^Pay over/).click();
  await submit(payer, { Amount: '3eth' }, 'Pay');
  await shows(form.getByRole('alert'), '2.5 ETH');
  // No float holds this amount.
  await form.getByLabel('Amount').fill('1.000000000000000001eth');
  await button(form, 'Pay').evaluate((/** @type {HTMLElement} */ pay) => [
    pay.click(),
    pay.click(),
  ]);
  const paid = '1.000000000000000001 ETH';
  await shows(panel(payer, 'Payment channels'), `Paid ${paid} Remaining 1.499999999999999999 ETH`);
  await shows(panel(payee, 'Payment channels'), `Received ${paid}`);
  for (const page of [payer, payee]) await button(page, '1 h').click();
  await shows(panel(payer, 'Payments'), `Sent ${paid} Received 0 ETH`);
  await shows(panel(payee, 'Payments'), `Sent 0 ETH Received ${paid}`);
  assert.equal(await panel(payee, 'Payments').locator('svg g').count(), 1);

  await button(panel(payer, 'Payment channels'), /^Close/).click();
  await submit(payer, {}, 'Close');
  await shows(panel(payer, 'Ledgers'), 'Mine 8.999999999999999999 ETH In channels 0 ETH');
  await shows(panel(payee, 'Ledgers'), 'Mine 11.000000000000000001 ETH In channels 0 ETH');
  await shows(panel(payer, 'Payment channels'), 'No payment channels');
  assert.equal(loads, 2);
  assert(![alice, bob].some(({ token }) => log().includes(token)));

  await payer.reload();
  await button(panel(payer, 'Payment channels'), 'Ended').click();
  await shows(panel(payer, 'Payment channels'), new RegExp(`Complete .* Paid ${paid}`));
  await button(payer, '1 h').click();
  await shows(panel(payer, 'Payments'), `Sent ${paid}`);
  await payer.setViewportSize({ width: 340, height: 700 });
  assert.equal(await payer.evaluate(() => document.documentElement.scrollWidth), 340);
});

test('a ledger of tokens is opened by keyboard, and forced closed only once confirmed', async (t) => {
  const { alice, bob } = await devnet(t);
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  await button(page, 'Connect peer').click();
  const form = await submit(page, { Multiaddr: 'hub.example' }, 'Connect');
  await shows(form.getByRole('alert'), /multiaddr/i);
  await submit(page, { Multiaddr: bob.multiaddr }, 'Connect');
  await shows(page.locator('#notices'), 'Connected to');

  await button(page, 'Open ledger').press('Enter');
  for (const text of [bob.multiaddr, '\t', '250.5usdc', '\t', '100 USDC', '\n']) {
    await (text === '\t' ? page.keyboard.press('Tab') : page.keyboard.type(text));
  }
  const ledger = panel(page, 'Ledgers').getByRole('listitem').filter({ hasText: 'USDC' });
  await shows(ledger, /Open .* Mine 250.5 USDC In channels 0 USDC Theirs 100 USDC/);

  await button(ledger, /^Close/).click();
  await submit(page, {}, 'Force instead…');
  await shows(form, 'cannot be undone');
  await page.keyboard.press('Enter');
  await form.waitFor({ state: 'detached' });
  assert.equal((await nitro(alice, 'ledger', 'list', '--status', 'open')).length, 2);

  await button(ledger, /^Close/).click();
  await submit(page, {}, 'Force instead…');
  await submit(page, {}, 'Force close');
  await shows(panel(page, 'Disputes'), /Ledger with .* Challenge (ends in \d+ s|has ended)/);
  await shows(panel(page, 'In progress'), /Closing ledger .* Waiting for /);
});

test('a payment whose answer is lost is made once, and the page catches up by seq', async (t) => {
  const { alice, bob } = await devnet(t);
  const { channelId } = await nitro(alice, 'channel', 'open', bob.address, '100wei');
  const page = await tab(t, alice);
  const relay = await Relay.before(page);
  await visit(page, alice.dashboard);
  relay.rewrite = (text) => {
    if (relay.callOf(text)?.method !== 'nitro_pay') return text;
    relay.rewrite = (text) => text;
    relay.cut();
    return undefined;
  };
  await button(page, /^Pay over/).click();
  const form = await submit(page, { Amount: '7wei' }, 'Pay');
  await shows(page.locator('.banners'), 'cannot be reached');
  await nitro(alice, 'pay', channelId, '20wei');
  const lists = relay.paramsOf('nitro_listPaymentChannels').length;
  relay.isDown = false;

  await form.waitFor({ state: 'detached' });
  await shows(panel(page, 'Payment channels'), 'Paid 27 wei');
  assert.equal((await nitro(alice, 'channel', 'show', channelId)).paid, '27');
  const [first, second] = relay.paramsOf('nitro_pay');
  assert.deepEqual(second, first);
  assert.equal(relay.paramsOf('nitro_listPaymentChannels').length, lists);

  await relay.cut();
  await shows(page.locator('.banners'), 'cannot be reached');
  await button(page, /^Pay over/).click();
  await submit(page, { Amount: '1wei' }, 'Pay');
  await shows(form.getByRole('alert'), 'nothing was sent');

  // Back after so long that the node has forgotten the events.
  await nitro(alice, 'pay', channelId, '3wei');
  relay.rewrite = (text) => {
    const call = relay.callOf(text);
    if (call?.method !== 'nitro_subscribe') return call && text;
    relay.rewrite = (text) =>
      relay.paramsOf('nitro_listPaymentChannels').length > lists || relay.callOf(text)
        ? text
        : undefined;
    return JSON.stringify({ id: call.id, error: { code: 1013, message: 'no longer retained' } });
  };
  relay.isDown = false;
  await until(
    () => relay.paramsOf('nitro_listPaymentChannels').length,
    (count) => count > lists,
  );
  await shows(panel(page, 'Payment channels'), 'Paid 30 wei');
});

test('an open that waits says for whom, and can be given up', async (t) => {
  const [{ alice }, elsewhere] = await Promise.all([devnet(t), devnet(t)]);
  await nitro(alice, 'peer', 'connect', elsewhere.bob.multiaddr);
  await elsewhere.stop();
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  await shows(panel(page, 'Peers'), 'Offline');
  await button(page, 'Open ledger').click();
  await submit(page, { Peer: elsewhere.bob.address, 'Your deposit': '1eth' }, 'Deposit');
  const waiting = new RegExp(
    `Opening ledger .* Waiting for signatures .* from ${elsewhere.bob.address.slice(0, 6)}`,
    'i',
  );
  await shows(panel(page, 'In progress'), waiting);

  await button(panel(page, 'In progress'), /^Cancel/).click();
  await submit(page, {}, 'Give up');
  await shows(panel(page, 'In progress'), 'Nothing is being opened');
  await shows(panel(page, 'Recent activity'), 'Could not open ledger');
});

test("a hub's fee is shown first, and no more than that is paid", async (t) => {
  const { alice, irene, bob } = await devnet(t);
  /** @param {string} channelFee */
  const charge = (channelFee) => rpc(irene, 'nitro_setTerms', { peer: alice.address, channelFee });
  await charge('5');
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  const ask = async () => {
    await button(page, 'Open channel').click();
    return submit(page, { Payee: bob.address, Amount: '1eth' }, 'Open');
  };
  const form = await ask();
  await shows(form, 'Pay a fee of 5 wei?');
  await charge('7');
  await submit(page, {}, 'Pay and open');
  await shows(form.getByRole('alert').or(panel(page, 'Recent activity')), /fee/i);
  await page.keyboard.press('Escape');
  await shows(panel(page, 'Ledgers'), 'Mine 10 ETH In channels 0 ETH');

  await shows(await ask(), 'Pay a fee of 7 wei?');
  await submit(page, {}, 'Pay and open');
  await shows(panel(page, 'Ledgers'), 'Mine 8.999999999999999993 ETH In channels 1 ETH');
  await shows(panel(page, 'Payment channels'), 'via 1 hub fee 7 wei');
});

test('a ledger is topped up, and replaced by a withdrawal that leaves its channel open', async (t) => {
  const { alice, bob } = await devnet(t);
  await nitro(alice, 'channel', 'open', bob.address, '1eth');
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  const [ledgers, activity] = [panel(page, 'Ledgers'), panel(page, 'Recent activity')];
  await button(page, /^Deposit into/).click();
  const form = await submit(page, { Amount: '2.5 ETH' }, 'Deposit');
  await shows(ledgers, 'Mine 11.5 ETH In channels 1 ETH Theirs 10 ETH');
  await shows(activity, 'Added to ledger');

  await button(page, /^Withdraw from/).click();
  await submit(page, { Amount: '4eth' }, 'Withdraw');
  await shows(ledgers, /Open .* replaces 0x.* Mine 7.5 ETH In channels 1 ETH Theirs 10 ETH/);
  await shows(activity, 'Replaced ledger');
  await form.waitFor({ state: 'hidden' });

  await button(page, /^Withdraw from/).click();
  await submit(page, { Amount: '9eth' }, 'Withdraw');
  await shows(form.getByRole('alert'), '7.5 ETH');
  await submit(page, { Amount: ' All ' }, 'Withdraw');
  await shows(ledgers, /Open .* Mine 0 ETH In channels 1 ETH Theirs 10 ETH/);
  await page.setViewportSize({ width: 340, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
  await button(ledgers, 'Ended').click();
  await shows(ledgers, /Replaced 0x\S+ by 0x/);
});

test("a peer's price for its deposit is shown before it is paid", async (t) => {
  const { alice, irene } = await devnet(t);
  const terms = { peer: alice.address, maxDeposit: `${10n ** 20n}`, capacityFeePpm: 2500 };
  await rpc(irene, 'nitro_setTerms', terms);
  const page = await tab(t, alice);
  await visit(page, alice.dashboard);
  await button(page, 'Open ledger').click();
  const values = { Peer: irene.address, 'Your deposit': '1eth', 'Their deposit': '2eth' };
  await shows(await submit(page, values, 'Deposit'), 'Pay a fee of 0.005 ETH?');
  await submit(page, {}, 'Pay and deposit');
  await shows(
    panel(page, 'Ledgers'),
    /fee 0.005 ETH .*Mine 1 ETH In channels 0 ETH Theirs 2.005 ETH/,
  );
});
