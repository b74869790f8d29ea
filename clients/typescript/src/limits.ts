// What a buyer is willing to pay.

import type { Address, AmountIn } from './api.js';
import { Budget } from './budget.js';
import type { Limits } from './purchase.js';

export interface LimitOptions {
  /** The most to pay for one request, in the asset's smallest unit. */
  maxPrice: AmountIn;
  /** The most to pay for all requests together. */
  budget: AmountIn;
  /** What one request may pay hubs for a new channel, besides `maxPrice` and above their usual 1%. */
  feeBudget?: AmountIn;
  /** The only asset to pay in. The native one by default. */
  asset?: Address;
  /** Pay nobody else. */
  payee?: Address;
  /** The size of a new channel. It is locked until the channel is closed, not paid. */
  deposit?: AmountIn;
}

export function readLimits(options: LimitOptions): { limits: Limits; budget: Budget } {
  const { asset, payee, deposit } = options;
  const feeBudget = exact('feeBudget', options.feeBudget ?? 0);
  const maxPrice = exact('maxPrice', options.maxPrice);
  const budget = new Budget(exact('budget', options.budget));
  return { limits: { asset, payee, deposit, maxPrice, feeBudget }, budget };
}

function exact(name: string, amount: AmountIn): bigint {
  const isExact = typeof amount !== 'number' || Number.isSafeInteger(amount);
  if (isExact && /^\s*(\d+|0x[\da-f]+)\s*$/i.test(String(amount))) return BigInt(amount);
  throw new RangeError(`${name} is ${amount}, not a whole amount of the asset's smallest unit`);
}
