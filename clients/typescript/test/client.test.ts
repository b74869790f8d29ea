import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Client, ConnectionError, ErrorCode, type Update } from 'nitro-rs-client';

import { connect, devnet, readUntil, Relay, until } from './rig.js';

const nodes = await devnet();
const [alice, bob] = await Promise.all([connect(nodes.alice), connect(nodes.bob)]);

async function open(amount = 10_000n): Promise<string> {
  const started = await alice.createPaymentChannel({ payee: nodes.bob.address, amount });
  assert.equal(
    (await alice.waitObjective({ objectiveId: started.objectiveId })).status,
    'Completed',
  );
  return started.channelId;
}

const paidOn = async (channelId: string) => (await alice.getPaymentChannel({ channelId })).paid;
const isComplete = (event: Update) =>
  event.type === 'paymentChannel' && event.data.status === 'Complete';

test('amounts beyond 2^53 stay exact, and one that is already rounded is refused', async () => {
  const amount = 2n ** 60n + 1n;
  const channelId = await open(amount + 2n);
  assert.deepEqual(await alice.pay({ channelId, amount, waitForPayee: true }), {
    paid: amount,
    remaining: 2n,
  });
  const channel = await bob.getPaymentChannel({ channelId });
  assert.deepEqual([channel.paid, channel.intermediaries], [amount, [nodes.irene.address]]);
  await assert.rejects(alice.pay({ channelId, amount: 2 ** 53 }), RangeError);
  await assert.rejects(alice.pay({ channelId, amount: 3 }), { code: ErrorCode.InsufficientFunds });
});

test('a wrong token, an absent node and an oversized request fail at once', async () => {
  await assert.rejects(connect(nodes.alice, { token: 'wrong' }), { code: ErrorCode.Unauthorized });
  const relay = await Relay.before(nodes.alice);
  relay.isDown = true;
  await assert.rejects(
    Client.connect({ url: relay.url, token: nodes.alice.token }),
    ConnectionError,
  );
  await assert.rejects(alice.connectPeer({ multiaddr: 'x'.repeat(1 << 20) }), RangeError);
  await connect(nodes.alice, {
    url: nodes.alice.rpc.replace('ws', 'http'),
    token: `${nodes.alice.token}\r\n`,
  });
});

test('payments whose answers are lost are retried, and made once', async () => {
  const [channelId, relay] = await Promise.all([open(), Relay.before(nodes.alice)]);
  const payer = await connect(nodes.alice, { url: relay.url });
  relay.mute();
  const payments = Array.from({ length: 20 }, () => payer.pay({ channelId, amount: 1 }));
  await until('the payments', async () => (await paidOn(channelId)) === 20n);
  relay.cut();
  assert.equal(new Set((await Promise.all(payments)).map(({ paid }) => paid)).size, 20);
  assert.equal(await paidOn(channelId), 20n);
});

test('a call that gives up names the key with which to repeat it', async () => {
  const [channelId, relay] = await Promise.all([open(), Relay.before(nodes.alice)]);
  const payer = await connect(nodes.alice, { url: relay.url, reconnectTimeoutMs: 50 });
  relay.mute();
  const failure = payer.pay({ channelId, amount: 7 }).catch((error: unknown) => error);
  await until('the payment', () => paidOn(channelId));
  relay.isDown = true;
  relay.cut();
  const error = await failure;
  assert.ok(error instanceof ConnectionError);
  assert.equal(
    (await alice.pay({ channelId, amount: 7, idempotencyKey: error.idempotencyKey })).paid,
    7n,
  );
});

test('a connection that dies silently is replaced', async () => {
  const relay = await Relay.before(nodes.alice);
  const client = await connect(nodes.alice, { url: relay.url, heartbeatMs: 1000 });
  relay.mute();
  assert.equal((await client.getInfo()).address, nodes.alice.address);
  assert.ok(relay.connections > 1);
});

test('a subscription misses and repeats nothing, even if cut before its first event', async () => {
  const relay = await Relay.before(nodes.bob);
  const watcher = await connect(nodes.bob, { url: relay.url });
  const events = await watcher.subscribe();
  relay.mute();
  const channelId = await open();
  relay.cut();
  const reading = readUntil(events, isComplete);
  for (let payment = 0; payment < 5; payment++) {
    await watcher.getInfo();
    await alice.pay({ channelId, amount: 1, waitForPayee: true });
    relay.cut();
  }
  await alice.closePaymentChannel({ channelId });
  const seen = await reading;
  assert.ok(
    seen.some((event) => event.type === 'paymentChannel' && event.data.status === 'Proposed'),
  );
  assert.deepEqual(
    seen,
    await readUntil(await bob.subscribe({ after: seen[0].seq - 1 }), isComplete),
  );
});

test('a reader that falls far behind gets every payment with a reference', async () => {
  const [channelId, reference, count] = [await open(), 'order 42', 4200];
  await alice.pay({ channelId, amount: 1, reference, waitForPayee: true });
  const events = await bob.subscribe({ reference });
  for (let sent = 0; sent < count; sent += 300) {
    const pay = () => alice.pay({ channelId, amount: 1, reference, waitForPayee: true });
    await Promise.all(Array.from({ length: 300 }, pay));
  }
  const totals = new Set<bigint>();
  const seen = await readUntil(
    events,
    (e) => e.type === 'payment' && totals.add(e.data.total).size > count,
  );
  assert.equal(seen.length, count + 1);
});

test('aborting ends a wait, and closing ends calls and subscriptions', async () => {
  const relay = await Relay.before(nodes.alice);
  const client = await connect(nodes.alice, { url: relay.url });
  await assert.rejects(client.subscribe({ channelId: `0x${'1'.repeat(64)}` }), {
    code: ErrorCode.UnknownChannel,
  });
  const reading = readUntil(await client.subscribe({ reference: 'never' }), () => false);
  relay.mute();
  await assert.rejects(client.getInfo({}, { signal: AbortSignal.timeout(10) }), {
    name: 'TimeoutError',
  });
  const call = client.getInfo();
  client.close();
  await assert.rejects(call, ConnectionError);
  assert.deepEqual(await reading, []);
});

test('a token stops at its limit, and revoking it ends its subscriptions', async () => {
  const channelId = await open();
  const { token, secret } = await alice.createToken({
    name: 'agent',
    scopes: ['read', 'pay'],
    limits: [{ amount: 5n }],
  });
  const agent = await connect({ ...nodes.alice, token: secret! });
  await agent.pay({ channelId, amount: 5n });
  await assert.rejects(agent.pay({ channelId, amount: 1n }), { code: ErrorCode.SpendingLimit });
  await assert.rejects(agent.listTokens(), { code: ErrorCode.Forbidden });
  assert.equal((await agent.getAccess()).token?.limits?.[0].spent, 5n);

  const reading = readUntil(await agent.subscribe({ channelId }), () => false);
  const ended = assert.rejects(reading, { code: ErrorCode.Unauthorized });
  await alice.revokeToken({ tokenId: token.tokenId });
  await ended;
});
