// `payingFetch` behind nginx with its default settings.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';

import { payingFetch } from 'nitro-rs-client';

import { connect, devnet, finallyDo, listen, nitro, Relay, until } from './rig.js';

const elsewhere = await listen(
  http.createServer(({ method, headers }, response) => {
    const secrets = Object.keys(headers).filter((name) => /authorization|cookie/.test(name));
    response.setHeader('connection', 'close').end([method, ...secrets].join());
  }),
);
let served = 0n;
const upstream = http.createServer((request, response) => {
  if (request.url === '/v1/items')
    return void response.writeHead(301, { location: `http://${request.headers.host}/v1/a` }).end();
  const status = request.url?.match(/^\/v1\/away\/(\d+)$/)?.[1];
  if (status)
    return void response.writeHead(Number(status), { location: `http://${elsewhere}/` }).end();
  if (request.url?.endsWith('/broken'))
    return void response.write('the start', () => response.socket?.end());
  if (request.url === '/files/stream')
    return void response.write('x'.repeat(5000), () => response.end());
  served += 1n;
  response.end(request.headers.authorization ?? 'hello');
});
finallyDo(() => upstream.closeAllConnections());

const nodes = await devnet();
const [alice, toBob] = [await connect(nodes.alice), await Relay.before(nodes.bob)];
const spare = net.createServer();
const front = await listen(spare);
const output = nitro(
  ...['paywall', '--json', '--rpc-url', toBob.url, '--token', nodes.bob.token],
  ...['--upstream', `http://${await listen(upstream)}`, '--listen', '127.0.0.1:0'],
  ...['--realm', front, '--price', '/v1/*=5wei', '--price', '/files/*=2wei/byte'],
);
const paywall = await until('the paywall', () => output().match(/"url":\s*"(http:[^"]+)"/)?.[1]);

const dir = path.dirname(nodes.bob.dataDir);
const temporary = ['client_body', 'proxy', 'fastcgi', 'scgi', 'uwsgi'];
fs.writeFileSync(
  path.join(dir, 'nginx.conf'),
  `daemon off; master_process off; pid pid; events {}
  http {
    gzip on; access_log off; ${temporary.map((name) => `${name}_temp_path ${name};`).join(' ')}
    server { listen ${front}; location / { proxy_pass ${paywall}; } }
  }`,
);
await new Promise((closed) => spare.close(closed));
const env = { PATH: `${process.env.PATH}:/usr/sbin` };
const nginx = spawn('nginx', ['-c', 'nginx.conf', '-e', 'error.log', '-p', dir], { env });
finallyDo(() => nginx.kill('SIGKILL'));
const site = `http://${front}`;
const selling = () =>
  until('a 402', async () => (await fetch(`${site}/v1/a`).catch(() => null))?.status === 402);
await selling();

test('a buyer pays for what it was served, whatever failed in between', async () => {
  let fault: 'node' | 'connection' | undefined;
  const send: typeof fetch = (input, init) => {
    if (new Headers(init?.headers).has('authorization')) {
      if (fault === 'connection') return Promise.reject(new TypeError('fetch failed'));
      toBob.isDown = fault === 'node';
      if (toBob.isDown) toBob.cut();
    }
    return fetch(input, init);
  };
  const paying = payingFetch(alice, { maxPrice: 5, budget: 1000, fetch: send });
  for (let round = 0; round < 10; round++) {
    const { connections } = toBob;
    fault = 'node';
    assert.equal((await paying(`${site}/v1/a`)).status, 503);
    toBob.isDown = false;
    await until('the paywall to reconnect', () => toBob.connections > connections);
    await selling();
    fault = 'connection';
    await assert.rejects(paying(`${site}/v1/a`), TypeError);
    fault = undefined;
    assert.equal(await (await paying(`${site}/v1/a`)).text(), 'hello');
  }
  assert.deepEqual([served, paying.paid], [10n, 50n]);
});

test("the upstream gets the caller's own authorization", async () => {
  const paying = payingFetch(alice, { maxPrice: 100, budget: 1000 });
  for (const url of [`${site}/v1/a`, `${site}/files/a`]) {
    const response = await paying(url, { headers: { authorization: 'Bearer abc' } });
    assert.equal(await response.text(), 'Bearer abc');
  }
});

test('a page behind a redirect costs one price', async () => {
  const paying = payingFetch(alice, { maxPrice: 5, budget: 5 });
  assert.equal(await (await paying(`${site}/v1/items`)).text(), 'hello');
});

test('a redirect takes no payment to another origin', async () => {
  const paying = payingFetch(alice, { maxPrice: 5, budget: 100 });
  const headers = { authorization: 'Bearer abc', cookie: 'a=1' };
  for (const [status, method] of Object.entries({ 302: 'GET', 303: 'GET', 307: 'POST' })) {
    const init = { method: 'POST', headers, body: 'a' };
    const response = await paying(`${site}/v1/away/${status}`, init);
    assert.deepEqual([await response.text(), response.redirected], [method, true]);
  }
  assert.equal(await (await paying(`${site}/v1/items`, { headers })).text(), 'Bearer abc');
});

test('a stream arrives whole, or reading it fails', async () => {
  const paying = payingFetch(alice, { maxPrice: 100_000, budget: 1_000_000 });
  const read = async (url: string) => (await paying(url)).text();
  assert.equal((await read(`${site}/files/stream`)).length, 5000);
  await assert.rejects(read(`${site}/files/broken`), /stopped after 9 bytes/);
  await assert.rejects(read(`${site}/v1/broken`), /stopped after 9 bytes/);
});
