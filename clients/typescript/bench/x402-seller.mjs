// x402's own server and facilitator in front of the upstream of `nitro bench paid`.
//
// `exact` settles on anvil. anvil has no batch-settlement contract, so a deposit is taken on trust.
// Vouchers are checked by the stock server, which keeps its channels in memory.

import { once } from 'node:events';

import { serve } from '@hono/node-server';
import { x402Facilitator } from '@x402/core/facilitator';
import { toFacilitatorEvmSigner } from '@x402/evm';
import { BatchSettlementEvmScheme } from '@x402/evm/batch-settlement/server';
import { ExactEvmScheme as ExactFacilitator } from '@x402/evm/exact/facilitator';
import { ExactEvmScheme } from '@x402/evm/exact/server';
import { paymentMiddleware, x402ResourceServer } from '@x402/hono';
import { Hono } from 'hono';
import { createWalletClient, http, nonceManager, publicActions } from 'viem';
import { privateKeyToAccount } from 'viem/accounts';
import { foundry } from 'viem/chains';

import { answerLines } from './lines.mjs';

/** @import { FacilitatorClient } from '@x402/core/server' */

const NETWORK = 'eip155:31337';
const BATCH = 'batch-settlement';
const DAY_MS = 86_400_000;

/**
 * @param {string} chainUrl
 * @param {`0x${string}`} key
 * @returns {FacilitatorClient}
 */
function facilitator(chainUrl, key) {
  const account = privateKeyToAccount(key, { nonceManager });
  const settings = { account, chain: foundry, transport: http(chainUrl), pollingInterval: 20 };
  const wallet = createWalletClient(settings).extend(publicActions);
  const signer = toFacilitatorEvmSigner({ ...wallet, address: account.address });
  const exact = new x402Facilitator().register(NETWORK, new ExactFacilitator(signer));
  /** @param {any} payload */
  const deposited = ({ channelConfig, voucher, deposit }) => {
    const state = { balance: deposit.amount, totalClaimed: '0', withdrawRequestedAt: 0 };
    const channelState = { channelId: voucher.channelId, refundNonce: '0', ...state };
    return { payer: channelConfig.payer, extra: { ...channelState, channelState } };
  };
  return {
    getSupported: async () => {
      const supported = exact.getSupported();
      const extra = { receiverAuthorizer: account.address };
      supported.kinds.push({ x402Version: 2, scheme: BATCH, network: NETWORK, extra });
      return supported;
    },
    verify: async (payment, terms) =>
      terms.scheme === BATCH
        ? { isValid: true, ...deposited(payment.payload) }
        : exact.verify(payment, terms),
    settle: async (payment, terms) =>
      terms.scheme === BATCH
        ? { success: true, transaction: '', network: NETWORK, ...deposited(payment.payload) }
        : exact.settle(payment, terms),
  };
}

await answerLines(async ({ chainUrl, token, key, payTo, upstream }) => {
  const batch = new BatchSettlementEvmScheme(payTo, { onchainStateTtlMs: DAY_MS });
  const seller = new x402ResourceServer(facilitator(chainUrl, key))
    .register(NETWORK, new ExactEvmScheme())
    .register(NETWORK, batch);
  const price = { asset: token, amount: '1', extra: { name: 'Test Dollar', version: '2' } };
  const routes = {
    '/exact': { accepts: { scheme: 'exact', network: NETWORK, payTo, price } },
    '/batch': { accepts: { scheme: BATCH, network: NETWORK, payTo, price } },
  };
  const app = new Hono().use(paymentMiddleware(routes, seller));
  app.get('*', async (c) => c.text(await (await fetch(upstream)).text()));
  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  const charged = async () => {
    const channels = await batch.getStorage().list();
    return String(channels.reduce((sum, it) => sum + BigInt(it.chargedCumulativeAmount), 0n));
  };
  return [`http://127.0.0.1:${server.address().port}`, charged];
});
