// The client as a browser runs it: with no `process`, and a WebSocket that takes no headers.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';

import { Client } from 'nitro-rs-client';

import { devnet } from './rig.js';

const Socket = createRequire(import.meta.url)('ws') as typeof WebSocket;

test('in a browser the token is a subprotocol, and in no URL', async (t) => {
  const { alice } = await devnet();
  const urls: string[] = [];
  const PageSocket = class extends Socket {
    constructor(url: URL, protocols?: string[]) {
      super(url, protocols);
      urls.push(String(url));
    }
  };
  const versions = Object.getOwnPropertyDescriptor(process, 'versions')!;
  Object.assign(globalThis, { WebSocket: PageSocket });
  Object.defineProperty(process, 'versions', { value: {} });
  const client = await Client.connect({ url: alice.rpc, token: alice.token }).finally(() =>
    Object.defineProperty(process, 'versions', versions),
  );
  t.after(() => client.close());

  assert.equal((await client.getInfo()).address, alice.address);
  assert.deepEqual(urls, [new URL(alice.rpc).href]);
});

test('the main entry point imports nothing that a browser lacks', () => {
  const files = new Set([import.meta.resolve('nitro-rs-client')]);
  for (const file of files) {
    for (const [, name] of fs.readFileSync(new URL(file), 'utf8').matchAll(/ from '(.+)';$/gm)) {
      assert.match(name, /^\./, `${file} imports ${name}`);
      files.add(new URL(name, file).href);
    }
  }
  assert.ok([...files].some((file) => file.endsWith('/exact.js')));
});
