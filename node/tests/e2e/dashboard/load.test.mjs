import assert from 'node:assert/strict';
import { test } from 'node:test';

import { button, devnet, nitro, panel, Relay, shows, tab, visit } from './rig.mjs';

test('5,000 channels are paged and searched while 20,000 payments arrive', async (t) => {
  const { alice, bob } = await devnet(t);
  const real = await nitro(alice, 'channel', 'open', bob.address, '1eth');
  // A devnet's ledger funds 64 channels, so the others are made up on the way to the page.
  /** @param {number} n */
  const copy = (n) => ({ ...real, channelId: `0x${String(n).padStart(64, '0')}` });
  const page = await tab(t, alice);
  const relay = await Relay.before(page);
  let seq = 0;
  relay.rewrite = (text) => {
    const call = relay.callOf(text);
    if (call?.method !== 'nitro_listPaymentChannels' || call.params.status !== 'Open') return text;
    const first = Number(call.params.after ?? 0);
    const items = Array.from({ length: 1000 }, (_, n) => copy(first + n));
    seq = JSON.parse(text).result.seq;
    return JSON.stringify({
      id: call.id,
      result: { items, seq, next: first < 4000 ? String(first + 1000) : null },
    });
  };
  await visit(page, alice.dashboard);
  const channels = panel(page, 'Payment channels');
  await shows(channels, '1–10 of 5,000');

  await button(channels, 'Next').focus();
  const flood = page.evaluate(
    async ({ real, seq }) => {
      // The relay is too slow for this, so the events go straight to the socket that next polls.
      const { send } = WebSocket.prototype;
      /** @type {WebSocket} */
      const socket = await new Promise((resolve) => {
        WebSocket.prototype.send = function (/** @type {string} */ data) {
          resolve(this);
          send.call(this, data);
        };
      });
      for (let n = 0; n < 20_000; n++) {
        const channelId = `0x${String(n % 5000).padStart(64, '0')}`;
        const data = { ...real, channelId, paid: String(Math.floor(n / 5000) + 1) };
        const result = { seq: ++seq, type: 'paymentChannel', data };
        socket.dispatchEvent(
          new MessageEvent('message', { data: JSON.stringify({ params: { result } }) }),
        );
        if (n % 100 === 0) await new Promise((resolve) => setTimeout(resolve));
      }
    },
    { real, seq },
  );
  await shows(channels, /Paid \d wei/);
  await page.keyboard.press('Enter');
  await flood;
  await shows(channels, /(Paid 4 wei .*){10}11–20 of 5,000/);
  assert(relay.paramsOf('nitro_getTotals').length < 100, 'an event does not cost a call');
  assert.equal(await page.evaluate(() => document.activeElement?.textContent), 'Next');
  assert((await page.locator('*').count()) < 1500, 'only a page of rows is drawn');

  await channels.getByRole('searchbox').fill(copy(4321).channelId);
  await shows(channels, /^(?!.*Next).*0x0000…4321 .* Paid 4 wei/);
});
