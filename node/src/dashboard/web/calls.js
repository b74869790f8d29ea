// The calls that a form makes.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address } from './types.js' */

import { Refusal } from './socket.js';

/** Too little in the channel, ledger or wallet, or in the token's limit. */
const SHORTFALLS = [1006, 1051];

/**
 * Calls with the form's idempotency key.
 * @param {Session} session
 * @param {Form} form
 * @param {string} method
 * @param {object} params
 * @param {Address} [asset]
 */
export function change(session, form, method, params, asset) {
  return call(session, method, { ...params, idempotencyKey: form.key }, asset);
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
