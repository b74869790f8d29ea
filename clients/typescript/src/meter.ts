// A body that is priced by its size, and paid for as it arrives.

import type { Authorized } from './api.js';
import { least } from './budget.js';
import { withBody } from './delivery.js';
import { ErrorCode, NitroError } from './errors.js';
import type { Purchase } from './purchase.js';

const KIB = 1024;
const MOST_AHEAD = 32 * KIB * KIB;
/** Bytes read ahead. A seller cuts off a stream that is not topped up, so we read on in a pause. */
const BUFFERED = 4 * KIB * KIB;
/** With nothing more to pay, a body that has not ended this soon is waiting for a top-up. */
const END_WITHIN_MS = 2000;

function costOf(bytes: number, { perUnit, unitBytes }: Authorized): bigint {
  return (BigInt(bytes) * perUnit + BigInt(unitBytes - 1)) / BigInt(unitBytes);
}

function bytesFor(amount: bigint, { perUnit, unitBytes }: Authorized): bigint {
  return (amount * BigInt(unitBytes)) / perUnit;
}

class Meter {
  #received = 0;
  /** All that has been paid for bytes, and the part of that in each payment. */
  #paid: bigint;
  readonly #payments: [Authorized, forBytes: bigint][];
  /** Why top-ups have stopped. The body may still end within the bytes that are paid for. */
  #stop?: { error?: unknown };

  constructor(
    readonly purchase: Purchase,
    readonly first: Authorized,
    readonly length: number,
  ) {
    this.#paid = costOf(1, first);
    this.#payments = [[first, this.#paid]];
  }

  get #paidBytes(): number {
    return Number(bytesFor(this.#paid, this.first));
  }

  async read(body: ReadableStreamDefaultReader<Uint8Array>): Promise<Uint8Array | undefined> {
    await this.#topUp().catch((error: unknown) => (this.#stop = { error }));
    let timer: ReturnType<typeof setTimeout> | undefined;
    const starved = new Promise<never>((_, reject) => {
      const isSpent = this.#stop?.error && this.#received >= this.#paidBytes;
      if (isSpent) timer = setTimeout(reject, END_WITHIN_MS);
    });
    try {
      const { value } = await Promise.race([body.read(), starved]);
      this.#received += value?.length ?? 0;
      if (!value) await this.settle();
      return value;
    } catch (error) {
      await body.cancel().catch(() => {});
      await this.settle();
      throw this.#stop?.error ?? error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Tells our node that the seller has credited back the bytes that were paid for but not sent. */
  async settle(): Promise<void> {
    this.#stop ??= {};
    let unused = this.#paid - costOf(this.#received, this.first);
    for (const [payment, forBytes] of this.#payments.splice(0).reverse()) {
      if (unused <= 0n) return;
      await this.purchase.refund(payment, least(unused, forBytes));
      unused -= forBytes;
    }
  }

  /** Prepays half as much as has arrived, which bounds what a seller can take and not deliver. */
  async #topUp(): Promise<void> {
    const { purchase, first } = this;
    const floor = this.length < Infinity ? 64 * KIB : KIB;
    const ahead = Math.min(Math.max(floor, Math.floor(this.#received / 2)), MOST_AHEAD);
    const wanted = Math.min(this.#received + ahead, this.length) - this.#paidBytes;
    if (this.#stop || wanted <= 0 || this.#paidBytes - this.#received > ahead / 2) return;

    const { limits, cost, budget } = purchase;
    const affordable = bytesFor(least(limits.maxPrice - cost, budget.limit - budget.paid), first);
    // With nothing left, the node may still find credit, or else says what is missing.
    const bytes = affordable > 0n ? Number(least(BigInt(wanted), affordable)) : wanted;
    const head = (authorization: string) => purchase.head(purchase.carrying(authorization));
    const [{ status }, payment] = await purchase.pay(
      'HEAD',
      { extends: first.requestId, bytes },
      head,
    );
    if (payment && status === 204) {
      this.#payments.push([payment, payment.amount]);
      this.#paid += payment.amount;
      return;
    }
    // After a 410 the body is over, and its end is on its way.
    if (status !== 410) throw new TypeError(`a top-up was refused with status ${status}`);
    this.#stop = {};
  }
}

export async function metered(
  response: Response,
  purchase: Purchase,
  first: Authorized,
): Promise<Response> {
  const announced = response.headers.get('content-length');
  const length = announced?.match(/^\d{1,15}$/) ? Number(announced) : Infinity;
  const meter = new Meter(purchase, first, length);
  const body = response.body?.getReader();
  if (!body) return meter.settle().then(() => response);

  const cancel = (reason?: unknown) => body.cancel(reason).finally(() => meter.settle());
  const amount = first.amount - costOf(1, first) + costOf(length < Infinity ? length : 1, first);
  const limit = purchase.limits.maxPrice;
  if (amount > limit) {
    await cancel();
    const message = `the response costs ${amount}, and only ${limit} is allowed`;
    throw new NitroError(ErrorCode.PriceTooHigh, message, {
      amount: `${amount}`,
      limit: `${limit}`,
    });
  }
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    const chunk = await meter.read(body);
    if (chunk) controller.enqueue(chunk);
    else controller.close();
  };
  const stream = new ReadableStream(
    { pull, cancel },
    new ByteLengthQueuingStrategy({ highWaterMark: BUFFERED }),
  );
  return withBody(response, stream);
}
