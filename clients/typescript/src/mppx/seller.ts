// The seller's half of the mppx method `nitro`: it charges through the node before the handler runs, and
// `settle` gives back what the response did not cost.

import { Errors, Method } from 'mppx';

import type { Address, Methods } from '../api.js';
import { least } from '../budget.js';
import { digestOf } from '../digest.js';
import { ErrorCode, NitroError } from '../errors.js';
import { exact } from '../limits.js';
import { NATIVE, type Payload, type Standing, targetOf } from '../wire.js';
import { session } from './method.js';

export interface SellerOptions {
  /** The host name by which buyers reach the server. A payment for any other is refused. */
  realm: string;
  /** The asset of every price. The native one by default. */
  asset?: Address;
}

type Defaults = {
  currency: Address;
  recipient: Address;
  unitType: string;
  methodDetails: Record<string, unknown>;
};

/** Settings for `Mppx.create`, and the call that ends each paid request. */
export interface NitroSeller {
  methods: [Method.Server<typeof session, Defaults>];
  realm: string;
  /**
   * Gives back what a paid request did not cost: all of it for a status of 400 or above, and otherwise
   * what lies above the response's `Nitro-Cost`, in the asset's smallest unit.
   */
  settle(this: void, request: Request, response: Response): Promise<Response>;
}

interface Charged {
  channelId: string;
  requestId: string;
  amount: bigint;
  /** Only a ceiling has one. */
  hold?: string;
}

const MAX_HUBS = 16;
const MAX_STANDINGS = 1000;

function standingAfter(channelId: string, { code, data }: NitroError): Standing | undefined {
  if (code === ErrorCode.InsufficientCredit)
    return { channelId, total: String(data.total), spent: String(data.spent) };
  const isClosed = code === ErrorCode.WrongStatus || code === ErrorCode.UnknownChannel;
  return isClosed && data.status !== 'Proposed' ? { channelId, closed: true } : undefined;
}

export async function nitroSeller(node: Methods, options: SellerOptions): Promise<NitroSeller> {
  const { realm, asset = NATIVE } = options;
  const { address, chainId, contracts } = await node.getInfo();
  const ledgers = await node.listLedgerChannels({ status: 'Open', limit: MAX_HUBS });
  const hubs = ledgers.items.map(({ counterparty }) => counterparty);
  const methodDetails = { chainId, adjudicator: contracts.adjudicator, hubs };
  const requests = new WeakMap<Method.CapturedRequest, Request>();
  const charges = new WeakMap<Request, Charged>();
  // mppx writes its next challenge before it verifies, so a refusal's figures go into the one after.
  const standings = new Map<string, Standing>();

  async function charge(
    request: Request,
    id: string,
    payload: Payload,
    price: string,
    hold?: string,
  ) {
    const { channelId, requestId, voucher, limit, signature, digest, issuedAt = '' } = payload;
    if (digest && digest !== (await digestOf(await request.clone().arrayBuffer())))
      throw new Errors.VerificationFailedError({ reason: 'the payer signed for another body' });
    const { method, url } = request;
    const text = JSON.stringify([`${id}@${realm}`, method, targetOf(url), digest ?? null, null]);
    const charged = { channelId, requestId, amount: BigInt(price), hold };
    const proof = { request: text, limit, issuedAt, signature };
    const sale = { asset, method, path: new URL(url).pathname, upTo: hold !== undefined };
    try {
      await node.charge({ ...charged, ...sale, voucher, proof });
    } catch (error) {
      if (!(error instanceof NitroError)) throw error;
      const standing = standingAfter(channelId, error);
      if (standings.size >= MAX_STANDINGS) standings.clear();
      if (standing) standings.set(channelId, standing);
      throw new Errors.VerificationFailedError({ reason: error.message });
    }
    charges.set(request, charged);
  }

  const method = Method.toServer<typeof session, Defaults>(session, {
    defaults: { currency: asset, recipient: address, unitType: 'request', methodDetails },

    preflight({ capturedRequest, input }) {
      if (capturedRequest) requests.set(capturedRequest, input);
      return undefined;
    },

    request({ credential, request }) {
      const channelId = (credential?.payload as Partial<Payload> | undefined)?.channelId ?? '';
      const standing = standings.get(channelId);
      standings.delete(channelId);
      return { ...request, methodDetails: { ...request.methodDetails, ...standing } };
    },

    async verify({ credential: { challenge, payload }, envelope, request: terms }) {
      const request = envelope && requests.get(envelope.capturedRequest);
      if (!request) throw new Errors.VerificationFailedError({ reason: 'it is no HTTP request' });
      await charge(
        request,
        challenge.id,
        payload,
        terms.amount,
        terms.upTo ? crypto.randomUUID() : undefined,
      );
      const timestamp = new Date().toISOString();
      return { method: 'nitro', status: 'success', reference: payload.requestId, timestamp };
    },
  });

  async function settle(request: Request, response: Response): Promise<Response> {
    const charged = charges.get(request);
    if (!charged) return response;
    charges.delete(request);
    const { channelId, requestId, amount, hold } = charged;
    const stated = response.headers.get('nitro-cost') ?? amount;
    const cost = response.status >= 400 ? 0n : least(exact('Nitro-Cost', stated), amount);
    const lower = async () => {
      if (hold) await node.finishCharge({ channelId, requestId, hold, amount: cost });
      else if (cost < amount) await node.refund({ channelId, requestId, amount: amount - cost });
    };
    const settled = new Response(response.body, response);
    settled.headers.delete('nitro-cost');
    // The buyer has paid, so it gets its response even if the charge can no longer be lowered.
    await lower().then(
      () => settled.headers.set('nitro-charged', String(cost)),
      () => {},
    );
    return settled;
  }

  return { methods: [method], realm, settle };
}
