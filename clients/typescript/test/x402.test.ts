// The makers' x402 packages, unmodified, against real nodes on anvil.

import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';

import { ExactEvmScheme as ExactClient } from '@x402/evm/exact/client';
import { ExactEvmScheme as ExactServer } from '@x402/evm/exact/server';
import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from '@x402/fetch';
import { paymentMiddleware, setSettlementOverrides, x402ResourceServer } from '@x402/hono';
import { Hono } from 'hono';
import { nitroBuyer, nitroSeller } from 'nitro-rs-client/x402';

import {
  alice,
  bob,
  checkBooks,
  limits,
  nodes,
  serve,
  sold,
  stranger,
  strangerHasPaid,
  usdc,
} from './market.js';
import { paywall } from './rig.js';

const { secret } = await bob.createToken({ name: 'shop', scopes: ['receive'] });
const { facilitator, scheme, network, payTo } = await nitroSeller({
  url: nodes.bob.rpc,
  token: secret!,
});
const inUsdc = { asset: usdc, amount: '20000', extra: { name: 'Test Dollar', version: '2' } };
const routes = {
  '/channel/*': { accepts: { scheme: 'nitro', network, payTo, price: '$0.05' } },
  '/exact': { accepts: { scheme: 'exact', network, payTo, price: inUsdc } },
};
const server = new x402ResourceServer(facilitator)
  .register(network, scheme)
  .register(network, new ExactServer());
const app = new Hono().use(paymentMiddleware(routes, server));
app.get('/exact', (c) => c.text('goods'));
app.all('/channel/full', (c) => c.text('goods'));
app.get('/channel/failed', (c) => c.text('sorry', 500));
app.get('/channel/lowered', (c) => {
  setSettlementOverrides(c, { amount: '$0.0123' });
  return c.text('goods');
});
const shop = await serve(app);

/** Keeps the last payment that was sent. */
let signature = '';
const recording: typeof fetch = (input, init) => {
  signature = (input as Request).headers.get('payment-signature') ?? signature;
  return fetch(input, init);
};
const replay = (url: string) => fetch(url, { headers: { 'payment-signature': signature } });

// The stock client knows only the public chains' dollars.
const withOnlyAKey = wrapFetchWithPayment(
  recording,
  x402Client.fromConfig({
    schemes: [{ network, client: new ExactClient(stranger) }],
    spendControls: { allowedAssets: [{ network, asset: usdc }] },
  }),
);
const buyer = await nitroBuyer(alice, limits);
const overChannel = wrapFetchWithPayment(
  recording,
  new x402Client().register(buyer.network, buyer.scheme),
);

test('@x402/fetch, with only a key, buys from the paywall', async () => {
  const upstream = http.createServer((request, response) => request.pipe(response));
  const site = await paywall(nodes.bob, upstream, ['/*=0.01usdc']);
  const sales = await sold(async () => {
    const response = await withOnlyAKey(`${site}/echo?q=1`, { method: 'POST', body: 'hello' });
    assert.equal(await response.text(), 'hello');
    const { success, transaction } = decodePaymentResponseHeader(
      response.headers.get('payment-response')!,
    );
    assert.ok(success && /^0x[\da-f]{64}$/.test(transaction));
  });
  assert.deepEqual([sales, await strangerHasPaid()], [[10_000n], 10_000n]);
});

test('the node is the facilitator of a stock exact server, and settles a payment once', async () => {
  const before = await strangerHasPaid();
  const sales = await sold(async () =>
    assert.equal(await (await withOnlyAKey(`${shop}/exact`)).text(), 'goods'),
  );
  assert.equal((await replay(`${shop}/exact`)).status, 402);
  assert.deepEqual([sales, (await strangerHasPaid()) - before], [[20_000n], 20_000n]);
  const withoutToken = await fetch(`${nodes.bob.rpc.replace('ws', 'http')}/x402/supported`);
  assert.equal(withoutToken.status, 401);
});

test('an x402 server sells over a channel: its handler lowers the price, and a failure is free', async () => {
  const statuses: number[] = [];
  const sales = await sold(async () => {
    for (const path of ['full?q=a b', 'lowered', 'failed', 'lowered'])
      statuses.push((await overChannel(`${shop}/channel/${path}`)).status);
  });
  assert.deepEqual(statuses, [200, 200, 500, 200]);
  assert.deepEqual(sales, [50_000n, 12_300n, 12_300n]);
  assert.equal(buyer.paid, 50_000n + 12_300n + 50_000n);
  await checkBooks();
});

test('a payment over a channel buys one request, and no other', async () => {
  const sales = await sold(async () => {
    const all = await Promise.all(
      Array.from({ length: 16 }, () => overChannel(`${shop}/channel/full`)),
    );
    assert.ok(all.every(({ ok }) => ok));
    for (const path of ['full', 'lowered', 'failed'])
      assert.equal((await replay(`${shop}/channel/${path}`)).status, 402);
  });
  assert.deepEqual(sales, Array(16).fill(50_000n));
});

test('the buyer pays on a new channel if the seller closes its own meanwhile', async () => {
  let closings = 1;
  const closing: typeof fetch = async (input) => {
    if ((input as Request).headers.has('payment-signature') && closings-- > 0) await checkBooks();
    return fetch(input);
  };
  const paying = wrapFetchWithPayment(
    closing,
    new x402Client().register(buyer.network, buyer.scheme),
  );
  const sales = await sold(async () =>
    assert.equal((await paying(`${shop}/channel/full`)).status, 200),
  );
  assert.deepEqual(sales, [50_000n]);
  await checkBooks();
});

test('the buyer keeps to its limit', async () => {
  const { scheme } = await nitroBuyer(alice, { ...limits, maxPrice: 49_999 });
  const paying = wrapFetchWithPayment(fetch, new x402Client().register(network, scheme));
  await assert.rejects(paying(`${shop}/channel/full`), /only 0.049999 USDC is allowed/);
});
