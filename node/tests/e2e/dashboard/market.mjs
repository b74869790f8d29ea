// A devnet on anvil that several suites share, and ways to trade and look.

/** @import { TestContext } from 'node:test' */
/** @import { Page } from 'playwright-core' */
/** @import { Node } from './rig.mjs' */
/** @typedef {Awaited<ReturnType<typeof market>>} Net */

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import { ETH, Units } from '../../../src/dashboard/web/units.js';
import { devnet, home, nitro, rpc, tab, until, visit } from './rig.mjs';

export const GWEI = 10n ** 9n;
const units = new Units([]);

/**
 * An amount of the API's, as the page writes it.
 * @param {string | bigint} wei
 */
export const eth = (wei) => units.show(BigInt(wei), ETH);

/** @param {TestContext} t */
export async function market(t) {
  const net = await devnet(t, 'anvil');
  /** @type {Map<Node, Page>} */
  const tabs = new Map();
  /**
   * Shows a view in the node's tab, which the tests share because a new one takes a second.
   * @param {Node} node
   * @param {string} view Its path.
   */
  async function look(node, view = '') {
    const page = tabs.get(node) ?? (await open(t, node));
    tabs.set(node, page);
    await go(page, view);
    return page;
  }
  return { ...net, look };
}

/**
 * @param {TestContext} t
 * @param {Node} node
 */
export async function open(t, node) {
  const page = await tab(t, node);
  await visit(page, `${new URL('/', node.dashboard)}#token=${node.token}`);
  return page;
}

/**
 * @param {Page} page
 * @param {string} view
 */
export const go = (page, view) => page.evaluate((view) => (location.hash = `#/${view}`), view);

/**
 * Makes a call that starts an objective, and waits until that has completed.
 * @param {Node} node
 * @param {string} method
 * @param {object} params
 * @returns {Promise<string>} The channel's id.
 */
export async function complete(node, method, params) {
  const { objectiveId, channelId } = await rpc(node, method, params);
  const { status, reason } = await rpc(node, 'nitro_waitObjective', { objectiveId });
  assert.equal(status, 'Completed', reason);
  return channelId;
}

/**
 * @param {Node} buyer
 * @param {Node} seller
 * @param {{ channelId: string, path: string, price: bigint }} request
 */
export async function buy(buyer, seller, { channelId, path, price }) {
  const [amount, method, url] = [String(price), 'GET', `https://shop.example${path}`];
  const asked = { channelId, amount, method, url, request: `GET ${url}` };
  const issuedAt = new Date().toISOString();
  const { requestId, voucher } = await rpc(buyer, 'nitro_signRequest', { ...asked, issuedAt });
  await rpc(seller, 'nitro_charge', { channelId, requestId, amount, voucher, method, path });
  return requestId;
}

/**
 * @param {Node} node
 * @param {object} token
 * @returns {Promise<Node>} The node, as that token sees it.
 */
export async function withToken(node, token) {
  return { ...node, token: (await rpc(node, 'nitro_createToken', token)).secret };
}

/**
 * Sends from a node's wallet, and waits for the block.
 * @param {Node} from
 * @param {string} to
 * @param {bigint} amount
 */
export async function fund(from, to, amount) {
  const { transferId } = await rpc(from, 'nitro_sendFromWallet', { to, amount: String(amount) });
  await until(
    () => rpc(from, 'nitro_getTransfer', { transferId }),
    ({ status }) => status === 'Confirmed',
  );
}

/**
 * A node with an empty wallet, in a process of its own so that it can be stopped.
 * @param {TestContext} t
 * @param {Net} net
 */
export async function newcomer(t, { chain, irene }) {
  const { dir, start } = home(t);
  const { stop } = await start(
    /ready/,
    ...['run', '--chain-url', chain.url, '--adjudicator', chain.adjudicator],
    ...['--consensus-app', chain.consensusApp, '--payment-app', chain.paymentApp],
    ...['--rpc-addr', '127.0.0.1:0', '--listen', '/ip4/127.0.0.1/tcp/0', '--peer', irene.multiaddr],
    ...['--confirmations', '0', '--challenge-duration', '30s', '--min-challenge-duration', '1s'],
  );
  const read = (/** @type {string} */ name) => fs.readFileSync(path.join(dir, name), 'utf8').trim();
  const dashboard = read('rpc.url').replace(/^ws/, 'http');
  const node = { address: '', multiaddr: '', token: read('admin.token'), dashboard, dataDir: dir };
  const { address, multiaddrs } = await nitro(node, 'info');
  return { ...node, address, multiaddr: multiaddrs[0], stop };
}
