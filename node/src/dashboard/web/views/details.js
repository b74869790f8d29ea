// The page of one ledger, and of one payment channel.

/** @import { Answer } from '../queries.js' */
/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, PaymentChannel } from '../types.js' */

import { h } from '../dom.js';
import { objective, topUps } from '../reads.js';
import { channelRow } from './channels.js';
import { disputes } from './disputes.js';
import { ledgerRow } from './ledgers.js';
import { Listing } from './listing.js';
import { movements } from './movements.js';
import { objectiveRow } from './objectives.js';
import {
  amount,
  answered,
  columns,
  copyable,
  empty,
  facts,
  idLink,
  panel,
  party,
  searchable,
  when,
} from './parts.js';

const funded = new Listing('payment channels', 10);

/**
 * @param {Session} session
 * @param {string} channelId
 */
export function ledgerPage(session, channelId) {
  /** @type {Answer<LedgerChannel>} */
  const answer = session.queries.call('nitro_getLedgerChannel', { channelId });
  const ledger = answer.value;
  if (!ledger)
    return [
      panel(
        'Ledger',
        [],
        answered(answer, () => false),
      ),
    ];
  const { asset, standingOrder: order } = ledger;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  const channels = session.state.channels
    .live()
    .filter(({ ledgerIds }) => ledgerIds.includes(ledger.channelId));
  const details = facts([
    ['Id', copyable(ledger.channelId)],
    ['Asset', h('bdi', {}, session.state.units.symbol(asset))],
    ['Proposed', when(ledger.createdAt)],
    ['Last change', when(ledger.updatedAt)],
    order && [
      'Standing order',
      [show(order.amount), ' below ', show(order.below), ', for at most ', show(order.maxFee)],
    ],
  ]);
  const list = funded.show(session, channels, {
    none: empty('It funds none now.'),
    row: (channel) => channelRow(session, channel),
    text: ({ channelId, payer, payee, status }) =>
      `${searchable(channelId, payer, payee)} ${status}`,
  });
  return [
    disputes(session, ledger.status === 'Disputed' ? [ledger] : []),
    columns(
      [
        panel('Ledger', [], h('ul.rows', {}, ledgerRow(session, ledger))),
        panel('Payment channels', [], list),
        movements(session, ledger),
      ],
      [panel('Details', [], details), history(session, ledger)],
    ),
  ];
}

/**
 * @param {Session} session
 * @param {string} channelId
 */
export function channelPage(session, channelId) {
  /** @type {Answer<PaymentChannel>} */
  const answer = session.queries.call('nitro_getPaymentChannel', { channelId });
  const channel = answer.value;
  if (!channel)
    return [
      panel(
        'Payment channel',
        [],
        answered(answer, () => false),
      ),
    ];
  const { asset, intermediaries, prepaid, credit, returned, evicted } = channel;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  const details = facts([
    ['Id', copyable(channel.channelId)],
    ['Payer', party(channel.payer)],
    intermediaries.length > 0 && ['Hubs', intermediaries.map(party)],
    ['Payee', party(channel.payee)],
    ['Funded by', channel.ledgerIds.map((id) => idLink('ledger', id))],
    !!prepaid && ['Paid for requests', show(prepaid)],
    !!credit && ['Unspent credit', show(credit)],
    !!returned && ['Credit returned', show(returned)],
    !!evicted && ['Ended by', 'a cash-out that its payer did not ask for'],
    ['Proposed', when(channel.createdAt)],
    ['Last change', when(channel.updatedAt)],
  ]);
  return [
    disputes(session, channel.status === 'Disputed' ? [channel] : []),
    columns(
      [
        panel('Payment channel', [], h('ul.rows', {}, channelRow(session, channel))),
        movements(session, channel),
      ],
      [panel('Details', [], details), history(session, channel)],
    ),
  ];
}

/**
 * Its opening, top-ups and closing, newest first.
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 */
function history(session, channel) {
  const { channelId } = channel;
  const kind = 'counterparty' in channel ? 'Direct' : 'Virtual';
  const ends = session.queries.get(`history ${channelId}`, () =>
    Promise.all(['Defund', 'Fund'].map((end) => objective(session, `${kind}${end}-${channelId}`))),
  );
  const between = kind === 'Direct' ? (topUps(session, channelId).value ?? []) : [];
  return panel(
    'History',
    [],
    answered(ends, ([closing, opening]) =>
      h(
        'ul.rows',
        {},
        [closing, ...between.toReversed(), opening].map((it) => it && objectiveRow(session, it)),
      ),
    ),
  );
}
