// A devnet, and a headless Chromium with its dashboards.

/** @import { ChildProcess } from 'node:child_process' */
/** @import { Locator, Page, WebSocketRoute } from 'playwright-core' */
/** @import { TestContext } from 'node:test' */
/** @typedef {{ address: string, token: string, dashboard: string, multiaddr: string, dataDir: string }} Node */
/** @typedef {{ url: string, adjudicator: string, consensusApp: string, paymentApp: string }} Chain */

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

import { chromium } from 'playwright-core';

const PATIENCE_MS = 60_000;
const NITRO =
  process.env.NITRO_BIN ?? path.join(import.meta.dirname, '../../../../target/debug/nitro');
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith('NITRO_')),
);

/** @type {Set<ChildProcess>} */
const children = new Set();
process.on('exit', () => children.forEach((child) => child.kill('SIGKILL')));

const executablePath = (process.env.PATH ?? '')
  .split(path.delimiter)
  .flatMap((dir) =>
    ['chromium', 'chromium-browser', 'google-chrome'].map((name) => path.join(dir, name)),
  )
  .find((file) => fs.existsSync(file));
assert(executablePath, 'these tests need chromium on the PATH');
const browser = await chromium.launch({
  executablePath,
  args: ['--disable-gpu', '--disable-quic'],
});
after(() => browser.close());

/**
 * Reads until the reading passes `check`, which throws or gives false while it does not.
 * @template T
 * @param {() => T | Promise<T>} read
 * @param {(reading: T) => unknown} check
 */
export async function until(read, check) {
  for (const end = Date.now() + PATIENCE_MS; ; await sleep(25)) {
    const reading = await read();
    if (check(reading)) return reading;
    assert(Date.now() < end, `timed out on ${check}, at ${JSON.stringify(reading)}`);
  }
}

/**
 * The element's text, with its spaces evened.
 * @param {Locator} locator
 */
export async function textOf(locator) {
  return (await locator.allInnerTexts()).join(' ').replace(/\s+/g, ' ');
}

/**
 * Waits until the element's text holds `wanted`.
 * @param {Locator} locator
 * @param {string | RegExp} wanted
 */
export async function shows(locator, wanted) {
  await until(
    () => textOf(locator),
    (text) => (typeof wanted === 'string' ? text.includes(wanted) : wanted.test(text)),
  );
}

/**
 * A directory that lasts as long as the test, and a way to run `nitro` with it as `--data-dir`.
 * @param {TestContext} t
 */
export function home(t) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'nitro-dashboard-'));
  /** @type {(() => Promise<unknown>)[]} */
  const stops = [];
  t.after(async () => {
    await Promise.all(stops.map((stop) => stop()));
    fs.rmSync(dir, { recursive: true });
  });

  /**
   * Waits until the process has written `ready`.
   * @param {RegExp} ready
   * @param {string[]} args
   */
  async function start(ready, ...args) {
    const child = spawn(NITRO, [...args, '--data-dir', dir], {
      env: { ...env, NITRO_LOG: 'nitro=debug' },
    });
    children.add(child);
    const exit = new Promise((resolve) => child.on('close', resolve));
    const stop = () => {
      child.kill('SIGKILL');
      return exit;
    };
    stops.push(stop);
    let [output, log] = ['', ''];
    child.stdout.on('data', (text) => (output += text));
    child.stderr.on('data', (text) => (log += text));
    await until(
      () => output + log,
      (text) => ready.test(text) || child.exitCode !== null,
    );
    assert.equal(child.exitCode, null, log);
    return { output: () => output, log: () => log, stop };
  }
  return { dir, start };
}

/**
 * @param {TestContext} t
 * @param {'sim' | 'anvil'} kind
 */
export async function devnet(t, kind = 'sim') {
  const { dir, start } = home(t);
  const running = await start(/Ctrl-C/, 'devnet', '--chain', kind);
  /** @type {{ nodes: Record<'alice' | 'irene' | 'bob', Node>, chain: Chain }} */
  const { nodes, chain } = JSON.parse(fs.readFileSync(path.join(dir, 'devnet.json'), 'utf8'));
  return { ...nodes, chain, ...running };
}

/**
 * Runs a shell command against a node, and gives its JSON.
 * @param {Node} node
 * @param {string[]} args
 */
export async function nitro(node, ...args) {
  const all = [...args, '--json', '--data-dir', node.dataDir];
  return JSON.parse((await promisify(execFile)(NITRO, all, { env })).stdout);
}

/**
 * @param {Node} node
 * @param {string} method
 * @param {object} params
 */
export async function rpc(node, method, params = {}) {
  const response = await fetch(new URL('/', node.dashboard), {
    method: 'POST',
    headers: { authorization: `Bearer ${node.token}` },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
  });
  const { result, error } = await response.json();
  assert.equal(error, undefined);
  return result;
}

/**
 * A tab of its own. The test fails if the page throws, breaks its policy, asks anything of another
 * origin, or puts the token into a URL or the console.
 * @param {TestContext} t
 * @param {Node} node
 */
export async function tab(t, node) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 } });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const { host } = new URL(node.dashboard);
  /** @type {string[]} */
  const faults = [];
  /** @param {string} url */
  const check = (url) => {
    const target = new URL(url);
    if (target.host !== host || target.search) faults.push(`a request for ${url}`);
  };
  context.on('request', (request) => check(request.url()));
  page.on('websocket', (socket) => check(socket.url()));
  page.on('pageerror', (error) => faults.push(String(error.stack)));
  page.on('console', (message) => {
    const text = message.text();
    if (/Content Security Policy|Trusted/.test(text) || text.includes(node.token))
      faults.push(text);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/**
 * @param {Page} page
 * @param {string} link
 */
export async function visit(page, link) {
  await page.goto(link);
  await shows(page.getByRole('status', { name: 'Connection' }), 'Live');
}

/** @type {(page: Page, name: string) => Locator} */
export const panel = (page, name) => page.getByRole('region', { name, exact: true });

/**
 * Waits until the view with this panel has had all its answers.
 * @param {Page} page
 * @param {string} name
 */
export async function settled(page, name) {
  await panel(page, name).waitFor();
  await until(
    () => page.locator('[aria-busy]').count(),
    (count) => count === 0,
  );
}

/** @type {(within: Page | Locator, name: string | RegExp) => Locator} */
export const button = (within, name) => within.getByRole('button', { name, exact: true });

/**
 * Fills the open dialog in, and presses one of its buttons.
 * @param {Page} page
 * @param {Record<string, string>} values By their labels.
 * @param {string} verb
 */
export async function submit(page, values, verb) {
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(values)) {
    await dialog.getByLabel(label, { exact: true }).fill(value);
  }
  await button(dialog, verb).click();
  return dialog;
}

/** Stands between a page and its node, to watch, rewrite or cut what passes. */
export class Relay {
  /** What the page has sent. @type {{ id: number, method: string, params: Record<string, unknown> }[]} */
  calls = [];
  isDown = false;
  /** Gives what the page gets in place of a message, or nothing. @type {(text: string) => string | undefined} */
  rewrite = (text) => text;
  /** @type {WebSocketRoute | undefined} */
  toPage;

  /** @param {Page} page */
  static async before(page) {
    const relay = new Relay();
    await page.routeWebSocket(/./, (toPage) => {
      if (relay.isDown) return toPage.close();
      const toNode = toPage.connectToServer();
      relay.toPage = toPage;
      toPage.onMessage((text) => {
        relay.calls.push(JSON.parse(String(text)));
        toNode.send(text);
      });
      toNode.onMessage((text) => {
        const rewritten = relay.rewrite(String(text));
        if (rewritten !== undefined) toPage.send(rewritten);
      });
    });
    return relay;
  }

  /**
   * The call that a message from the node answers.
   * @param {string} text
   */
  callOf(text) {
    const { id } = JSON.parse(text);
    return this.calls.findLast((call) => call.id === id);
  }

  /** @param {string} method */
  paramsOf(method) {
    return this.calls.filter((call) => call.method === method).map((call) => call.params);
  }

  async cut() {
    this.isDown = true;
    await this.toPage?.close();
  }
}
