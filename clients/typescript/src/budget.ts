import type { Authorized } from './api.js';
import { ConnectionError, isInterruption, NitroError } from './errors.js';

type Cost = Pick<Authorized, 'added' | 'fee' | 'voided'>;

export const least = (a: bigint, b: bigint) => (a < b ? a : b);

/** Whether a failed call may have paid. A node that stops may have stored the payment first. */
const mayHavePaid = (error: unknown) =>
  error instanceof ConnectionError ? error.wasSent : isInterruption(error);

/** A call that failed may have paid hubs for a channel, or found an earlier payment void. */
function paidDespite(error: unknown): bigint {
  const figure = (name: string) => {
    const amount = error instanceof NitroError ? error.data[name] : undefined;
    return typeof amount === 'string' ? BigInt(amount) : 0n;
  };
  return figure('feePaid') - figure('voided');
}

/** Whether the node has refused a call at no cost. */
export const hasPaidNothing = (error: unknown) =>
  error instanceof NitroError && !mayHavePaid(error) && paidDespite(error) === 0n;

/** The total that all requests may pay. Each reserves its share first, so concurrent ones cannot overspend. */
export class Budget {
  paid = 0n;
  #reserved = 0n;
  readonly #inFlight = new Set<Promise<unknown>>();

  constructor(readonly limit: bigint) {}

  /** Lets `authorize` pay up to `wanted`, or what is left. */
  async spend<T extends Cost>(wanted: bigint, authorize: (maxPay: bigint) => Promise<T>) {
    const free = () => this.limit - this.paid - this.#reserved;
    // Most calls pay far less than they reserve, so waiting for them may make room.
    while (free() < wanted && this.#inFlight.size > 0) await Promise.race(this.#inFlight);
    const maxPay = least(wanted, free());
    this.#reserved += maxPay;
    const answer = authorize(maxPay);
    // Without an answer, all of it may have been paid.
    const paid = answer.then(
      ({ added, fee = 0n, voided = 0n }) => added + fee - voided,
      (error) => (mayHavePaid(error) ? maxPay : paidDespite(error)),
    );
    const settled = paid.then((amount) => {
      this.paid += amount;
      this.#reserved -= maxPay;
      this.#inFlight.delete(settled);
    });
    this.#inFlight.add(settled);
    await settled;
    return answer;
  }
}
