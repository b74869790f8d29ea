// Ordinary clients of ordinary upstreams, through the paywall: OpenAI's, and a websocket.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';

import { payingFetch } from 'nitro-rs-client';
import OpenAI from 'openai';
import { WebSocket, WebSocketServer } from 'ws';

import { alice, checkBooks, limits, nodes, sold, usdc } from './market.js';
import { finallyDo, paywall } from './rig.js';

type Asked = { stream?: boolean; stream_options?: { include_usage?: boolean } };
const usage = {
  prompt_tokens: 1200,
  completion_tokens: 803,
  prompt_tokens_details: { cached_tokens: 1000 },
};
/** 200 fresh tokens at 3, 1,000 cached at 0.3, and 803 at 15. */
const COST = 600n + 300n + 12_045n;
/** Lets the stand-in send its next word. */
let goOn = () => {};

async function complete(request: http.IncomingMessage, response: http.ServerResponse) {
  const asked = (await json(request)) as Asked;
  response.setHeader('content-type', asked.stream ? 'text/event-stream' : 'application/json');
  if (!asked.stream)
    return response.end(JSON.stringify({ choices: [{ message: { content: 'Hi' } }], usage }));
  for (const content of ['Hel', 'lo']) {
    response.write(`data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`);
    await new Promise<void>((resolve) => (goOn = resolve));
  }
  if (asked.stream_options?.include_usage)
    response.write(`data: ${JSON.stringify({ choices: [], usage })}\n\n`);
  return response.end('data: [DONE]\n\n');
}

const upstream = http.createServer((request, response) => void complete(request, response));
new WebSocketServer({ server: upstream }).on('connection', (socket, request) => {
  socket.on('message', (text: Buffer) =>
    socket.send(`${text.toString()} ${String(request.headers['nitro-payer'])}`),
  );
});
finallyDo(() => upstream.closeAllConnections());
const site = await paywall(nodes.bob, upstream, [
  'POST /v1/*=upto 0.1usdc + input 3usdc/Mtok + cached 0.3usdc/Mtok + output 15usdc/Mtok',
  '/feed=0.002usdc',
  '/bytes=1usdc/GB',
]);

test('the OpenAI client streams, and is billed for exactly the tokens reported', async () => {
  const paying = payingFetch(alice, limits);
  const openai = new OpenAI({ baseURL: `${site}/v1`, apiKey: 'unused', fetch: paying });
  const request = { model: 'stand-in', messages: [{ role: 'user' as const, content: 'Hi' }] };
  const sales = await sold(async () => {
    for (const stream_options of [undefined, { include_usage: true }]) {
      const seen = [];
      for await (const chunk of await openai.chat.completions.create({
        ...request,
        stream: true,
        stream_options,
      })) {
        seen.push(chunk.choices[0]?.delta.content ?? chunk.usage);
        goOn();
      }
      assert.deepEqual(seen, stream_options ? ['Hel', 'lo', usage] : ['Hel', 'lo']);
    }
    assert.deepEqual((await openai.chat.completions.create(request)).usage, usage);
  });
  assert.deepEqual(sales, [COST, COST, COST]);
  assert.equal(paying.paid, 2n * COST + 100_000n);
  await checkBooks();
});

test('a websocket is passed through, free or at its price', async () => {
  const echo = async (url: string, headers = {}) => {
    const socket = new WebSocket(url, { headers });
    await once(socket, 'open');
    socket.send('from');
    return String((await once(socket, 'message').finally(() => socket.close()))[0]);
  };
  assert.equal(await echo(`${site}/free`), 'from undefined');
  await assert.rejects(echo(`${site}/feed`), /402/);
  await assert.rejects(echo(`${site}/bytes`), /400/);
  const sales = await sold(async () => {
    const url = `${site}/feed`;
    const challenge = (await fetch(url)).headers.get('www-authenticate')!;
    const { authorization } = await alice.authorize({
      challenge,
      method: 'GET',
      url,
      asset: usdc,
      maxPrice: 2000,
    });
    assert.equal(await echo(url, { authorization }), `from ${nodes.alice.address}`);
  });
  assert.deepEqual(sales, [2000n]);
  await checkBooks();
});
