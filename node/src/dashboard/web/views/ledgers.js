/** @import { Session } from '../session.js' */
/** @import { LedgerChannel } from '../types.js' */

import { topUp, withdraw } from '../actions.js';
import { openLedger } from '../opening.js';
import { h } from '../dom.js';
import { closeButton } from './channels.js';
import { Listing } from './listing.js';
import {
  action,
  amount,
  badge,
  bar,
  copyable,
  empty,
  figures,
  heading,
  panel,
  party,
  short,
  statusBadges,
} from './parts.js';

const listing = new Listing('ledgers', 6);

/**
 * @param {Session} session
 * @param {LedgerChannel[]} live
 */
export function ledgers(session, live) {
  const records = session.state.ledgers;
  const none = listing.showsEnded
    ? empty('No ledger has ended.')
    : empty('No ledgers yet. Open one with a hub, and you can pay anyone whom that hub reaches.');
  return panel(
    'Ledgers',
    [
      ...listing.scope(session, records),
      action(session, 'admin', { text: 'Open ledger' }, () => openLedger(session)),
    ],
    listing.show(session, listing.showsEnded ? records.ended() : live, {
      none,
      row: (ledger) => row(session, ledger),
      text: ({ channelId, counterparty, status }) => `${channelId} ${counterparty} ${status}`,
    }),
  );
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
function row(session, ledger) {
  const { channelId, counterparty, asset, myBalance, locked, theirBalance } = ledger;
  const { status, capacityFee, predecessor, successor } = ledger;
  const isReplaced = successor && status === 'Complete';
  const depositLook = { text: 'Deposit…', label: `Deposit into ${short(channelId)}` };
  const withdrawLook = { text: 'Withdraw…', label: `Withdraw from ${short(channelId)}` };
  const canMove = status === 'Open' && !successor;
  const moves = [
    action(session, 'admin', depositLook, () => topUp(session, ledger)),
    action(session, 'admin', withdrawLook, () => withdraw(session, ledger)),
  ];
  return h(
    'li',
    { 'data-key': channelId },
    heading(
      [...(canMove ? moves : []), closeButton(session, ledger)],
      h('span.who', {}, 'With ', party(counterparty)),
      isReplaced ? badge('Replaced') : statusBadges(ledger),
      h('span.quiet', {}, copyable(channelId)),
      successor &&
        h('span.quiet', {}, isReplaced ? 'by ' : 'being replaced by ', copyable(successor)),
      predecessor && !successor && h('span.quiet', {}, 'replaces ', copyable(predecessor)),
      !!capacityFee && h('span.quiet', {}, 'capacity fee ', amount(session, capacityFee, asset)),
    ),
    bar([
      ['mine', myBalance],
      ['locked', locked],
      ['theirs', theirBalance],
    ]),
    figures([
      ['Mine', amount(session, myBalance, asset), 'mine'],
      ['Locked', amount(session, locked, asset), 'locked'],
      ['Theirs', amount(session, theirBalance, asset), 'theirs'],
    ]),
  );
}
