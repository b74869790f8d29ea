// Orders that the node has not answered by the time that their form is closed.

/** @import { Page } from 'playwright-core' */

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { button, devnet, nitro, panel, Relay, shows, submit, tab, until, visit } from './rig.mjs';

/** @param {{ kind: string }} entry */
const isTransfer = ({ kind }) => kind === 'Transfer';

test('an order stays in sight until its outcome is known and seen', async (t) => {
  const { alice, bob } = await devnet(t);
  const { channelId } = await nitro(alice, 'channel', 'open', bob.address, '100wei');
  const paid = async () => (await nitro(alice, 'channel', 'show', channelId)).paid;

  /**
   * A page that loses its node as the first `method` is answered, and stays without it.
   * @param {import('node:test').TestContext} t
   * @param {string} method
   */
  async function losing(t, method) {
    const page = await tab(t, alice);
    const relay = await Relay.before(page);
    await visit(page, alice.dashboard);
    relay.rewrite = (text) => {
      if (relay.callOf(text)?.method !== method) return text;
      relay.rewrite = (text) => text;
      relay.cut();
      return undefined;
    };
    return { page, relay, orders: panel(page, 'Earlier orders') };
  }

  /** @param {Page} page */
  async function backOnceLost(page) {
    await shows(page.locator('.banners'), 'cannot be reached');
    await submit(page, {}, 'Back');
  }

  await t.test('Pay, Back and Pay again pays once', async (t) => {
    const { page, relay, orders } = await losing(t, 'nitro_pay');
    await button(page, /^Pay over/).click();
    await submit(page, { Amount: '7wei' }, 'Pay');
    await backOnceLost(page);
    await button(page, /^Pay over/).click();
    const form = await submit(page, { Amount: '7wei' }, 'Pay');
    await shows(form.getByRole('alert'), /sent/);
    assert.match(await form.innerText(), /Pay 7 wei to .* may still happen/);
    await shows(orders, /Pay 7 wei to .* may still happen/);

    relay.isDown = false;
    await shows(form, /Pay 7 wei to .* accepted/);
    await submit(page, {}, 'Pay');
    await shows(form.getByRole('alert'), 'earlier order');
    assert.equal(await paid(), '7');
    await button(form, 'Dismiss').click();
    await submit(page, { Amount: '1wei' }, 'Pay');
    await shows(panel(page, 'Payment channels'), 'Paid 8 wei');
    assert.equal(await orders.count(), 0);
  });

  await t.test('a reload finds out what became of a deposit', async (t) => {
    const { page, relay, orders } = await losing(t, 'nitro_depositToLedger');
    await button(page, /^Deposit into/).click();
    await submit(page, { Amount: '2eth' }, 'Deposit');
    await shows(page.locator('.banners'), 'cannot be reached');
    await page.reload();
    await shows(orders, /Deposit 2 ETH .* may still happen/);
    relay.isDown = false;
    await shows(orders, /Deposit 2 ETH .* accepted/);
    await shows(panel(page, 'Ledgers'), 'Mine 11.9999999999999999 ETH');
    const [first, ...repeats] = relay.paramsOf('nitro_depositToLedger');
    assert.deepEqual(repeats, [first]);
  });

  await t.test('a transfer that may have been accepted is sent once, and booked', async (t) => {
    const page = await tab(t, alice);
    const relay = await Relay.before(page);
    await visit(page, alice.dashboard);
    relay.rewrite = (text) => {
      const call = relay.callOf(text);
      if (call?.method !== 'nitro_sendFromWallet') return text;
      relay.rewrite = (text) => text;
      return JSON.stringify({ id: call.id, error: { code: 1061, message: 'no answer' } });
    };
    await page.getByRole('link', { name: 'Wallet' }).click();
    await button(panel(page, 'Wallet'), 'Send ETH').click();
    await submit(page, { To: bob.address, Amount: '5gwei' }, 'Review');
    await submit(page, {}, 'Send');
    await shows(panel(page, 'Transfers'), /5 gwei to .* Confirmed/);
    const [first, ...repeats] = await until(
      () => relay.paramsOf('nitro_sendFromWallet'),
      (all) => all.length > 1,
    );
    assert.deepEqual(repeats, [first]);
    const booked = await until(
      async () => (await nitro(alice, 'books')).filter(isTransfer),
      (entries) => entries.length > 0,
    );
    assert.equal(booked.length, 1);
  });

  await t.test('after signing out, an order is shown and not sent again', async (t) => {
    const { page, relay, orders } = await losing(t, 'nitro_pay');
    await button(page, /^Pay over/).click();
    await submit(page, { Amount: '2wei' }, 'Pay');
    await backOnceLost(page);
    await button(page, 'Sign out').click();
    relay.isDown = false;
    await page.getByLabel('Token').fill(alice.token);
    await button(page, 'Sign in').click();
    await shows(orders, /Pay 2 wei to .* may have happened/);
    await shows(page.getByRole('status', { name: 'Connection' }), 'Live');
    assert.equal(relay.paramsOf('nitro_pay').length, 1);
  });

  await t.test('Back while a channel is being priced opens nothing', async (t) => {
    const { page, relay } = await losing(t, 'nitro_quoteChannel');
    await button(page, 'Open channel').click();
    await submit(page, { Payee: bob.address, Amount: '1eth' }, 'Open');
    await backOnceLost(page);
    relay.isDown = false;
    await until(
      () => page.locator('#notices').innerText(),
      (text) => text,
    );
    assert.deepEqual(relay.paramsOf('nitro_createPaymentChannel'), []);
  });
});
