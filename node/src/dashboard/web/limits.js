// What a token's limits leave it. The node enforces them; this only keeps the page from offering more.

/** @import { State } from './state.js' */
/** @import { Address, Allowance, PaymentChannel } from './types.js' */

/** @param {Allowance} limit */
export function left({ amount, spent, locked = 0n }) {
  return amount > spent + locked ? amount - spent - locked : 0n;
}

/**
 * @param {State} state
 * @param {Address} [payee]
 */
export function mayOpen({ token }, payee) {
  const isAllowed = !payee || (token?.payees?.includes(payee) ?? true);
  return isAllowed && (token?.limits?.some((limit) => left(limit) > 0n) ?? true);
}

/**
 * @param {State} state
 * @param {PaymentChannel} channel
 */
export function mayPay({ token }, { payee, asset }) {
  if (!token?.limits) return true;
  const limit = token.limits.find((limit) => limit.asset === asset);
  const hasFunds = !!limit && left(limit) + (limit.locked ?? 0n) > 0n;
  // A token with a list of hosts makes no plain payments.
  return hasFunds && !token.hosts && (token.payees?.includes(payee) ?? true);
}

/**
 * The limit in an asset as a sentence, or nothing for a token without one.
 * @param {State} state
 * @param {Address} asset
 */
export function describeLimit({ token, units }, asset) {
  const limit = token?.limits?.find((limit) => limit.asset === asset);
  if (!limit) return '';
  const { locked, maxPayment, askAbove } = limit;
  const show = (/** @type {bigint} */ sum) => units.show(sum, asset);
  return [
    `This token has ${show(left(limit))} left`,
    locked ? `, and ${show(locked)} in the channels that it opened.` : '.',
    maxPayment === undefined ? '' : ` It may pay ${show(maxPayment)} at once.`,
    askAbove === undefined ? '' : ` More than ${show(askAbove)} needs approval.`,
  ].join('');
}
