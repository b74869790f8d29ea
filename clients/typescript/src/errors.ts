/** The codes that programs most often act on. The node's documentation has them all. */
export const ErrorCode = {
  Unauthorized: -32001,
  InvalidParams: -32602,
  UnknownChannel: 1001,
  WrongStatus: 1005,
  InsufficientFunds: 1006,
  NoLedger: 1007,
  IdempotencyConflict: 1010,
  NotConfirmed: 1011,
  EventsExpired: 1013,
  SubscriberLagged: 1014,
  Busy: 1015,
  ShuttingDown: 1016,
  PeerUnreachable: 1017,
  KeyForgotten: 1018,
  InsufficientCredit: 1020,
  PriceTooHigh: 1022,
  UnacceptableTerms: 1023,
  NoRoute: 1030,
  Forbidden: 1050,
  SpendingLimit: 1051,
  NotAllowed: 1053,
  NeedsApproval: 1054,
  UnknownApproval: 1055,
} as const;

/** A refusal, with a stable code and the figures in `data`. */
export class NitroError extends Error {
  override name = 'NitroError';

  constructor(
    readonly code: number,
    message: string,
    readonly data: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** There was no answer, so a call that was sent may or may not have taken effect. */
export class ConnectionError extends Error {
  override name = 'ConnectionError';

  /** Repeat the call with `idempotencyKey`, if it has one, and it takes effect once. */
  constructor(
    message: string,
    readonly idempotencyKey?: string,
    readonly wasSent = true,
  ) {
    super(message);
  }
}

/** The answer to a request with an x402 `exact` payment was lost. Asking again would pay again. */
export class UnconfirmedPayment extends Error {
  override name = 'UnconfirmedPayment';

  constructor(
    readonly requestId: string,
    readonly amount: bigint,
    options?: ErrorOptions,
  ) {
    super(`the answer was lost: ${amount} may have been paid, and was not paid again`, options);
  }
}

export function hasCode(error: unknown, code: number): boolean {
  return error instanceof NitroError && error.code === code;
}

/** Whether the same request could succeed on the next connection. */
export function isInterruption(error: unknown): boolean {
  return error instanceof ConnectionError || hasCode(error, ErrorCode.ShuttingDown);
}
