// What the wallet has sent: the journal's transfers, and those of this tab that it does not have yet.

/** @import { Found, Search } from '../journal.js' */
/** @import { Session } from '../session.js' */
/** @import { Entry, Transfer } from '../types.js' */
/** @typedef {{ unbooked: Transfer[], booked: Found }} Transfers */

import { h } from '../dom.js';
import { transferIds } from '../funds.js';
import { newestEntries } from '../journal.js';
import { Refusal } from '../socket.js';
import {
  amount,
  answered,
  badge,
  copyable,
  empty,
  heading,
  panel,
  party,
  when,
  words,
} from './parts.js';

const UNKNOWN_TRANSFER = 1060;
/** @type {Search} */
const SEARCH = { sums: ['transfers'], matches: ({ kind }) => kind === 'Transfer' };

/** @param {Transfer} transfer */
const isGivenUp = ({ status }) => status === 'Failed' || status === 'Unknown';
/** @param {Transfer} transfer */
const isUnderWay = (transfer) => transfer.status !== 'Confirmed' && !isGivenUp(transfer);

/** @param {Session} session */
export function transfers(session) {
  const last = /** @type {Transfers | undefined} */ (session.queries.last('transfers'));
  // No event tells of a transfer's progress.
  const pace = last?.unbooked.some(isUnderWay) ? { idleMs: 1000 } : {};
  const answer = session.queries.get('transfers', read.bind(undefined, session), pace);
  return panel(
    'Transfers',
    [],
    answered(answer, ({ unbooked, booked: { entries, isWhole } }) => [
      unbooked.length + entries.length > 0
        ? h(
            'ul.rows',
            {},
            unbooked.map((it) => unbookedRow(session, it)),
            entries.map((entry) => bookedRow(session, entry)),
          )
        : isWhole && empty('Nothing has been sent from the wallet.'),
      !isWhole && h('p.pager.quiet', {}, 'For older ones, run nitro books.'),
    ]),
  );
}

/**
 * @param {Session} session
 * @param {Transfers | undefined} earlier
 * @returns {Promise<Transfers>}
 */
async function read(session, earlier) {
  const own = (await Promise.all(transferIds.map((id) => ownTransfer(session, id)))).flat();
  const booked = await newestEntries(session, SEARCH, earlier?.booked);
  const hashes = new Set(booked.entries.map(({ transaction }) => transaction));
  const unbooked = own.filter(({ hash }) => !(hash && hashes.has(hash)));
  return { unbooked, booked };
}

/**
 * @param {Session} session
 * @param {string} transferId
 * @returns {Promise<Transfer[]>} None if the node refused it, or has since forgotten it.
 */
async function ownTransfer(session, transferId) {
  try {
    return [await session.read('nitro_getTransfer', { transferId })];
  } catch (error) {
    if (error instanceof Refusal && error.code === UNKNOWN_TRANSFER) return [];
    throw error;
  }
}

/**
 * @param {Session} session
 * @param {Transfer} transfer
 */
function unbookedRow(session, transfer) {
  const { transferId, status, to, asset, amount: sum, hash, reason } = transfer;
  const tone = isGivenUp(transfer) ? 'bad' : isUnderWay(transfer) ? 'busy' : 'good';
  return h(
    'li',
    { 'data-key': transferId },
    heading(
      [badge(status, tone)],
      h('span.who', {}, amount(session, sum, asset), ' to ', party(to)),
    ),
    hash && h('p.quiet', {}, 'Transaction ', copyable(hash)),
    reason && h('p.quiet', {}, words(reason)),
  );
}

/**
 * @param {Session} session
 * @param {Entry} entry
 */
function bookedRow(session, { entryId, counterparty, asset, amount: sum, transaction, createdAt }) {
  return h(
    'li',
    { 'data-key': entryId },
    heading(
      [badge('Confirmed', 'good')],
      h('span.who', {}, amount(session, sum, asset), counterparty && [' to ', party(counterparty)]),
    ),
    h(
      'div.line.quiet',
      {},
      transaction && h('span', {}, 'Transaction ', copyable(transaction)),
      when(createdAt),
    ),
  );
}
