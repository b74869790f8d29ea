/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, PaymentChannel } from '../types.js' */

import { close, pay } from '../actions.js';
import { h } from '../dom.js';
import { mayOpen, mayPay } from '../limits.js';
import { openChannel } from '../opening.js';
import { hasEnded } from '../records.js';
import { Listing } from './listing.js';
import {
  action,
  amount,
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
} from './parts.js';

const listing = new Listing('payment channels', 10);

/**
 * @param {Session} session
 * @param {PaymentChannel[]} live
 */
export function channels(session, live) {
  const records = session.state.channels;
  const none = listing.showsEnded
    ? empty('No payment channel has ended.')
    : empty(
        'No payment channels. Open one to a payee, and then pay as often as you like, without gas.',
      );
  const ended = records.ended();
  const open = { text: 'Open channel', style: 'small.primary' };
  return panel(
    'Payment channels',
    [
      ...listing.scope(session, records),
      mayOpen(session.state) && action(session, 'pay', open, () => openChannel(session)),
    ],
    listing.show(session, listing.showsEnded ? ended : live, {
      among: [...live, ...ended],
      none,
      row: (channel) => channelRow(session, channel),
      text: ({ channelId, payer, payee, status, enforceable }) =>
        `${searchable(channelId, payer, payee)} ${status} ${status === 'Open' && !enforceable ? 'not enforceable' : ''}`,
    }),
  );
}

/**
 * A close that hangs can still be forced.
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 */
export function closeButton(session, channel) {
  const force = channel.status === 'Closing';
  const verb = force ? 'Force' : 'Close';
  const look = { text: `${verb}…`, label: `${verb} ${short(channel.channelId)}` };
  const { me } = session.state;
  const isOwn = !force && 'payer' in channel && [channel.payer, channel.payee].includes(me);
  const scope = isOwn ? (channel.payer === me ? 'pay' : 'receive') : 'admin';
  return (
    (force || channel.status === 'Open') &&
    action(session, scope, look, () => close(session, channel, force))
  );
}

/**
 * @param {Session} session
 * @param {PaymentChannel} channel
 */
export function channelRow(session, channel) {
  const { channelId, payer, payee, intermediaries, asset, status, returned = 0n } = channel;
  // Credit that went back at the close was never spent.
  const [paid, remaining] = [channel.paid - returned, channel.remaining + returned];
  const [isPayer, isPayee] = [payer === session.state.me, payee === session.state.me];
  const hubs = intermediaries.length;
  const payLook = { text: 'Pay', label: `Pay over ${short(channelId)}`, style: 'small.primary' };
  const canPay = isPayer && status === 'Open' && mayPay(session.state, channel);
  const peer = isPayer && status === 'Open' ? session.state.peer(payee) : undefined;
  const kind = isPayer ? 'sent' : 'received';
  return h(
    'li',
    { 'data-key': channelId },
    heading(
      [
        canPay && action(session, 'pay', payLook, () => pay(session, channel)),
        closeButton(session, channel),
      ],
      h(
        'span.who',
        {},
        !isPayer && ['From ', party(payer)],
        !isPayee && [isPayer ? 'To ' : ' to ', party(payee)],
      ),
      statusBadges(channel),
      idLink('channel', channelId),
      h(
        'span.quiet',
        { title: intermediaries.join('\n') },
        hubs ? `via ${hubs} hub${hubs > 1 ? 's' : ''}` : 'direct',
      ),
      !!channel.fee &&
        h('span.quiet', {}, isPayer ? 'fee ' : 'your fee ', amount(session, channel.fee, asset)),
    ),
    peer &&
      !peer.connected &&
      peer.queued > 0 &&
      paid > 0n &&
      h(
        'p.note',
        {},
        'Waiting for the payee, which is offline. It may not have the latest payments yet.',
      ),
    status === 'Failed' && paid === 0n
      ? h('p.quiet', {}, 'It never opened, and nothing was paid.')
      : isPayer || isPayee || hasEnded(channel)
        ? [
            bar([
              [kind, paid],
              ['rest', remaining],
            ]),
            figures([
              [isPayee ? 'Received' : 'Paid', amount(session, paid, asset), kind],
              [
                hasEnded(channel) ? 'Unspent' : 'Remaining',
                amount(session, remaining, asset),
                'rest',
              ],
            ]),
          ]
        : figures([
            [
              'Guaranteed as its hub, which sees no payments',
              amount(session, paid + remaining, asset),
              'locked',
            ],
          ]),
  );
}
