// The seller's half of the x402 scheme `nitro`. The node is the facilitator: it charges the price before
// the handler runs, and lowers it afterwards.

import { HTTPFacilitatorClient, type HTTPTransportContext } from '@x402/core/server';
import type { Network, SchemeNetworkServer } from '@x402/core/types';
import { convertToTokenAmount, parseMoney } from '@x402/core/utils';

import type { Address, Token } from '../api.js';
import { targetOf } from '../wire.js';

export interface SellerOptions {
  /** The node's RPC URL, like `http://127.0.0.1:4005`. */
  url: string | URL;
  /** A token with the scope `receive`. */
  token: string;
  /** The token that a price like `$0.01` is in. By default, the node's only one whose symbol has USD. */
  dollar?: Address;
}

export interface NitroSeller {
  /** For `x402ResourceServer`. It settles `exact` payments too. */
  facilitator: HTTPFacilitatorClient;
  scheme: SchemeNetworkServer;
  network: Network;
  /** The node's address. */
  payTo: Address;
}

/** What the node's `/x402/supported` says of the scheme. */
interface Supported {
  payee: Address;
  adjudicator: Address;
  hubs: Address[];
  tokens: Token[];
}

/** The method and path of the request that the server has received, which a buyer cannot choose. */
function requestIn(transportContext: unknown): { method: string; target: string } {
  const { request } = transportContext as HTTPTransportContext;
  return { method: request.method.toUpperCase(), target: targetOf(request.adapter.getUrl()) };
}

export async function nitroSeller(options: SellerOptions): Promise<NitroSeller> {
  const url = new URL(
    'x402',
    String(options.url).trim().replace(/^ws/, 'http').replace(/\/?$/, '/'),
  );
  const headers = { authorization: `Bearer ${options.token.trim()}` };
  const facilitator = new HTTPFacilitatorClient({
    url: url.href,
    createAuthHeaders: () =>
      Promise.resolve({ verify: headers, settle: headers, supported: headers }),
  });
  const kind = (await facilitator.getSupported()).kinds.find(({ scheme }) => scheme === 'nitro');
  if (!kind) throw new TypeError(`${url.origin} is no Nitro node`);
  const { payee, adjudicator, hubs, tokens } = kind.extra as unknown as Supported;
  const tokenAt = (asset: string) =>
    tokens.find(({ address }) => address.toLowerCase() === asset.toLowerCase());
  const dollars = options.dollar
    ? [tokenAt(options.dollar)]
    : tokens.filter(({ symbol }) => /usd/i.test(symbol));
  /** Tells each attempt from a replay of the same payment, so that a replay cannot lower its cost. */
  const holds = new WeakMap<object, string>();

  const scheme: SchemeNetworkServer = {
    scheme: 'nitro',
    defaultAssetTransferMethod: 'channel',
    paymentFlows: { channel: { supported: ['escrow'], default: 'escrow' } },
    // The node checks that the payer signed the time, and that it is recent.
    dynamicExtraFields: ['hubs', 'issuedAt'],

    getAssetDecimals: (asset) => tokenAt(asset)?.decimals,

    parsePrice(price) {
      if (typeof price === 'object') return Promise.resolve(price);
      const [dollar, other] = dollars;
      if (!dollar || other) {
        const remedy = 'set `dollar` to one of its tokens, or give the price as { asset, amount }';
        return Promise.reject(new TypeError(`the node has no one token for ${price}: ${remedy}`));
      }
      const amount = convertToTokenAmount(parseMoney(price).amount, dollar.decimals);
      return Promise.resolve({ asset: dollar.address, amount });
    },

    enhancePaymentRequirements: (required) =>
      Promise.resolve({ ...required, extra: { ...required.extra, adjudicator, hubs } }),

    enrichPaymentRequiredResponse({ requirements, transportContext }) {
      const more = { ...requestIn(transportContext), issuedAt: new Date().toISOString() };
      return Promise.resolve(
        requirements.map((it) =>
          it.scheme === 'nitro' ? { ...it, extra: { ...more, ...it.extra } } : it,
        ),
      );
    },

    enrichSettlementPayload({ paymentPayload, phase, transportContext }) {
      const hold = holds.get(paymentPayload) ?? crypto.randomUUID();
      holds.set(paymentPayload, hold);
      return Promise.resolve({ seller: { ...requestIn(transportContext), phase, hold } });
    },

    settleOnCancel: ({ requirements }) => ({ ...requirements, amount: '0' }),
  };
  return { facilitator, scheme, network: kind.network, payTo: payee };
}
