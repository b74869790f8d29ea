import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import http from 'node:http';
import { test } from 'node:test';

import { type Client, ErrorCode, NitroError, payingFetch } from 'nitro-rs-client';

import { connect, devnet, finallyDo, paywall } from './rig.js';

const FILE = randomBytes(1_000_000);
const tooDear = { code: ErrorCode.PriceTooHigh };
let served = 0;

const upstream = http.createServer((request, response) => {
  served += 1;
  if (request.url === '/v1/echo') return void request.pipe(response);
  if (request.url === '/files/sized') return void response.end(FILE);
  if (request.url === '/files/chunked')
    return void response.write(FILE.subarray(0, 50_000), () => response.end());
  if (request.url?.endsWith('/moved'))
    return void response.writeHead(302, { location: '/v1/payer' }).end();
  response
    .writeHead(request.url === '/v1/broken' ? 500 : 200)
    .end(request.headers['nitro-payer'] ?? 'free');
});
finallyDo(() => upstream.closeAllConnections());

const nodes = await devnet();
const alice = await connect(nodes.alice);
const site = await paywall(nodes.bob, upstream, ['/v1/*=5wei', '/files/*=2wei/byte']);

async function totalPaid(): Promise<bigint> {
  return (await alice.listPaymentChannels()).items.reduce((sum, { paid }) => sum + paid, 0n);
}

test('it pays the price once, and only when asked', async () => {
  const paying = payingFetch(alice, { maxPrice: 5, budget: 100 });
  assert.equal(await (await paying(`${site}/about`)).text(), 'free');
  assert.equal(await (await paying(`${site}/v1/payer`)).text(), nodes.alice.address);
  const request = new Request(`${site}/v1/echo`, { method: 'POST', body: 'hello' });
  assert.equal(await (await paying(request)).text(), 'hello');
  assert.equal(await (await paying(`${site}/moved`)).text(), nodes.alice.address);
  assert.deepEqual([paying.paid, await totalPaid()], [15n, 15n]);
});

test('a URL that has just been bought is paid at once, until it stops taking payment', async () => {
  const sent: boolean[] = [];
  let base = '/v1';
  const paying = payingFetch(alice, {
    maxPrice: 5,
    budget: 20,
    fetch: (input, init) => {
      const request = new Request(input, init);
      if (request.method === 'GET') sent.push(request.headers.has('authorization'));
      return fetch(request.url.replace('/v1', base), request);
    },
  });
  const get = async (path: string) => (await paying(`${site}${path}`)).text();
  for (const path of ['/v1/a', '/v1/a', '/v1/a?b'])
    assert.equal(await get(path), nodes.alice.address);
  assert.deepEqual([sent.splice(0), paying.paid], [[false, true, true, false, true], 15n]);

  base = '/free';
  assert.deepEqual([await get('/v1/a'), await get('/v1/a'), sent], ['free', 'free', [true, false]]);
  // The payment that was not needed buys the next request.
  base = '/v1';
  assert.deepEqual([await get('/v1/a'), paying.paid], [nodes.alice.address, 20n]);
  // The budget is used up, so only the seller can say whether that matters.
  base = '/free';
  assert.equal(await get('/v1/a'), 'free');
});

test('a price above the maximum, or another payee, costs nothing', async () => {
  const before = [served, await totalPaid()];
  await assert.rejects(payingFetch(alice, { maxPrice: 4, budget: 100 })(`${site}/v1/a`), tooDear);
  const onlyIrene = payingFetch(alice, { maxPrice: 5, budget: 100, payee: nodes.irene.address });
  await assert.rejects(onlyIrene(`${site}/v1/a`), { code: ErrorCode.UnacceptableTerms });
  assert.deepEqual([served, await totalPaid()], before);
  for (const budget of [-1, 0.5, '', '5gwei'])
    assert.throws(() => payingFetch(alice, { maxPrice: 1, budget }), RangeError);
});

test('concurrent requests use the whole budget and no more', async () => {
  const before = await totalPaid();
  const paying = payingFetch(alice, { maxPrice: 30, budget: 52 });
  const get = () =>
    paying(`${site}/v1/a`).then(async (response) => (await response.text()) && response.status);
  const results = await Promise.all(
    Array.from({ length: 20 }, () => get().catch(({ code }) => code as number)),
  );
  assert.deepEqual(results.sort(), [
    ...Array<number>(10).fill(1022),
    ...Array<number>(10).fill(200),
  ]);
  assert.deepEqual([paying.paid, (await totalPaid()) - before], [50n, 50n]);
});

test('what a failed request paid goes toward the next', async () => {
  const paying = payingFetch(alice, { maxPrice: 5, budget: 5 });
  assert.equal((await paying(`${site}/v1/broken`)).status, 500);
  assert.equal((await paying(`${site}/v1/a`)).status, 200);
  assert.equal(paying.paid, 5n);
});

test('a redirect to another priced path costs nothing itself', async () => {
  const paying = payingFetch(alice, { maxPrice: 5, budget: 100 });
  assert.equal(await (await paying(`${site}/v1/moved`)).text(), nodes.alice.address);
  assert.equal(paying.paid, 5n);
});

test('an abort or an outage uses up only what was paid', async () => {
  const controller = new AbortController();
  const node = await connect(nodes.alice);
  const authorize = node.authorize.bind(node);
  node.authorize = (params) => {
    controller.abort();
    return authorize(params);
  };
  const paying = payingFetch(node, { maxPrice: 100, budget: 100 });
  await assert.rejects(paying(`${site}/v1/a`, { signal: controller.signal }), {
    name: 'AbortError',
  });
  assert.equal((await paying(`${site}/v1/a`)).status, 200);
  node.close();
  await assert.rejects(paying(`${site}/v1/a`), { name: 'ConnectionError' });
  assert.equal(paying.paid, 5n);
});

test('a payment that a stopping node may have stored counts against the budget', async () => {
  const authorize = () => Promise.reject(new NitroError(ErrorCode.ShuttingDown, 'stopping'));
  const paying = payingFetch({ authorize } as unknown as Client, { maxPrice: 7, budget: 100 });
  await assert.rejects(paying(`${site}/v1/a`), { code: ErrorCode.ShuttingDown });
  assert.equal(paying.paid, 7n);
});

test('a seller that keeps asking gets the maximum price at most', async () => {
  const before = await totalPaid();
  const refusal = await fetch(`${site}/v1/a`);
  const greedy = () => Promise.resolve(new Response(null, refusal));
  const paying = payingFetch(alice, { maxPrice: 5, budget: 100, fetch: greedy });
  assert.equal((await paying(`${site}/v1/a`)).status, 402);
  assert.equal((await totalPaid()) - before, 5n);
  await assert.rejects(paying('http://seller.invalid/'), /plain HTTP/);
});

test('a body priced by the byte is paid for as it arrives', async () => {
  const paying = payingFetch(alice, { maxPrice: 2_000_000, budget: 3_000_000 });
  assert.ok(FILE.equals(Buffer.from(await (await paying(`${site}/files/sized`)).arrayBuffer())));
  assert.ok(paying.paid > 1_999_990n && paying.paid <= 2_000_000n, `${paying.paid}`);
  assert.equal((await (await paying(`${site}/files/chunked`)).arrayBuffer()).byteLength, 50_000);
  assert.ok(paying.paid <= 2_150_000n, `${paying.paid}`);
});

test('a body that costs too much is not paid for beyond the limits', async () => {
  const sized = payingFetch(alice, { maxPrice: 1_999_999, budget: 3_000_000 });
  await assert.rejects(sized(`${site}/files/sized`), tooDear);
  assert.ok(sized.paid <= 2n);
  const chunked = payingFetch(alice, { maxPrice: 10_000, budget: 10_000 });
  await assert.rejects((await chunked(`${site}/files/chunked`)).arrayBuffer(), tooDear);
  assert.ok(chunked.paid <= 10_000n);
});

test('a channel that is cashed out under a request is replaced at one price', async () => {
  const bob = await connect(nodes.bob);
  const withdraw = async () => {
    const [ledger] = (await bob.listLedgerChannels({ status: 'Open' })).items;
    const { objectiveId } = await bob.withdrawFromLedger({ channelId: ledger.channelId });
    assert.equal((await bob.waitObjective({ objectiveId })).status, 'Completed');
  };
  const kept = async () => {
    const { items } = await bob.listPaymentChannels();
    return items.reduce((sum, { paid, returned = 0n }) => sum + paid - returned, 0n);
  };
  // The first withdrawal returns the credit of earlier tests, so that the request has to prepay.
  await withdraw();
  await payingFetch(alice, { maxPrice: 5, budget: 5 })(`${site}/v1/a`);
  const [before, statuses] = [await kept(), [] as number[]];
  const late: typeof fetch = async (input, init) => {
    if (statuses.length === 1) await withdraw();
    const response = await fetch(input, init);
    statuses.push(response.status);
    return response;
  };
  const paying = payingFetch(alice, { maxPrice: 5, budget: 5, fetch: late });
  assert.equal(await (await paying(`${site}/v1/payer`)).text(), nodes.alice.address);
  // The last answer confirms that the body, whose length was unknown, is whole.
  assert.deepEqual(statuses, [402, 402, 200, 204]);
  assert.deepEqual([paying.paid, (await kept()) - before], [5n, 5n]);
});

test("a hub's fee above 1% needs a budget of its own, and counts against the whole", async () => {
  for (const { channelId, status } of (await alice.listPaymentChannels()).items) {
    if (status !== 'Open') continue;
    const { objectiveId } = await alice.closePaymentChannel({ channelId });
    await alice.waitObjective({ objectiveId });
  }
  await (await connect(nodes.irene)).setTerms({ peer: nodes.alice.address, channelFee: 7 });
  for (const limits of [{ maxPrice: 50 }, { maxPrice: 5, feeBudget: 6 }])
    await assert.rejects(payingFetch(alice, { ...limits, budget: 99 })(`${site}/v1/a`), tooDear);
  const paying = payingFetch(alice, { maxPrice: 5, feeBudget: 7, budget: 16 });
  assert.equal((await paying(`${site}/v1/a`)).status, 200);
  assert.equal(paying.paid, 12n);
  await assert.rejects(paying(`${site}/v1/a`), tooDear);
});
