/** The codes that programs most often act on. The node's documentation has them all. */
export const ErrorCode = {
  Unauthorized: -32001,
  InvalidParams: -32602,
  UnknownChannel: 1001,
  WrongStatus: 1005,
  InsufficientFunds: 1006,
  IdempotencyConflict: 1010,
  NotConfirmed: 1011,
  EventsExpired: 1013,
  SubscriberLagged: 1014,
  Busy: 1015,
  ShuttingDown: 1016,
  KeyForgotten: 1018,
  InsufficientCredit: 1020,
  PriceTooHigh: 1022,
  UnacceptableTerms: 1023,
  NoRoute: 1030,
  Forbidden: 1050,
  SpendingLimit: 1051,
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

export function hasCode(error: unknown, code: number): boolean {
  return error instanceof NitroError && error.code === code;
}

/** Whether the same request could succeed on the next connection. */
export function isInterruption(error: unknown): boolean {
  return error instanceof ConnectionError || hasCode(error, ErrorCode.ShuttingDown);
}
