// What the journal has of one ledger or payment channel.

/** @import { Found, Search } from '../journal.js' */
/** @import { Session } from '../session.js' */
/** @import { Entry, LedgerChannel, PaymentChannel } from '../types.js' */

import { h } from '../dom.js';
import { newestEntries } from '../journal.js';
import { hasEnded } from '../records.js';
import { amount, answered, copyable, empty, heading, panel, when } from './parts.js';

const MINUTE_MS = 60_000;
/** @type {Partial<Record<Entry['kind'], string>>} */
const TITLES = {
  Deposit: 'Deposited',
  Payout: 'Paid out',
  CapacityFeePaid: 'Paid a capacity fee of',
  CapacityFeeEarned: 'Earned a capacity fee of',
  Sent: 'Sent',
  Received: 'Received',
  ChannelFeePaid: 'Paid a channel fee of',
  ChannelFeeEarned: 'Earned a channel fee of',
};

/**
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 */
export function movements(session, channel) {
  const { channelId, createdAt, updatedAt } = channel;
  const isLedger = 'counterparty' in channel;
  // The node rounds a time up to a whole minute, and leaves that minute out of what ends there.
  const shifted = (/** @type {string} */ at, /** @type {number} */ ms) =>
    new Date(Date.parse(at) + ms).toISOString();
  /** @type {Search} */
  const search = {
    sums: isLedger
      ? ['deposits', 'payouts', 'capacityFeesPaid', 'capacityFeesEarned']
      : ['sent', 'received', 'channelFeesPaid', 'channelFeesEarned'],
    matches: (entry) => entry.channelId === channelId && entry.kind in TITLES,
    since: shifted(createdAt, 1 - MINUTE_MS),
    until: isLedger && !hasEnded(channel) ? undefined : shifted(updatedAt, 1),
  };
  // Listing the current minute makes the node start new entries, so a busy channel is read seldom.
  const answer = session.queries.get(
    `movements ${channelId}`,
    (/** @type {Found | undefined} */ earlier) => newestEntries(session, search, earlier),
    { idleMs: 30_000, busyMs: 30_000 },
  );
  return panel(
    'Movements',
    [],
    answered(answer, ({ entries, isWhole }) => [
      entries.length > 0 && h('ul.rows', {}, entries.map(row.bind(undefined, session))),
      isWhole
        ? entries.length === 0 && empty('None of your money has moved in it.')
        : h('p.pager.quiet', {}, 'For older ones, run nitro books.'),
    ]),
  );
}

/**
 * @param {Session} session
 * @param {Entry} entry
 */
function row(session, { entryId, kind, amount: sum, asset, createdAt, transaction }) {
  return h(
    'li',
    { 'data-key': entryId },
    heading(
      [h('span.quiet', {}, when(createdAt))],
      h('span.who', {}, `${TITLES[kind]} `, amount(session, sum, asset)),
      transaction && h('span.quiet', {}, 'Transaction ', copyable(transaction)),
    ),
  );
}
