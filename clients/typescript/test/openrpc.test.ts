// Holds the document that a node serves to what the node really takes and gives.

import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';

import { Ajv } from 'ajv';

import { devnet, finallyDo, type Node, until } from './rig.js';

type Json = Record<string, unknown>;
type Param = { name: string; required?: boolean; schema: Json };
interface Document {
  methods: { name: string; params: (Param | { $ref: string })[]; result: { schema: Json } }[];
  components: { schemas: Json; contentDescriptors: Record<string, Param> };
}

const require = createRequire(import.meta.url);
const Socket = require('ws') as typeof WebSocket;
const nodes = await devnet();
const events: Json[] = [];

async function dial(node: Node) {
  const hex = Buffer.from(node.token).toString('hex');
  const socket = new Socket(node.rpc, ['nitro', `bearer.${hex}`]);
  await new Promise((resolve) => (socket.onopen = resolve));
  finallyDo(() => socket.close());
  let answer: (message: Json) => void;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data as string) as Json;
    if ('id' in message) answer(message);
    else events.push((message.params as Json).result as Json);
  };
  return async (method: string, params: Json) => {
    socket.send(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }));
    const { result, error } = await new Promise<Json>((resolve) => (answer = resolve));
    assert.equal(error, undefined, `${method}: ${JSON.stringify(error)}`);
    return result;
  };
}

const unchecked = await dial(nodes.alice);
const document = (await unchecked('rpc.discover', {})) as Document;
const ajv = new Ajv({ strict: false });
/** The document allows for later fields, but this node must send none that it leaves out. */
const components = JSON.parse(JSON.stringify(document.components), (_, value: Json) =>
  value?.properties ? { ...value, additionalProperties: false } : value,
) as Json;

function check(what: string, schema: Json, value: unknown): void {
  const isValid = ajv.validate({ allOf: [schema], components }, value);
  assert.ok(isValid, `${what}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
}

async function checked(node: Node) {
  const call = await dial(node);
  return async <T = Json>(short: string, params: Json = {}) => {
    const method = document.methods.find(({ name }) => name === `nitro_${short}`)!;
    const { contentDescriptors } = document.components;
    const known = method.params.map((p) =>
      '$ref' in p ? contentDescriptors[p.$ref.split('/')[3]] : p,
    );
    const properties = Object.fromEntries(known.map(({ name, schema }) => [name, schema]));
    const required = known.filter((param) => param.required).map(({ name }) => name);
    const result = await call(method.name, params);
    check(`${short}'s parameters`, { properties, required, additionalProperties: false }, params);
    check(`${short}'s result`, method.result.schema, result);
    return result as T;
  };
}

test('the document is OpenRPC', () => {
  const { openrpcDocument } = require('@open-rpc/meta-schema') as { openrpcDocument: Json };
  // It refers to a dialect of JSON Schema by URL, so schemas are checked by compiling them instead.
  const offline = JSON.parse(JSON.stringify(openrpcDocument), (key, value: Json) => {
    if (key === '$schema' || key === '$id') return undefined;
    return typeof value?.$ref === 'string' && value.$ref.startsWith('http') ? {} : value;
  }) as Json;
  const meta = new Ajv({ strict: false, validateFormats: false });
  assert.ok(meta.validate(offline, document), meta.errorsText());
});

test('real calls and events have the shapes that the document gives', async () => {
  const [alice, bob] = await Promise.all([checked(nodes.alice), checked(nodes.bob)]);
  const subscription = await bob<number>('subscribe');
  const info = await bob<{ chainId: number; contracts: Json; multiaddrs: string[] }>('getInfo');
  await alice('connectPeer', { multiaddr: info.multiaddrs[0] });
  await alice('listPeers');
  const payee = nodes.bob.address;
  const finish = async (starting: Promise<Json>) => {
    const { objectiveId, channelId } = await starting;
    await alice('getObjective', { objectiveId });
    assert.equal(
      (await alice('waitObjective', { objectiveId, timeoutMs: 100_000 })).status,
      'Completed',
    );
    return channelId;
  };

  const channelId = await finish(
    alice('createPaymentChannel', { payee, amount: '0x64', maxFee: 0 }),
  );
  await alice('pay', {
    channelId,
    amount: 5,
    reference: 'order',
    waitForPayee: true,
    idempotencyKey: 'k',
  });
  assert.equal(
    (await bob<{ items: Json[] }>('listPayments', { reference: 'order' })).items.length,
    1,
  );
  await bob('receiveVoucher', await alice('createVoucher', { channelId, amount: '2' }));
  const issuedAt = new Date().toISOString();
  const { requestId, voucher, proof } = await alice('signRequest', {
    channelId,
    amount: 3,
    request: 'a',
    issuedAt,
  });
  await bob('charge', { channelId, requestId, amount: 3, voucher, proof, hold: 'h' });
  await bob('finishCharge', { channelId, requestId, hold: 'h', amount: 3 });
  await bob('refund', { channelId, requestId, amount: 1 });

  const encode = (value: Json) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const methodDetails = {
    chainId: info.chainId,
    adjudicator: info.contracts.adjudicator,
    hubs: [],
  };
  const terms = {
    amount: '4',
    unitType: 'request',
    currency: `0x${'0'.repeat(40)}`,
    recipient: payee,
    methodDetails,
  };
  const challenge =
    `Payment id="1", realm="localhost", method="nitro", intent="session", ` +
    `request="${encode(terms)}", opaque="${encode({ issuedAt })}"`;
  await alice('authorize', { challenge, method: 'GET', url: 'http://localhost/', maxPrice: 4 });

  assert.equal((await alice<{ items: Json[] }>('listPurchases', { payee })).items.length, 2);
  await alice('getPaymentChannel', { channelId });
  await alice('listPaymentChannels', { status: 'Open', limit: 1 });
  await finish(alice('closePaymentChannel', { channelId }));
  await alice('listObjectives', { status: 'Completed', limit: 1 });

  const ledger = await finish(
    alice('createLedgerChannel', { counterparty: payee, amount: 9, challengeDuration: '24h' }),
  );
  await finish(alice('depositToLedger', { channelId: ledger, amount: 3 }));
  const successor = await finish(alice('withdrawFromLedger', { channelId: ledger, amount: 2 }));
  assert.equal((await alice('getLedgerChannel', { channelId: ledger })).successor, successor);
  await alice('buyCapacity', { channelId: successor, amount: 5, maxFee: 0 });
  await alice('setStandingOrder', { channelId: successor, below: 1, amount: 5 });
  await alice('cancelStandingOrder', { channelId: successor });
  await alice('closeLedgerChannel', { channelId: successor, force: true });
  assert.ok((await alice('getLedgerChannel', { channelId: successor })).dispute);
  await alice('listLedgerChannels');

  // Opening takes several commits at each node, and cancelling only one call.
  const creation = { payee, amount: 1, intermediaries: [nodes.irene.address] };
  await until('a channel to be cancelled in time', async () => {
    const { objectiveId } = (await unchecked('nitro_createPaymentChannel', creation)) as Json;
    return alice('cancelObjective', { objectiveId }).catch((error: Error) =>
      assert.match(error.message, /1005/),
    );
  });

  await alice('quoteChannel', { payee, amount: 1, intermediaries: [nodes.irene.address] });
  await alice('requestTerms', { hub: nodes.irene.address });
  await alice('setTerms', { peer: payee, channelFee: 1, capacityFeePpm: 2 });
  assert.deepEqual((await alice('getTerms')).overridden, [payee]);
  await alice('getBalance');
  await alice('getEarnings');
  await alice('listEntries');
  await bob('getTotals', { bucket: '1h' });
  const { transferId } = await alice('sendFromWallet', { to: payee, amount: 1 });
  await alice('getTransfer', { transferId });

  const { token } = await alice<{ token: Json }>('createToken', {
    name: 'agent',
    scopes: ['pay'],
    expiresIn: '1h',
    limits: [{ amount: 5, period: 'Month', maxPayment: 2, askAbove: 1 }],
    payees: [payee],
    hosts: ['localhost'],
  });
  assert.deepEqual(await alice('listTokens'), [token]);
  await alice('revokeToken', { tokenId: token.tokenId });
  await alice('getAccess');

  assert.equal(await bob('unsubscribe', { subscription }), true);
  events.forEach((event) => check('an event', { $ref: '#/components/schemas/Event' }, event));
  assert.equal(new Set(events.map((event) => event.type)).size, 5);
});
