// The page's sums come from the node's books. NITRO_TEST_REPEATS gives the number of sales.

/** @import { Node } from './rig.mjs' */

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { complete, eth, go, GWEI } from './market.mjs';
import { button, devnet, panel, Relay, rpc, settled, shows, tab, visit } from './rig.mjs';

const SALES = Number(process.env.NITRO_TEST_REPEATS ?? 2600);
/** More than the past events that the page reads. */
const PAYMENTS = 2600;
/** More than the page names. */
const PATHS = 13;
const BATCH = 500;

/**
 * @param {Node} node
 * @param {string} method
 * @param {number} count
 * @param {(n: number) => object} paramsOf
 */
async function repeat(node, method, count, paramsOf) {
  for (let first = 0; first < count; first += BATCH) {
    const calls = Array.from({ length: Math.min(BATCH, count - first) }, (_, id) => {
      return { jsonrpc: '2.0', id, method, params: paramsOf(first + id) };
    });
    const response = await fetch(new URL('/', node.dashboard), {
      method: 'POST',
      headers: { authorization: `Bearer ${node.token}` },
      body: JSON.stringify(calls),
    });
    for (const { error } of await response.json()) assert.equal(error, undefined);
  }
}

test("the page's sums are the node's", async (t) => {
  const { alice, bob } = await devnet(t);
  const size = { payee: bob.address, amount: String(10n ** 18n) };
  const channelId = await complete(alice, 'nitro_createPaymentChannel', size);

  await t.test('a payment made while the page is away is charted at its own time', async (t) => {
    const page = await tab(t, alice);
    const relay = await Relay.before(page);
    await page.clock.install();
    await visit(page, alice.dashboard);
    await button(page, '1 h').click();
    const chart = panel(page, 'Payments');
    await shows(chart, 'Nothing in the last 1 h');
    await relay.cut();
    await shows(page.locator('.banners'), 'cannot be reached');
    await rpc(alice, 'nitro_pay', { channelId, amount: String(GWEI) });
    await page.clock.setSystemTime(Date.now() + 20 * 60_000);
    relay.isDown = false;

    await shows(chart, 'Sent 1 gwei');
    /** @type {{ kind: string, createdAt: string }[]} */
    const entries = (await rpc(alice, 'nitro_listEntries')).items;
    const paidAt = entries.find(({ kind }) => kind === 'Sent')?.createdAt;
    const bar = chart.locator('svg g');
    assert.equal(await bar.getAttribute('data-key'), `${paidAt?.slice(0, 16)}:00.000Z`);
    assert(Number(await bar.locator('rect.sent').getAttribute('x')) < 40, 'it is not at "now"');
  });

  await t.test('thousands of payments are all counted after a reload', async (t) => {
    const page = await tab(t, alice);
    await visit(page, alice.dashboard);
    await repeat(alice, 'nitro_pay', PAYMENTS, () => ({ channelId, amount: String(GWEI) }));
    const sent = `Sent ${PAYMENTS + 1} gwei Received 0 ETH`;
    await shows(panel(page, 'Payments'), sent);
    await page.reload();
    await button(page, '1 h').click();
    await shows(panel(page, 'Payments'), `1 h ago now ${sent}`);
    await shows(panel(page, 'Recent activity'), 'Opened channel');
  });

  await t.test(`no view reads more for ${SALES} sales than for a few`, async (t) => {
    const credit = { channelId, amount: String(BigInt(SALES * PATHS) * GWEI), request: 'GET /' };
    const issuedAt = new Date().toISOString();
    const { voucher } = await rpc(alice, 'nitro_signRequest', { ...credit, issuedAt });
    await repeat(bob, 'nitro_charge', SALES, (n) => {
      const [amount, path] = [String(BigInt(1 + (n % PATHS)) * GWEI), `/v1/${n % PATHS}`];
      return { channelId, requestId: `sale ${n}`, amount, path, ...(n < BATCH && { voucher }) };
    });
    const [{ saleId }] = (await rpc(bob, 'nitro_listSales', { limit: 1 })).items;
    await rpc(bob, 'nitro_refundSale', { saleId });
    const [{ total, salesByPath }] = (await rpc(bob, 'nitro_getTotals')).assets;
    assert.equal(total.saleCount, SALES);
    assert.equal(salesByPath.at(-1).path, null);
    /** @param {{ saleCount: number, sales: string, refunds: string }} sums */
    const sold = ({ saleCount, sales, refunds }) =>
      `${saleCount.toLocaleString('en')} sales ${eth(sales)}` +
      (refunds === '0' ? '' : ` Refunded ${eth(refunds)}`);

    const page = await tab(t, bob);
    const relay = await Relay.before(page);
    /** The most rows that the node has sent for one call. */
    let longest = 0;
    relay.rewrite = (text) => {
      if (relay.callOf(text)?.method === 'nitro_listSales')
        longest = Math.max(longest, JSON.parse(text).result.items.length);
      return text;
    };
    await visit(page, bob.dashboard);
    await shows(panel(page, 'Payments'), `Sent 0 ETH Received ${eth(total.received)}`);
    await go(page, 'selling');
    await page.reload();
    for (const period of ['24 h', '30 d', '1 y']) {
      await button(page, period).click();
      const kept = eth(BigInt(total.sales) - BigInt(total.refunds));
      await shows(panel(page, 'Revenue'), `${period} ago now After refunds ${kept} ${sold(total)}`);
      await shows(panel(page, 'By customer'), `${alice.address.slice(-4)} ${sold(total)}`);
      for (const row of salesByPath)
        await shows(panel(page, 'By path'), `${row.path ?? 'All others'} ${sold(row)}`);
    }
    const { ledgerIds } = await rpc(bob, 'nitro_getPaymentChannel', { channelId });
    for (const [view, name] of Object.entries({
      buying: 'Spending',
      hub: 'Earnings',
      wallet: 'Transfers',
      security: 'Guardians',
      [`ledger/${ledgerIds[0]}`]: 'Ledger',
      [`channel/${channelId}`]: 'Payment channel',
    })) {
      await go(page, view);
      await settled(page, name);
    }
    await shows(panel(page, 'Movements'), 'Received');

    assert.equal(longest, 10);
    assert(relay.paramsOf('nitro_listSales').every(({ after }) => after === undefined));
    for (const { since, until } of relay.paramsOf('nitro_listEntries'))
      assert.equal(Date.parse(String(until)) - Date.parse(String(since)), 60_000);
  });
});
