// A devnet on anvil in which alice can pay bob in USDC, and a stranger who has only a key.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import http from 'node:http';
import { promisify } from 'node:util';

import { getRequestListener } from '@hono/node-server';
import type { Hono } from 'hono';
import { createWalletClient, erc20Abi, http as rpc, parseAbi, publicActions } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { foundry } from 'viem/chains';

import { connect, devnet, devnetChain, finallyDo, listen, until } from './rig.js';

const DEPOSIT = 1_000_000_000n;

export const nodes = await devnet('anvil');
export const [alice, bob] = [await connect(nodes.alice), await connect(nodes.bob)];
const { url, tokens } = devnetChain();
export const usdc = tokens[0].address;
export const limits = { asset: usdc, maxPrice: 100_000, budget: 10_000_000 };

for (const node of [alice, bob]) {
  const terms = { asset: usdc, amount: DEPOSIT, theirAmount: DEPOSIT };
  const { objectiveId } = await node.createLedgerChannel({
    counterparty: nodes.irene.address,
    ...terms,
  });
  assert.equal((await node.waitObjective({ objectiveId })).status, 'Completed');
}

const chain = createWalletClient({
  chain: foundry,
  transport: rpc(url.replace('ws', 'http')),
}).extend(publicActions);
export const stranger = privateKeyToAccount(generatePrivateKey());
const [minter] = await chain.getAddresses();
const abi = parseAbi(['function mint(address, uint256)']);
const minted = chain.writeContract({
  account: minter,
  address: usdc,
  abi,
  functionName: 'mint',
  args: [stranger.address, DEPOSIT],
});
await chain.waitForTransactionReceipt({ hash: await minted, pollingInterval: 50 });

export function usdcOf(owner: string): Promise<bigint> {
  const args = [owner as `0x${string}`] as const;
  return chain.readContract({ address: usdc, abi: erc20Abi, functionName: 'balanceOf', args });
}

export async function strangerHasPaid(): Promise<bigint> {
  return DEPOSIT - (await usdcOf(stranger.address));
}

export async function serve(app: Hono): Promise<string> {
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = http.createServer((request, response) => void listener(request, response));
  finallyDo(() => server.closeAllConnections());
  return `http://${await listen(server)}`;
}

/** What bob has kept of each sale that `buy` makes. */
export async function sold(buy: () => Promise<unknown>): Promise<bigint[]> {
  const before = (await bob.listSales({ limit: 1000 })).items.length;
  await buy();
  return until('final costs', async () => {
    const sales = (await bob.listSales({ limit: 1000 })).items.slice(before);
    return sales.every(({ status }) => status === 'Paid')
      ? sales.map(({ amount }) => amount)
      : undefined;
  });
}

/** Closes alice's channels, and holds that bob's sales over channels are what his ledger has gained. */
export async function checkBooks(): Promise<void> {
  for (const { channelId } of (await bob.listPaymentChannels({ status: 'Open' })).items) {
    const { objectiveId } = await bob.closePaymentChannel({ channelId });
    assert.equal((await bob.waitObjective({ objectiveId })).status, 'Completed');
  }
  const sales = (await bob.listSales({ limit: 1000 })).items.filter(
    ({ kind }) => kind === 'Channel',
  );
  const ledger = (await bob.listLedgerChannels()).items.find(({ asset }) => asset === usdc)!;
  assert.equal(
    ledger.myBalance - DEPOSIT,
    sales.reduce((sum, { amount }) => sum + amount, 0n),
  );
}

/** What `nitro fetch` prints, as alice. */
export async function nitroFetch(...args: string[]): Promise<string> {
  const flags = ['--max-price', '0.1usdc', '--data-dir', nodes.alice.dataDir];
  return (await promisify(execFile)(process.env.NITRO_BIN!, ['fetch', ...args, ...flags])).stdout;
}
