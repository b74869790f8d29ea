// The seller's half of the mppx method `nitro`: it charges through the node before the handler runs, and
// `settle` gives back what the response did not cost.

import { Errors, Method } from 'mppx';

import type { Address, Methods } from '../api.js';
import { least } from '../budget.js';
import { digestOf } from '../digest.js';
import { ErrorCode, isInterruption, NitroError } from '../errors.js';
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
const MAX_BODY_MIB = 32;
const MAX_STANDINGS = 1000;

/** A fraction is rounded up. A cost that cannot be read is the seller's mistake, so it counts as zero. */
function statedCost({ headers }: Response): bigint | undefined {
  const stated = headers.get('nitro-cost');
  if (stated === null) return undefined;
  const [, whole, fraction = ''] = stated.match(/^(\d+)(?:\.(\d*))?$/) ?? [];
  if (whole) return BigInt(whole) + (/[1-9]/.test(fraction) ? 1n : 0n);
  console.warn("Nitro-Cost is no number of the asset's smallest unit, so nothing is charged");
  return 0n;
}

/** A copy of the body, which leaves the request's own for its handler. */
async function bodyOf(request: Request): Promise<ArrayBuffer> {
  let bytes = 0;
  const limited = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      if ((bytes += chunk.length) > MAX_BODY_MIB * 2 ** 20)
        throw new Errors.BadRequestError({ reason: `the body is over ${MAX_BODY_MIB} MiB` });
      controller.enqueue(chunk);
    },
  });
  return new Response(request.clone().body?.pipeThrough(limited)).arrayBuffer();
}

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
    upTo = false,
  ) {
    const { channelId, requestId, voucher, limit, signature, digest, issuedAt = '' } = payload;
    const { method, url } = request;
    const text = JSON.stringify([`${id}@${realm}`, method, targetOf(url), digest ?? null, null]);
    const held = { channelId, requestId, amount: BigInt(price), hold: crypto.randomUUID() };
    const proof = { request: text, limit, issuedAt, signature };
    try {
      await node.charge({
        ...held,
        asset,
        method,
        path: new URL(url).pathname,
        upTo,
        voucher,
        proof,
      });
      // Only now, so that a stranger cannot have the server read a body.
      if (digest && digest !== (await digestOf(await bodyOf(request))))
        throw new Errors.VerificationFailedError({ reason: 'the payer signed for another body' });
    } catch (error) {
      const isRefusal = error instanceof NitroError && !isInterruption(error);
      if (!isRefusal) {
        await node.finishCharge({ ...held, amount: 0n }).catch(() => {});
        throw error;
      }
      const standing = standingAfter(channelId, error);
      if (standings.size >= MAX_STANDINGS) standings.clear();
      if (standing) standings.set(channelId, standing);
      throw new Errors.VerificationFailedError({ reason: error.message });
    }
    if (!upTo) await node.finishCharge(held).catch(() => {});
    charges.set(request, { ...held, hold: upTo ? held.hold : undefined });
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
      await charge(request, challenge.id, payload, terms.amount, terms.upTo);
      const timestamp = new Date().toISOString();
      return { method: 'nitro', status: 'success', reference: payload.requestId, timestamp };
    },
  });

  async function settle(request: Request, response: Response): Promise<Response> {
    const charged = charges.get(request);
    if (!charged) return response;
    charges.delete(request);
    const { channelId, requestId, amount, hold } = charged;
    const cost = response.status >= 400 ? 0n : least(statedCost(response) ?? amount, amount);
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
