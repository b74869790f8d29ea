// Keeps requests in flight for `nitro bench paid`, with our client or with x402's, and times each.

import { BatchSettlementEvmScheme } from '@x402/evm/batch-settlement/client';
import { ExactEvmScheme } from '@x402/evm/exact/client';
import { wrapFetchWithPayment, x402Client } from '@x402/fetch';
import { toHex } from 'viem';
import { privateKeyToAccount } from 'viem/accounts';

import { Client, payingFetch } from '../dist/index.js';
import { answerLines } from './lines.mjs';

const NETWORK = 'eip155:31337';
const MOST_IN_FLIGHT = 64;
/** More requests than any run makes. */
const PLENTY = 1_000_000_000;

/**
 * @param {(caller: number) => typeof fetch} fetchOf
 * @param {{ url: string, inFlight: number, ms: number }} load
 */
async function measure(fetchOf, { url, inFlight, ms }) {
  const [began, micros] = [performance.now(), /** @type {number[]} */ ([])];
  const callers = Array.from({ length: inFlight }, async (_, caller) => {
    for (let last = began; last - began < ms; ) {
      const response = await fetchOf(caller)(url);
      const body = await response.text();
      if (body !== 'sunny') throw new Error(`${url} answered ${response.status}: ${body}`);
      const now = performance.now();
      micros.push(Math.round(1000 * (now - last)));
      last = now;
    }
  });
  await Promise.all(callers);
  return { micros, elapsed: Math.round(1000 * (performance.now() - began)) };
}

await answerLines(async ({ node, asset, key }) => {
  const ours = payingFetch(await Client.connect(node), { maxPrice: 1, budget: PLENTY });
  const account = privateKeyToAccount(key);
  /** @param {import('@x402/core/types').SchemeNetworkClient} client */
  const stock = (client) =>
    wrapFetchWithPayment(
      fetch,
      x402Client.fromConfig({
        schemes: [{ network: NETWORK, client }],
        spendControls: { allowedAssets: [{ network: NETWORK, asset }] },
      }),
    );
  const exact = stock(new ExactEvmScheme(account));
  // A channel serves one request at a time, so each caller has its own.
  const channels = Array.from({ length: MOST_IN_FLIGHT }, (_, caller) => {
    const options = { salt: toHex(caller, { size: 32 }), depositStrategy: () => String(PLENTY) };
    return stock(new BatchSettlementEvmScheme(account, options));
  });
  /** @type {Record<string, (caller: number) => typeof fetch>} */
  const byPath = { '/exact': () => exact, '/batch': (caller) => channels[caller] };
  return [null, (load) => measure(byPath[new URL(load.url).pathname] ?? (() => ours), load)];
});
