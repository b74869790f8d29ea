// The calls that change something, from when they are sent until the user has seen their outcome.
//
// A form shows its own order's outcome. If the form is closed first, or the page is reloaded, the
// order may still happen. It then stays on the page, and no other is sent until it is dismissed.

/** @import { Session } from './session.js' */

/**
 * @typedef {object} Order
 * @property {string} what It in the user's words, like "Pay 5 gwei to 0x1234…abcd".
 * @property {string} method
 * @property {object} params With the idempotency key.
 * @property {number} sentAt
 * @property {'waiting' | 'accepted' | 'refused' | 'unknown'} status
 * @property {string} [reason] Why it was refused.
 * @property {boolean} hasForm The form that sent it is still open.
 */

import { Unanswered } from './session.js';
import { encode } from './socket.js';
import { storage } from './token.js';

const KEY = 'nitro orders';

/** @type {Order[]} */
const saved = JSON.parse(storage()?.getItem(KEY) ?? '[]');
let orders = saved.map((order) => ({ ...order, hasForm: false }));

/** The orders whose forms have been closed. */
export function leftBehind() {
  return orders.filter((order) => !order.hasForm);
}

/** Throws if a new order could repeat one whose outcome the user has not seen. */
export function requireAllSeen() {
  if (leftBehind().some(({ status }) => status !== 'refused')) {
    throw new Error('this was not sent: first see how the earlier order ends, and dismiss it');
  }
}

/**
 * @param {string} what
 * @param {string} method
 * @param {object} params
 */
export function add(what, method, params) {
  /** @type {Order} */
  const order = { what, method, params, sentAt: Date.now(), status: 'waiting', hasForm: true };
  orders.push(order);
  save();
  return order;
}

/**
 * Records the outcome of `answer` in the order, and passes it on.
 * @template T
 * @param {Order} order
 * @param {Promise<T>} answer
 */
export async function follow(order, answer) {
  try {
    const result = await answer;
    order.status = 'accepted';
    return result;
  } catch (error) {
    order.status = error instanceof Unanswered ? 'unknown' : 'refused';
    order.reason = /** @type {Error} */ (error).message;
    throw error;
  } finally {
    save();
  }
}

/**
 * Takes up the orders that the page was waiting for before a reload.
 * @param {Session | undefined} session None unless it has the token that they were sent with.
 */
export function resume(session) {
  for (const order of orders.filter(({ status }) => status === 'waiting')) {
    const answer = session?.deliver(order, true) ?? Promise.reject(new Unanswered());
    // `follow` has stored the error in the order, where the page shows it.
    follow(order, answer).catch(() => {});
  }
}

/** @param {Order} order */
export function dismiss(order) {
  orders = orders.filter((other) => other !== order);
  save();
}

function save() {
  if (orders.length > 0) storage()?.setItem(KEY, JSON.stringify(orders, encode));
  else storage()?.removeItem(KEY);
}
