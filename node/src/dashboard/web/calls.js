// The calls that a form makes.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Objective, Started } from './types.js' */

import * as orders from './orders.js';

/** Long enough for a peer's refusal to be shown in the form that caused it. */
const WAIT_MS = 2000;

/**
 * @typedef {object} Change
 * @property {string} what It in the user's words, for when its form is gone.
 * @property {string} method
 * @property {object} params
 * @property {boolean} [isRepeatable] It is safe to repeat as it is, and takes no idempotency key.
 */

/**
 * Sends the form's order, with its idempotency key.
 * @param {Session} session
 * @param {Form} form
 * @param {Change} change
 */
export function change(session, form, { what, method, params, isRepeatable }) {
  // The user may have closed the form while it waited for a price or a peer.
  if (!form.isOpen) throw new Error('you went back, so nothing was sent');
  orders.requireAllSeen();
  session.requireLive();
  const idempotencyKey = isRepeatable ? undefined : form.key;
  const order = orders.add(what, method, { ...params, idempotencyKey });
  form.order = order;
  return orders.follow(order, session.call(method, order.params)).finally(() => session.refresh());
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
