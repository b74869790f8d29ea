// The buyer's half of the x402 scheme `nitro`. It turns the seller's requirements into a challenge of
// the `Payment` scheme, which the node answers as it would any other.

import type { Network, PaymentRequirements, SchemeNetworkClient } from '@x402/core/types';

import type { Authorized, Methods } from '../api.js';
import { type LimitOptions, readLimits } from '../limits.js';
import { Purchase } from '../purchase.js';
import { encode, NATIVE, payloadOf, type Standing } from '../wire.js';

/**
 * x402 does not tell a scheme which site it is paying. So the node signs for one that cannot exist, and
 * no seller can use that signature at a paywall.
 */
const SITE = 'x402.invalid';

export interface NitroBuyer {
  network: Network;
  scheme: SchemeNetworkClient;
  /** How much of the budget has been used. */
  readonly paid: bigint;
}

/** One request's payment, and whether it is the second try. */
interface Attempt {
  purchase: Purchase;
  payment: Authorized;
  isRetry: boolean;
}

function challengeFor(required: PaymentRequirements, standing?: Standing): string {
  const { adjudicator, hubs, issuedAt } = required.extra;
  const chainId = Number(required.network.split(':')[1]);
  const terms = {
    amount: required.amount,
    currency: required.asset,
    recipient: required.payTo,
    unitType: 'request',
    methodDetails: { ...standing, chainId, adjudicator, hubs, upTo: true },
  };
  const fixed = `id="x402@${SITE}", realm="${SITE}", method="nitro", intent="session"`;
  return `Payment ${fixed}, request="${encode(terms)}", opaque="${encode({ issuedAt })}"`;
}

/** The scheme to register with an `x402Client`. It never pays beyond its limits. */
export async function nitroBuyer(node: Methods, options: LimitOptions): Promise<NitroBuyer> {
  const { limits, budget } = readLimits(options);
  const { chainId, tokens } = await node.getInfo();
  const asset = (options.asset ?? NATIVE).toLowerCase();
  const token = tokens.find(({ address }) => address.toLowerCase() === asset);
  const attempts = new WeakMap<PaymentRequirements, Attempt>();

  const scheme: SchemeNetworkClient = {
    scheme: 'nitro',

    findDefaultAsset: (named) =>
      named.toLowerCase() === asset
        ? { asset: named, symbol: token?.symbol ?? 'ETH', decimals: token?.decimals ?? 18 }
        : undefined,

    async createPaymentPayload(x402Version, required) {
      const { method, target, issuedAt } = required.extra;
      if (typeof method !== 'string' || typeof target !== 'string' || !target.startsWith('/'))
        throw new TypeError('the seller names no method and path to pay for');
      const [refused, url] = [attempts.get(required), `https://${SITE}${target}`];
      const purchase =
        refused?.purchase ??
        new Purchase(node, budget, limits, fetch, new Request(url), url, challengeFor(required));
      const replaces = refused?.payment.authorization;
      const payment = await purchase
        .authorize({ method, replaces })
        .catch(async (error: unknown) => {
          if (refused) await purchase.refund(refused.payment);
          throw error;
        });
      attempts.set(required, { purchase, payment, isRetry: refused !== undefined });
      return { x402Version, payload: { ...payloadOf(payment.authorization), issuedAt } };
    },

    schemeHooks: {
      async onPaymentResponse({ requirements, settleResponse }) {
        const attempt = attempts.get(requirements);
        if (!attempt) return;
        const { purchase, payment, isRetry } = attempt;
        const standing = settleResponse?.extra as Standing | undefined;
        if (!settleResponse?.success && standing?.channelId && !isRetry) {
          purchase.challenge = challengeFor(requirements, standing);
          return { recovered: true };
        }
        attempts.delete(requirements);
        // Without a settlement, only the seller's node knows what became of it, and ours will ask.
        await purchase.noteCost(payment, settleResponse?.success ? settleResponse.amount : '0');
      },
    },
  };
  return {
    network: `eip155:${chainId}`,
    scheme,
    get paid() {
      return budget.paid;
    },
  };
}
