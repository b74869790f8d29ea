// A wallet whose node nobody keeps running. Its ledger is in ETH, so it pays USDC with x402's `exact`.

import assert from 'node:assert/strict';
import { execFile, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import { test, type TestContext } from 'node:test';
import { promisify } from 'node:util';

import { Client as McpClient } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ExactEvmScheme } from '@x402/evm/exact/server';
import { paymentMiddleware, x402ResourceServer } from '@x402/hono';
import { Hono } from 'hono';
import {
  connect,
  type ConnectOptions,
  ErrorCode,
  NitroError,
  payingFetch,
  type PayingOptions,
} from 'nitro-rs-client/node';
import { nitroSeller } from 'nitro-rs-client/x402';

import { alice, limits, nodes, serve, usdc, usdcOf } from './market.js';
import { devnetChain, finallyDo, paywall, until } from './rig.js';

const PRICE = 20_000n;
const NITRO = process.env.NITRO_BIN!;
const run = promisify(execFile);
const home = fs.mkdtempSync(path.join(os.tmpdir(), 'nitro-wallet-'));
const dataDir = path.join(home, '.nitro');
const inWallet = (name: string) => path.join(dataDir, name);
const asWallet = (...args: string[]) => run(NITRO, [...args, '--data-dir', dataDir]);
const isRunning = () => fs.existsSync(inWallet('rpc.url'));
finallyDo(() => {
  spawnSync(NITRO, ['stop', '--data-dir', dataDir]);
  fs.rmSync(home, { recursive: true, force: true });
});

const creating = asWallet(
  ...['wallet', 'create', '--chain-url', devnetChain().url, '--hub', nodes.irene.multiaddr],
  ...['--deposit', '0.1eth', '--allow-token', usdc, '--confirmations', '0', '--yes'],
  ...['--no-listen', '--stop-when-idle', '2s'],
);
finallyDo(() => creating.child.kill());
const address = await until('the key', async () => {
  if (creating.child.exitCode) await creating;
  return (await asWallet('key', 'address').catch(() => undefined))?.stdout.trim();
});
for (const amount of ['5usdc', '1eth'])
  await run(NITRO, ['wallet', 'send', address, amount, '--data-dir', nodes.alice.dataDir]);
await creating;

const { facilitator, network, payTo } = await nitroSeller({
  url: nodes.bob.rpc,
  token: nodes.bob.token,
});
const price = { asset: usdc, amount: String(PRICE), extra: { name: 'Test Dollar', version: '2' } };
const seller = new x402ResourceServer(facilitator).register(network, new ExactEvmScheme());
const routes = { '/paid/*': { accepts: { scheme: 'exact', network, payTo, price } } };
const app = new Hono().use(paymentMiddleware(routes, seller));
app.all('/paid/goods', async (c) => c.text(`goods${await c.req.text()}`));
app.get('/paid/moved', (c) => c.redirect(c.req.query('to')!));
app.get('/headers', (c) => c.json(c.req.header()));
const shop = await serve(app);
const goods = `${shop}/paid/goods`;
const upstream = http.createServer((_, response) => response.end('goods'));
const site = await paywall(nodes.bob, upstream, ['/eth=1gwei', '/usdc=0.02usdc']);

async function wallet(t: TestContext, options: ConnectOptions = {}) {
  const node = await connect({ dataDir, ...options });
  t.after(() => node.close());
  return node;
}

async function paying(t: TestContext, options: Partial<PayingOptions> = {}) {
  return payingFetch(await wallet(t), { ...limits, ...options });
}

/** The USDC that leaves the wallet on chain during `action`. */
async function spent(action: () => Promise<unknown>): Promise<bigint> {
  const before = await usdcOf(address);
  await action();
  return before - (await usdcOf(address));
}

/** A `fetch` that hands the requests with a payment to `answer`, and keeps their payments. */
function intercepting(answer: (send: () => Promise<Response>, nth: number) => Promise<Response>) {
  const payments: string[] = [];
  const send: typeof fetch = (input, init) => {
    const payment = new Headers(init?.headers).get('payment-signature');
    return payment ? answer(() => fetch(input, init), payments.push(payment)) : fetch(input, init);
  };
  return { payments, fetch: send };
}

function setEnv(t: TestContext, variables: Record<string, string>): void {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    process.env[name] = value;
    t.after(() => (before === undefined ? delete process.env[name] : (process.env[name] = before)));
  }
}

test('payingFetch buys from a stock exact server', async (t) => {
  const buy = await paying(t);
  const cost = await spent(async () => {
    assert.equal(await (await buy(goods, { method: 'POST', body: '!' })).text(), 'goods!');
  });
  assert.deepEqual([cost, buy.paid], [PRICE, PRICE]);
});

test('nitro fetch and nitro mcp buy from it too', async (t) => {
  const fetched = await spent(async () => {
    assert.equal((await asWallet('fetch', goods, '--max-price', '0.1usdc')).stdout, 'goods');
  });
  const { secret } = await (
    await wallet(t)
  ).createToken({ name: 'agent', scopes: ['pay'], limits: [{ asset: usdc, amount: PRICE }] });
  const agent = new McpClient({ name: 'test', version: '1' });
  const [args, env] = [['mcp', '--data-dir', dataDir], { NITRO_TOKEN: secret! }];
  await agent.connect(new StdioClientTransport({ command: NITRO, args, env }));
  t.after(() => agent.close());
  const order = { name: 'fetch', arguments: { url: goods, maxPrice: '0.1usdc' } };
  const asked = await spent(async () => {
    const { content, isError } = await agent.callTool(order);
    assert.match(JSON.stringify(content), /goods/);
    assert.deepEqual([isError, (await agent.callTool(order)).isError], [false, true]);
  });
  assert.deepEqual([fetched, asked], [PRICE, PRICE]);
});

test('where a 402 offers both, only a buyer without a channel pays exact', async (t) => {
  const [withoutLedger, withLedger] = [await paying(t), payingFetch(alice, limits)];
  const cost = await spent(async () => assert.ok((await withoutLedger(`${site}/usdc`)).ok));
  assert.deepEqual([cost, withoutLedger.paid], [PRICE, PRICE]);

  const before = await usdcOf(nodes.alice.address);
  assert.ok((await withLedger(`${site}/usdc`)).headers.has('payment-receipt'));
  assert.equal(await usdcOf(nodes.alice.address), before);
});

test("if a token may not pay exact, the error is the channel's", async (t) => {
  const { secret } = await (await wallet(t)).createToken({ name: 'unlimited', scopes: ['pay'] });
  const buy = payingFetch(await wallet(t, { token: secret! }), limits);
  await assert.rejects(buy(goods), { code: ErrorCode.Forbidden });
  await assert.rejects(buy(`${site}/usdc`), { code: ErrorCode.NoLedger });
  assert.equal(buy.paid, 0n);
});

test('exact is not tried after a fee, a limit, or a payment over a channel', async (t) => {
  const [authorize, exact] = [
    t.mock.method(alice, 'authorize'),
    t.mock.method(alice, 'authorizeExact'),
  ];
  const refusing: typeof fetch = (input) => fetch(input instanceof Request ? input.url : input);
  const buy = payingFetch(alice, { ...limits, fetch: refusing });
  for (const [code, data, earlierCalls] of [
    [ErrorCode.NoRoute, { feePaid: '1' }, 0],
    [ErrorCode.SpendingLimit, {}, 0],
    [ErrorCode.NoRoute, {}, 1],
  ] as const) {
    const refuse = () => Promise.reject(new NitroError(code, 'refused', data));
    authorize.mock.mockImplementationOnce(refuse, authorize.mock.callCount() + earlierCalls);
    await assert.rejects(buy(`${site}/usdc`), { code, message: 'refused' });
  }
  assert.equal(exact.mock.callCount(), 0);
});

test('exact keeps to every limit', async (t) => {
  const cost = await spent(async () => {
    const refused = async (options: Partial<PayingOptions>, code: number, url = goods) =>
      assert.rejects((await paying(t, options))(url), { code });
    await refused({ maxPrice: PRICE - 1n }, ErrorCode.PriceTooHigh);
    await refused({ payee: nodes.irene.address }, ErrorCode.UnacceptableTerms);
    await refused({ fetch: () => fetch(goods) }, ErrorCode.UnacceptableTerms, 'http://shop.test/');
    assert.equal((await (await paying(t, { asset: undefined }))(goods)).status, 402);

    const elsewhere = await serve(new Hono().get('/', (c) => c.redirect(goods)));
    assert.equal((await (await paying(t))(elsewhere)).status, 402);
    const headers = { 'payment-signature': 'e30=' };
    assert.equal((await (await paying(t))(goods, { headers })).status, 402);

    const buy = await paying(t, { budget: 3n * PRICE - 1n });
    const all = await Promise.allSettled(Array.from({ length: 8 }, () => buy(goods)));
    assert.equal(all.filter(({ status }) => status === 'fulfilled').length, 2);
    assert.equal(buy.paid, 2n * PRICE);
  });
  assert.equal(cost, 2n * PRICE);
});

test('a lost answer never pays twice', async (t) => {
  const { payments, fetch } = intercepting(async (send, nth) => {
    const response = await send();
    if (nth > 1) return response;
    await response.text();
    throw new TypeError('fetch failed');
  });
  const buy = await paying(t, { fetch });
  const message = /may have been paid, and was not paid again/;
  const cost = await spent(() =>
    assert.rejects(buy(goods), { name: 'UnconfirmedPayment', amount: PRICE, message }),
  );
  assert.deepEqual([cost, buy.paid, payments], [PRICE, PRICE, [payments[0], payments[0]]]);
});

test('a payment that did not arrive is sent again as it was', async (t) => {
  const { payments, fetch } = intercepting((send, nth) => {
    if (nth === 1) return Promise.reject(new TypeError('fetch failed'));
    return nth === 2 ? Promise.resolve(new Response(null, { status: 503 })) : send();
  });
  const buy = await paying(t, { fetch });
  const cost = await spent(async () => assert.equal(await (await buy(goods)).text(), 'goods'));
  assert.deepEqual([cost, buy.paid, payments], [PRICE, PRICE, Array(3).fill(payments[0])]);
});

test('no answer gets a second signature, or more than three resends', async (t) => {
  const outcome = async (answer: () => Promise<Response>) => {
    const { payments, fetch } = intercepting(answer);
    const buy = await paying(t, { fetch });
    const end = await buy(goods).then(
      ({ status }) => status,
      ({ name }: Error) => name,
    );
    assert.deepEqual([new Set(payments).size, buy.paid], [1, PRICE]);
    return [end, payments.length];
  };
  const statuses = [504, 409];
  const outcomes = await Promise.all([
    outcome(() => fetch(goods)),
    outcome(() => Promise.resolve(new Response(null, { status: 503 }))),
    outcome(() => Promise.resolve(new Response(null, { status: statuses.shift() }))),
    outcome(() => Promise.reject(new TypeError('fetch failed'))),
  ]);
  assert.deepEqual(outcomes, [
    [402, 1],
    ['UnconfirmedPayment', 4],
    ['UnconfirmedPayment', 2],
    ['UnconfirmedPayment', 4],
  ]);
});

test('a signature follows no redirect, and the next hop gets no other', async (t) => {
  const buy = await paying(t);
  const cost = await spent(async () => {
    const moved = await buy(`${shop}/paid/moved?to=/headers`, { headers: { 'x-mine': '1' } });
    const headers = (await moved.json()) as Record<string, string>;
    assert.deepEqual([headers['x-mine'], headers['payment-signature']], ['1', undefined]);
    assert.equal((await buy(`${shop}/paid/moved?to=/paid/goods`)).status, 402);
  });
  assert.deepEqual([cost, buy.paid], [2n * PRICE, 2n * PRICE]);
});

test('programs that start at once share one node, which then stops by itself', async () => {
  await asWallet('stop');
  const program = `
    import { connect, payingFetch } from 'nitro-rs-client/node';
    const node = await connect();
    const response = await payingFetch(node, { maxPrice: 10 ** 9, budget: 10 ** 9 })('${site}/eth');
    console.log(await response.text(), (await node.getInfo()).address);
    node.close();`;
  const env = { HOME: home, NITRO_BIN: NITRO };
  const one = () => run(process.execPath, ['--input-type=module', '-e', program], { env });
  for (const { stdout } of await Promise.all([one(), one(), one(), one()]))
    assert.equal(stdout, `goods ${address}\n`);
  await until('the idle stop', () => !isRunning());
});

test('a client starts the node again after a stop or a kill, when a call needs it', async (t) => {
  const node = await wallet(t);
  const buy = payingFetch(node, { maxPrice: 10 ** 9, budget: 10 ** 10 });
  await asWallet('stop');
  assert.ok(!isRunning());
  assert.equal(await (await buy(`${site}/eth`)).text(), 'goods');

  process.kill(Number(fs.readFileSync(inWallet('node.pid'), 'utf8')), 'SIGKILL');
  assert.equal((await node.getInfo()).address, address);
  assert.equal(await (await buy(`${site}/eth`)).text(), 'goods');
});

test('a URL starts nothing, and gets no token that was not given for it', async (t) => {
  await wallet(t).then((node) => node.close());
  const url = fs.readFileSync(inWallet('rpc.url'), 'utf8');
  await asWallet('stop');
  await assert.rejects(connect({ url, dataDir }), { name: 'ConnectionError' });
  setEnv(t, { HOME: home, NITRO_RPC_URL: url });
  await assert.rejects(connect(), /needs a token/);
  await assert.rejects(connect({ token: '' }), /is empty/);
  assert.ok(!isRunning());
  const named = await wallet(t, { dataDir: nodes.bob.dataDir });
  assert.equal((await named.getInfo()).address, nodes.bob.address);
});

test('a node that cannot start says why', async (t) => {
  const broken = fs.mkdtempSync(path.join(home, 'broken-'));
  await assert.rejects(connect({ dataDir: broken }), /no node is running/);
  fs.writeFileSync(path.join(broken, 'nitro.toml'), 'no-such-setting = 1');
  await assert.rejects(connect({ dataDir: broken }), /did not start: .*no-such-setting/s);
  setEnv(t, { NITRO_BIN: '', PATH: home });
  await assert.rejects(connect({ dataDir: broken }), /neither on the PATH nor in NITRO_BIN/);
});
