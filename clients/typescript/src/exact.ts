// Pays with x402's `exact`: one signed transfer from the wallet, which cannot be taken back.

import { unlessAborted } from './abort.js';
import type { Address } from './api.js';
import { ErrorCode, hasCode, NitroError, UnconfirmedPayment } from './errors.js';
import type { Purchase } from './purchase.js';

export const SIGNATURE = 'payment-signature';
/** The pause before each time that a payment is sent again. */
const RESEND_PAUSES_MS = [200, 1000, 3000];
const NO_CHANNEL = [
  ErrorCode.InsufficientFunds,
  ErrorCode.NoLedger,
  ErrorCode.PeerUnreachable,
  ErrorCode.UnacceptableTerms,
  ErrorCode.NoRoute,
];

/** A 402's x402 offers, if the buyer could take one: `exact` moves only tokens. */
export function requiredOf(response: Response, asset?: Address): string | undefined {
  const isToken = asset != null && !/^0x0+$/.test(asset);
  return (
    (isToken && response.status === 402 && response.headers.get('payment-required')) || undefined
  );
}

/** Whether `nitro_authorize` has found that no channel can pay, and has spent nothing on that. */
export function isWithoutChannel(error: unknown): boolean {
  if (!(error instanceof NitroError) || Number(error.data.feePaid ?? 0) > 0) return false;
  return NO_CHANNEL.some((code) => error.code === code);
}

/**
 * Signs one transfer, and sends it until there is an answer. Whatever that is, it signs no other.
 * `channelError` is why no channel could pay, which says more than that `exact` cannot either.
 */
export async function payExact(
  purchase: Purchase,
  asked: { method: string; required: string },
  send: (payment: string) => Promise<Response>,
  channelError?: unknown,
): Promise<Response> {
  const { signal } = purchase.request;
  const { payment, requestId, amount } = await purchase.authorizeExact(asked).catch((error) => {
    const isUnusable =
      hasCode(error, ErrorCode.UnacceptableTerms) || hasCode(error, ErrorCode.Forbidden);
    throw (isUnusable && channelError) || error;
  });

  let lost: { cause: unknown } | undefined;
  for (const pauseMs of [...RESEND_PAUSES_MS, undefined]) {
    const response = await send(payment).catch((cause: unknown) => {
      signal?.throwIfAborted();
      lost = { cause };
    });
    if (response) {
      const isUsedUp = lost && [402, 409].includes(response.status);
      // A proxy answers so whether or not the seller has taken the payment.
      const isUnclear = [502, 503, 504].includes(response.status);
      if (!isUsedUp && !isUnclear) return response;
      await response.body?.cancel().catch(() => {});
      if (isUsedUp) break;
      lost = { cause: new Error(`the server answered ${response.status}`) };
    }
    if (pauseMs) await pause(pauseMs, signal);
  }
  throw new UnconfirmedPayment(requestId, amount, lost);
}

function pause(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  const elapsed = new Promise<void>((resolve) => (timer = setTimeout(resolve, ms)));
  return unlessAborted(elapsed, signal).finally(() => clearTimeout(timer));
}
