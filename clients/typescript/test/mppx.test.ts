// The makers' mppx client and server, unmodified, against each other and against our own halves.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import http from 'node:http';
import path from 'node:path';
import { test } from 'node:test';
import { promisify, stripVTControlCharacters } from 'node:util';

import { Hono } from 'hono';
import { Mppx as MppxClient } from 'mppx/client';
import { Mppx as MppxServer } from 'mppx/server';
import { payingFetch } from 'nitro-rs-client';
import { nitroBuyer, nitroSeller } from 'nitro-rs-client/mppx';

import { alice, bob, checkBooks, limits, nitroFetch, nodes, serve, sold, usdc } from './market.js';
import { paywall } from './rig.js';

const seller = await nitroSeller(bob, { realm: '127.0.0.1', asset: usdc });
const mppx = MppxServer.create({ ...seller, secretKey: crypto.randomUUID() });
const app = new Hono().all('/:kind/:outcome', async (c) => {
  const request = c.req.raw;
  const paid = await mppx.session({ amount: '50000', upTo: c.req.param('kind') === 'upto' })(
    request,
  );
  if (paid.status === 402) return paid.challenge;
  const outcome = c.req.param('outcome');
  const headers = outcome === 'lowered' ? { 'nitro-cost': '12300' } : undefined;
  const response = new Response(`goods${await request.text()}`, {
    status: outcome === 'failed' ? 500 : 200,
    headers,
  });
  return paid.withReceipt(await seller.settle(request, response));
});
const shop = await serve(app);

const upstream = http.createServer((request, response) => {
  const outcome = request.url!.split(/[/?]/)[2];
  if (!outcome) return void response.writeHead(404).end();
  if (outcome === 'lowered') response.setHeader('nitro-cost', '0.0123usdc');
  response.writeHead(outcome === 'failed' ? 500 : 200).write('goods');
  if (outcome === 'large') response.write('.'.repeat(299_995));
  request.pipe(response);
});
const prices = ['/upto/*=upto 0.05usdc', 'GET /size/*=0.02usdc/MB', '/flat/*=0.05usdc'];
const site = await paywall(nodes.bob, upstream, prices, '--realm', '127.0.0.1');

const stock = () => MppxClient.create({ ...nitroBuyer(alice, limits), polyfill: false }).fetch;
const pairs = [
  ['the mppx client buys from the mppx server', stock(), shop],
  ['the mppx client buys from the paywall', stock(), site],
  ['payingFetch buys from the mppx server', payingFetch(alice, limits), shop],
] as const;

for (const [name, paying, origin] of pairs) {
  test(`${name}: the handler lowers the price, and a failure is free`, async () => {
    const sales = await sold(async () => {
      const posted = await paying(`${origin}/flat/full?q=a b`, { method: 'POST', body: ' for me' });
      assert.equal(await posted.text(), 'goods for me');
      assert.equal(await (await paying(`${origin}/upto/lowered`)).text(), 'goods');
      for (const kind of ['flat', 'upto'])
        assert.equal((await paying(`${origin}/${kind}/failed`)).status, 500);
    });
    assert.deepEqual(sales.filter(Boolean), [50_000n, 12_300n]);
    await checkBooks();
  });
}

test('nitro fetch buys from the mppx server', async () => {
  const sales = await sold(async () =>
    assert.equal(await nitroFetch(`${shop}/upto/lowered`, '-d', '!'), 'goods!'),
  );
  assert.deepEqual(sales, [12_300n]);
});

test('the mppx client keeps its own Authorization, and tops a download up', async () => {
  const sales = await sold(async () => {
    const response = await stock()(`${site}/size/large`, {
      headers: { authorization: 'Bearer mine' },
    });
    assert.equal((await response.text()).length, 300_000);
  });
  assert.deepEqual(sales, [6000n]);
  await checkBooks();
});

test('the mppx server takes a payment once, for the body and the site that it was signed for', async () => {
  const url = `${shop}/flat/full`;
  const challenge = (await fetch(url, { method: 'POST' })).headers.get('www-authenticate')!;
  const hash = Buffer.from(await crypto.subtle.digest('SHA-256', Buffer.from('mine')));
  const terms = {
    ...limits,
    budget: undefined,
    method: 'POST',
    digest: `sha-256=:${hash.toString('base64')}:`,
  };
  const send = async (authorization: string, body: string) =>
    (await fetch(url, { method: 'POST', headers: { authorization }, body })).status;

  const copied = challenge.replace('realm="127.0.0.1"', 'realm="thief.example"');
  const stolen = await alice.authorize({
    ...terms,
    challenge: copied,
    url: 'https://thief.example/flat/full',
  });
  const json = Buffer.from(stolen.authorization.slice('Payment '.length), 'base64url').toString();
  const restored = Buffer.from(json.replace('thief.example', '127.0.0.1')).toString('base64url');
  assert.equal(await send(`Payment ${restored}`, 'mine'), 402);

  const statuses: number[] = [];
  const sales = await sold(async () => {
    // Another body uses the payment up, and costs nothing.
    for (const first of ['theirs', 'mine']) {
      const { authorization } = await alice.authorize({ ...terms, challenge, url });
      for (const body of [first, 'mine']) statuses.push(await send(authorization, body));
    }
  });
  assert.deepEqual([statuses, sales.length], [[402, 402, 200, 402], 1]);
});

test('mppx validate has no complaint about the paywall', async () => {
  const program = path.join(import.meta.dirname, '../node_modules/.bin/mppx');
  const env = { ...process.env, HOME: import.meta.dirname };
  const { stdout } = await promisify(execFile)(program, ['validate', site], { env });
  // It colours its output wherever `CI` is set, even on a pipe.
  const report = stripVTControlCharacters(stdout);
  assert.match(report, /Paid endpoints found \(5 endpoint/);
  assert.match(report, /^Summary: \d+ passed$/m);
});
