// The questions that several views ask.

/** @import { Answer } from './queries.js' */
/** @import { Session } from './session.js' */
/** @import { Balance, ChannelId, Objective, Totals } from './types.js' */

import { bounds, chosen } from './period.js';
import { Refusal } from './socket.js';

const UNKNOWN_OBJECTIVE = 1002;
/** How many paths and customers a seller's rankings name. */
const TOP = 10;

/**
 * The node's totals for the chosen period, and for each of its parts.
 * @param {Session} session
 * @returns {Answer<Totals>}
 */
export function totals(session) {
  const { period } = chosen;
  return session.queries.get(`totals ${period.name}`, () =>
    session.read('nitro_getTotals', { ...bounds(period), bucket: period.partSeconds, top: TOP }),
  );
}

/**
 * Each reading costs the node requests to its chain provider, so it is rationed.
 * @param {Session} session
 * @param {boolean} isAwaited The user may be waiting for money to arrive on chain.
 * @returns {Answer<Balance>}
 */
export function balance({ queries }, isAwaited = false) {
  return queries.call(
    'nitro_getBalance',
    {},
    { idleMs: isAwaited ? 5000 : 60_000, busyMs: 10_000 },
  );
}

/**
 * A ledger's latest top-ups by this node, oldest first. The node keeps 8 and lists none by ledger,
 * so this reads outward from the last one that an event has told of, or else from the first.
 * @param {Session} session
 * @param {ChannelId} channelId
 */
export function topUps(session, channelId) {
  return session.queries.get(`top-ups ${channelId}`, async () => {
    const { objectives } = session.state;
    const serials = [...objectives.live(), ...objectives.ended()]
      .filter((it) => it.kind === 'TopUp' && it.channelId === channelId)
      .map((it) => Number(it.objectiveId.split('-').at(-1)));
    const start = Math.max(1, ...serials);
    /** @type {(serial: number, step: number) => Promise<Objective[]>} */
    const walk = async (serial, step) => {
      const found = serial > 0 && (await objective(session, `TopUp-${channelId}-${serial}`));
      return found ? [found, ...(await walk(serial + step, step))] : [];
    };
    return [...(await walk(start - 1, -1)).reverse(), ...(await walk(start, 1))];
  });
}

/**
 * @param {Session} session
 * @param {string} objectiveId
 * @returns {Promise<Objective | undefined>}
 */
export async function objective(session, objectiveId) {
  try {
    return await session.read('nitro_getObjective', { objectiveId });
  } catch (error) {
    if (error instanceof Refusal && error.code === UNKNOWN_OBJECTIVE) return undefined;
    throw error;
  }
}
