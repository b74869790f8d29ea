// The payments for one URL.

import { unlessAborted } from './abort.js';
import type { Authorized, AuthorizeParams, Methods } from './api.js';
import type { Budget } from './budget.js';

export type Limits = Pick<AuthorizeParams, 'asset' | 'payee' | 'deposit'> & { maxPrice: bigint };
type Details = Pick<AuthorizeParams, 'digest' | 'bytes' | 'extends'>;

/** A seller's count of our credit is put right by one refusal, and a stale challenge by another. */
const MAX_REFUSALS = 3;

export function challengeOf(response: Response): string | undefined {
  const challenge = response.headers.get('www-authenticate');
  return response.status === 402 && challenge?.match(/\bnitro\b/) ? challenge : undefined;
}

export class Purchase {
  /** What the seller may charge so far. */
  cost = 0n;
  #added = 0n;

  constructor(
    readonly node: Methods,
    readonly budget: Budget,
    readonly limits: Limits,
    public url: string,
    readonly signal: AbortSignal,
    public challenge: string,
  ) {}

  /** Pays and sends until the seller accepts. Gives no payment with the response if it never does. */
  async pay(
    method: string,
    details: Details,
    send: (authorization: string) => Promise<Response>,
  ): Promise<[Response, Authorized?]> {
    let replaces: string | undefined;
    for (let refusals = 1; ; refusals++) {
      const payment = await this.#authorize({ method, ...details, replaces });
      const response = await send(payment.authorization);
      // After a redirect, the answer is to another request than the one paid for.
      const challenge = response.redirected ? undefined : challengeOf(response);
      const isFree = !response.redirected && response.headers.get('nitro-charged') === '0';
      if (challenge && refusals < MAX_REFUSALS) {
        await response.body?.cancel();
        [this.challenge, replaces] = [challenge, payment.authorization];
      } else if (challenge || isFree) {
        await this.refund(payment);
        return [response];
      } else {
        this.cost += payment.amount;
        return [response, payment];
      }
    }
  }

  /** Has our node count on that credit again. If this fails, the credit only goes unused. */
  async refund({ channelId, requestId }: Authorized, amount?: bigint): Promise<void> {
    await this.node.refund({ channelId, requestId, amount }).catch(() => {});
  }

  async #authorize(request: Details & Pick<AuthorizeParams, 'method' | 'replaces'>) {
    const { challenge, url, limits, signal } = this;
    const params = { ...limits, ...request, challenge, url, maxPrice: limits.maxPrice - this.cost };
    // An abort does not stop the node, so the budget still waits for what it paid.
    const paying = this.budget.spend(limits.maxPrice - this.#added, async (maxPay) => {
      signal.throwIfAborted();
      const payment = await this.node.authorize({ ...params, maxPay });
      if (signal.aborted) await this.refund(payment);
      return payment;
    });
    const payment = await unlessAborted(paying, signal);
    this.#added += payment.added + (payment.fee ?? 0n);
    return payment;
  }
}
