/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { LedgerChannel } from '../types.js' */

import { topUp, withdraw } from '../actions.js';
import { openLedger } from '../opening.js';
import { h } from '../dom.js';
import { topUps } from '../reads.js';
import { hasEnded } from '../records.js';
import { closeButton } from './channels.js';
import { Listing } from './listing.js';
import {
  action,
  amount,
  badge,
  bar,
  empty,
  figures,
  heading,
  idLink,
  panel,
  party,
  searchable,
  short,
  statusBadges,
  words,
} from './parts.js';

const listing = new Listing('ledgers', 6);

/**
 * @param {Session} session
 * @param {LedgerChannel[]} live
 */
export function ledgers(session, live) {
  const records = session.state.ledgers;
  const ended = records.ended();
  const none = listing.showsEnded
    ? empty('No ledger has ended.')
    : empty('No ledgers yet. Open one with a hub, and you can pay anyone whom that hub reaches.');
  const areAllEnded = !listing.showsEnded && live.length === 0 && ended.length > 0;
  return panel(
    'Ledgers',
    [
      ...listing.scope(session, records),
      action(session, 'admin', { text: 'Open ledger' }, () => openLedger(session)),
    ],
    areAllEnded && empty('No ledger is open. These have ended.'),
    listing.show(session, listing.showsEnded || areAllEnded ? ended : live, {
      none,
      among: [...live, ...ended],
      row: (ledger) => ledgerRow(session, ledger),
      text: (ledger) => {
        const { channelId, counterparty, successor, predecessor, status, enforceable } = ledger;
        const ids = searchable(channelId, counterparty, successor, predecessor);
        const caveat = status === 'Open' && !enforceable ? 'not enforceable' : '';
        return `${ids} ${isReplaced(session, ledger) ? 'replaced' : status} ${caveat}`;
      },
    }),
  );
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
export function ledgerRow(session, ledger) {
  const { channelId, counterparty, asset, status, capacityFee, predecessor, successor } = ledger;
  const depositLook = { text: 'Deposit…', label: `Deposit into ${short(channelId)}` };
  const withdrawLook = { text: 'Withdraw…', label: `Withdraw from ${short(channelId)}` };
  const canMove = status === 'Open' && !successor;
  const moves = [
    action(session, 'admin', depositLook, () => topUp(session, ledger)),
    action(session, 'admin', withdrawLook, () => withdraw(session, ledger)),
  ];
  const wasReplaced = isReplaced(session, ledger);
  return h(
    'li',
    { 'data-key': channelId },
    heading(
      [...(canMove ? moves : []), closeButton(session, ledger)],
      h('span.who', {}, 'With ', party(counterparty)),
      wasReplaced ? badge('Replaced') : statusBadges(ledger),
      idLink('ledger', channelId),
      successor &&
        (wasReplaced || !hasEnded(ledger)) &&
        h(
          'span.quiet',
          {},
          wasReplaced ? 'by ' : 'being replaced by ',
          idLink('ledger', successor),
        ),
      predecessor &&
        !successor &&
        status !== 'Failed' &&
        h('span.quiet', {}, 'replaces ', idLink('ledger', predecessor)),
      !!capacityFee &&
        status !== 'Failed' &&
        h('span.quiet', {}, 'capacity fee ', amount(session, capacityFee, asset)),
    ),
    ledgerMoney(session, ledger),
    obstacle(session, ledger),
  );
}

/**
 * A ledger has balances from its proposal to after its end. They are shown as money only while it
 * holds them, and during a withdrawal only in one of the two ledgers.
 * @param {Session} session
 * @param {LedgerChannel} ledger
 * @returns {Child[]}
 */
export function ledgerMoney(session, ledger) {
  const { status, asset, myBalance, locked, theirBalance, predecessor, successor, withdrawn } =
    ledger;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  const say = (/** @type {Child[]} */ ...text) => [h('p.quiet', {}, text)];
  if (status === 'Failed') return say('It never opened, and holds nothing of yours.');
  if (status === 'Complete' && withdrawn !== undefined) {
    return [figures([['Withdrawn to your wallet', show(withdrawn)]])];
  }
  if (status === 'Complete') {
    return [
      figures([
        ['Paid out to you', show(myBalance)],
        locked > 0n && ['Paid out through its payment channels', show(locked)],
        ['Paid out to the peer', show(theirBalance)],
      ]),
    ];
  }
  if (status === 'Proposed') {
    return predecessor
      ? say('It takes over what the withdrawal leaves in the old ledger.')
      : say('Not funded yet. It is to open with ', show(myBalance), ' on your side.');
  }
  if (successor && session.state.ledgers.get(successor)?.status === 'Open') {
    return say('Its successor now holds what the withdrawal left.');
  }
  return [
    bar([
      ['mine', myBalance],
      ['locked', locked],
      ['theirs', theirBalance],
    ]),
    figures([
      ['Mine', show(myBalance), 'mine'],
      ['In channels', show(locked), 'locked'],
      ['Theirs', show(theirBalance), 'theirs'],
    ]),
  ];
}

/**
 * What keeps an open ledger from taking a deposit or a withdrawal, or from buying capacity.
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
function obstacle(session, ledger) {
  if (ledger.status !== 'Open' || ledger.successor) return false;
  const note = (/** @type {Child[]} */ ...text) => h('p.note', {}, text);
  const running = session.state.objectives
    .live()
    .find((it) => it.kind === 'TopUp' && it.channelId === ledger.channelId);
  if (running)
    return note('A top-up is under way. Other deposits and withdrawals are refused until it ends.');
  const peer = session.state.peer(ledger.counterparty);
  if (peer && !peer.connected) {
    // The objective of a cancelled top-up ends at once, but the top-up only once the peer knows.
    const isStalled =
      peer.queued > 0 && topUps(session, ledger.channelId).value?.at(-1)?.status === 'Failed';
    return isStalled
      ? note(
          'Your last top-up was given up, and the peer is offline. Until it is back and has heard, the node may refuse deposits and withdrawals.',
        )
      : h('p.quiet', {}, 'The peer is offline. Deposits, withdrawals and new channels need it.');
  }
  const problem = ledger.standingOrder?.problem;
  return problem && note('Its standing order cannot buy: ', words(problem));
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
function isReplaced({ state }, { status, successor }) {
  return status === 'Complete' && !!successor && state.ledgers.get(successor)?.status !== 'Failed';
}
