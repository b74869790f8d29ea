// Pays for one URL: answers each 402 through the node, and keeps count of what that has cost.

import { unlessAborted } from './abort.js';
import type { Authorized, AuthorizeParams, Methods } from './api.js';
import { type Budget, least } from './budget.js';

export type Limits = Pick<AuthorizeParams, 'asset' | 'payee' | 'deposit'> & {
  maxPrice: bigint;
  feeBudget: bigint;
};
type Details = Pick<AuthorizeParams, 'digest' | 'bytes' | 'extends'>;

/** An honest seller may refuse for a wrong count of credit, a closed channel and an expired challenge. */
const MAX_REFUSALS = 4;

export function challengeOf(response: Response): string | undefined {
  const challenge = response.headers.get('www-authenticate');
  return response.status === 402 && challenge?.match(/\bnitro\b/) ? challenge : undefined;
}

export class Purchase {
  /** What the seller may charge so far. */
  cost = 0n;
  #added = 0n;
  #fees = 0n;
  /** The last authorization. The node reads it to limit a URL to one payee and few new channels. */
  #authorization?: string;

  constructor(
    readonly node: Methods,
    readonly budget: Budget,
    readonly limits: Limits,
    readonly send: typeof fetch,
    readonly request: Pick<Request, 'headers' | 'credentials'> & { signal?: AbortSignal },
    public url: string,
    public challenge: string,
  ) {}

  /** Whether the node has signed a payment over a channel. */
  get hasAuthorized(): boolean {
    return this.#authorization !== undefined;
  }

  /** The header for a payment. The caller's own `Authorization` is for the upstream. */
  carrying(authorization: string): Record<string, string> {
    const isTaken =
      this.request.headers.has('authorization') ||
      /\bheader="?payment-authorization\b/i.test(this.challenge);
    return { [isTaken ? 'payment-authorization' : 'authorization']: authorization };
  }

  /** The caller's headers, which a proxy in front of the seller may need, and `more`. */
  headers(more: Record<string, string>): Headers {
    const headers = new Headers(this.request.headers);
    for (const [name, value] of Object.entries(more)) headers.set(name, value);
    return headers;
  }

  /** Sends the seller a HEAD request about the response that is under way, such as a top-up. */
  head(more: Record<string, string>): Promise<Response> {
    const [headers, { signal, credentials }] = [this.headers(more), this.request];
    for (const name of ['content-length', 'content-type']) headers.delete(name);
    return this.send(this.url, { method: 'HEAD', headers, cache: 'no-store', signal, credentials });
  }

  /** Pays and sends until the seller accepts. Gives no payment with the response if it never does. */
  async pay(
    method: string,
    details: Details,
    send: (authorization: string) => Promise<Response>,
  ): Promise<[Response, Authorized?]> {
    let replaces: string | undefined;
    for (let refusals = 1; ; refusals++) {
      const payment = await this.authorize({ method, ...details, replaces });
      const response = await send(payment.authorization).catch(async (error: unknown) => {
        await this.refund(payment);
        throw error;
      });
      // After a redirect, the answer is to another request than the one paid for.
      const challenge = response.redirected ? undefined : challengeOf(response);
      if (challenge && refusals < MAX_REFUSALS) {
        await response.body?.cancel();
        [this.challenge, replaces] = [challenge, payment.authorization];
        continue;
      }
      if (!response.headers.has('payment-receipt')) {
        // Only the seller's node knows what became of the payment, and ours will ask.
        await this.refund(payment);
        const isFree = response.headers.get('nitro-charged') === '0';
        if (challenge || isFree || response.redirected) return [response];
      }
      this.cost += payment.amount;
      return [response, payment];
    }
  }

  /** Tells our node to expect a payment back as credit. If this fails, it learns from the seller's node. */
  async refund({ channelId, requestId }: Authorized, amount?: bigint): Promise<void> {
    await this.node.refund({ channelId, requestId, amount }).catch(() => {});
  }

  /** Takes the seller's word for what a request has cost, so that the rest pays for the next one. */
  async noteCost(payment: Authorized, cost: string | null | undefined): Promise<void> {
    const unused = cost?.match(/^\d{1,78}$/) ? payment.amount - BigInt(cost) : 0n;
    if (unused > 0n) await this.refund(payment, unused);
  }

  /** Has the node answer the challenge, within the limits. */
  async authorize(request: Details & Pick<AuthorizeParams, 'method' | 'replaces'>) {
    const { challenge, url } = this;
    const { signal } = this.request;
    const { maxPrice, feeBudget, ...terms } = this.limits;
    const params = { ...terms, ...request, challenge, url, follows: this.#authorization };
    const wanted = maxPrice + feeBudget - this.#added - this.#fees;
    // An abort does not stop the node, so the budget still waits for what it paid.
    const paying = this.budget.spend(wanted, async (budget) => {
      signal?.throwIfAborted();
      const maxPay = least(maxPrice - this.#added, budget);
      const limits = { maxPrice: maxPrice - this.cost, maxPay, budget };
      const payment = await this.node.authorize({ ...params, ...limits });
      if (signal?.aborted) await this.refund(payment);
      return payment;
    });
    const payment = await unlessAborted(paying, signal);
    this.#added += payment.added - (payment.voided ?? 0n);
    this.#fees += payment.fee ?? 0n;
    this.#authorization = payment.authorization;
    return payment;
  }

  /** Has the node sign an x402 `exact` transfer, within the limits. It counts as paid at once. */
  authorizeExact(asked: { method: string; required: string }) {
    const { signal } = this.request;
    const { maxPrice, asset, payee } = this.limits;
    const params = { ...asked, url: this.url, asset: asset!, payee };
    const left = least(maxPrice - this.cost, maxPrice - this.#added);
    const paying = this.budget.spend(left, async (maxPrice) => {
      signal?.throwIfAborted();
      const payment = await this.node.authorizeExact({ ...params, maxPrice });
      return { ...payment, added: payment.amount };
    });
    return unlessAborted(paying, signal);
  }
}
