// Real nodes, and a relay in front of one that can break its connections.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { Client, type ClientOptions, type Subscription, type Update } from 'nitro-rs-client';

export interface Node {
  address: string;
  rpc: string;
  token: string;
  dataDir: string;
  multiaddr: string;
}

const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'nitro-devnet-'));
const children: ChildProcess[] = [];
const cleanups: (() => void)[] = [];

export const finallyDo = (cleanup: () => void) => cleanups.push(cleanup);

function cleanUp(): void {
  cleanups.forEach((cleanup) => cleanup());
  children.forEach((child) => child.kill('SIGKILL'));
  fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
}

after(cleanUp);
// No hook runs after a failure outside a test, or after the runner's timeout.
process.on('uncaughtExceptionMonitor', cleanUp).on('exit', cleanUp);
process.on('SIGTERM', () => process.exit(1));

/** Gives what the process has written so far, and throws once it has ended. */
export function nitro(...args: string[]): () => string {
  const child = spawn(process.env.NITRO_BIN!, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  children.push(child);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  return () => {
    if (child.exitCode !== null) throw new Error(`nitro ${args[0]} ended: ${output}`);
    return output;
  };
}

export async function until<T>(what: string, look: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const end = Date.now() + 120_000; Date.now() < end; await sleep(20)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`timed out waiting for ${what}`);
}

export async function devnet(chain = 'sim'): Promise<Record<'alice' | 'irene' | 'bob', Node>> {
  const output = nitro('devnet', '--data-dir', dir, '--chain', chain);
  const file = path.join(dir, 'devnet.json');
  await until('the devnet', () => output() !== undefined && fs.existsSync(file));
  return (JSON.parse(fs.readFileSync(file, 'utf8')) as { nodes: Record<string, Node> }).nodes;
}

/** The chain of the devnet that is running. */
export function devnetChain() {
  const manifest = fs.readFileSync(path.join(dir, 'devnet.json'), 'utf8');
  type Chain = { url: string; tokens: [{ address: `0x${string}` }] };
  return (JSON.parse(manifest) as { chain: Chain }).chain;
}

/** Starts `nitro paywall` in front of `upstream`, and gives its URL. */
export async function paywall(
  seller: Node,
  upstream: net.Server,
  prices: string[],
  ...flags: string[]
) {
  const output = nitro(
    ...['paywall', '--json', '--data-dir', seller.dataDir, '--listen', '127.0.0.1:0'],
    ...['--upstream', `http://${await listen(upstream)}`],
    ...prices.flatMap((price) => ['--price', price]),
    ...flags,
  );
  return until('the paywall', () => output().match(/"url":\s*"(http:[^"]+?)\/?"/)?.[1]);
}

export async function connect(node: Node, options?: Partial<ClientOptions>): Promise<Client> {
  const client = await Client.connect({ url: node.rpc, token: node.token, ...options });
  finallyDo(() => client.close());
  return client;
}

export async function listen(server: net.Server): Promise<string> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  finallyDo(() => server.close());
  return `127.0.0.1:${(server.address() as net.AddressInfo).port}`;
}

/** Reads up to and including the first event that matches. */
export async function readUntil(events: Subscription, isLast: (event: Update) => boolean) {
  const seen: Update[] = [];
  for await (const event of events) {
    seen.push(event);
    if (isLast(event)) break;
  }
  return seen;
}

export class Relay {
  url = '';
  isDown = false;
  connections = 0;
  readonly #pairs = new Set<[net.Socket, net.Socket]>();

  static async before(node: Node): Promise<Relay> {
    const relay = new Relay();
    const server = net.createServer((client) => {
      if (relay.isDown) return void client.destroy();
      const upstream = net.connect(Number(new URL(node.rpc).port), '127.0.0.1');
      relay.connections += 1;
      relay.#pairs.add([client, upstream]);
      client.on('error', () => {}).pipe(upstream);
      upstream.on('error', () => {}).pipe(client);
    });
    relay.url = `ws://${await listen(server)}`;
    finallyDo(() => relay.cut());
    return relay;
  }

  /** The present connections stay open, and nothing from the node gets through them. */
  mute(): void {
    this.#pairs.forEach(([client, upstream]) => upstream.unpipe(client).resume());
  }

  cut(): void {
    this.#pairs.forEach((pair) => pair.forEach((socket) => socket.destroy()));
    this.#pairs.clear();
  }
}
