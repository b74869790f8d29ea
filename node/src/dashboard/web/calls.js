// The calls that a form makes.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address, Objective, Started } from './types.js' */

import * as orders from './orders.js';
import { Refusal } from './socket.js';

/** The error codes for too little in the channel, ledger or wallet, or in the token's limit. */
const SHORTFALLS = [1006, 1051];
/** Long enough for a peer's refusal to be shown in the form that caused it. */
const WAIT_MS = 2000;

/**
 * @typedef {object} Change
 * @property {string} what It in the user's words, for when its form is gone.
 * @property {string} method
 * @property {object} params
 * @property {Address} [asset]
 */

/**
 * Sends the form's order, with its idempotency key.
 * @param {Session} session
 * @param {Form} form
 * @param {Change} change
 */
export function change(session, form, { what, method, params, asset }) {
  // The user may have closed the form while it waited for a price or a peer.
  if (!form.isOpen) throw new Error('you went back, so nothing was sent');
  orders.requireAllSeen();
  session.requireLive();
  const order = orders.add(what, method, { ...params, idempotencyKey: form.key });
  form.order = order;
  return orders.follow(order, call(session, method, order.params, asset));
}

/**
 * Starts an objective, and says whether it has completed already.
 * @param {Session} session
 * @param {Form} form
 * @param {Change} opening
 */
export async function start(session, form, opening) {
  const { objectiveId } = /** @type {Started} */ (await change(session, form, opening));
  /** @type {Promise<Objective>} */
  const waiting = session.call('nitro_waitObjective', { objectiveId, timeoutMs: WAIT_MS });
  const objective = await waiting.catch(() => undefined);
  if (objective?.status !== 'Failed') return objective?.status === 'Completed';
  form.renewKey();
  throw new Error(`it failed: ${objective.reason}`);
}

/**
 * A refusal for lack of funds gets its figures in the asset's unit.
 * @param {Session} session
 * @param {string} method
 * @param {object} params
 * @param {Address} [asset]
 */
export async function call(session, method, params, asset) {
  try {
    return await session.call(method, params);
  } catch (error) {
    if (asset && error instanceof Refusal && SHORTFALLS.includes(error.code)) {
      const figures = Object.values(error.data).map(String);
      error.message = error.message.replace(/\b\d+\b/g, (word) =>
        figures.includes(word) ? session.state.units.show(BigInt(word), asset) : word,
      );
    }
    throw error;
  }
}
