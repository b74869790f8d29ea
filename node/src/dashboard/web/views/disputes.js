/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, PaymentChannel } from '../types.js' */

import { h } from '../dom.js';
import { Listing } from './listing.js';
import { amount, duration, figures, idLink, panel, party, words } from './parts.js';

const listing = new Listing('disputes', 5);

/**
 * The nearest deadline comes first. Without a dispute there is no panel.
 * @param {Session} session
 * @param {(LedgerChannel | PaymentChannel)[]} disputed
 */
export function disputes(session, disputed) {
  /** @param {LedgerChannel | PaymentChannel} channel */
  const due = ({ dispute }) =>
    dispute?.deadline ? Date.parse(dispute.deadline) : Number.MAX_VALUE;
  return (
    disputed.length > 0 &&
    panel(
      'Disputes',
      [h('span.quiet', {}, 'The node settles these by itself. Keep it online, with gas.')],
      listing.show(
        session,
        disputed.toSorted((a, b) => due(a) - due(b)),
        { none: false, row: (channel) => row(session, channel) },
      ),
    )
  );
}

/**
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 */
function row(session, channel) {
  const { channelId, dispute, asset } = channel;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  return h(
    'li',
    { 'data-key': channelId },
    h(
      'div.line',
      {},
      'counterparty' in channel
        ? h('span.who', {}, 'Ledger with ', party(channel.counterparty))
        : h('span.who', {}, 'Channel from ', party(channel.payer), ' to ', party(channel.payee)),
      idLink('counterparty' in channel ? 'ledger' : 'channel', channelId),
      h(
        'div.tools',
        {},
        dispute?.deadline ? deadline(dispute.deadline) : 'No challenge is on chain yet',
      ),
    ),
    figures(
      'counterparty' in channel
        ? [
            ['Mine', show(channel.myBalance)],
            ['In channels', show(channel.locked)],
            ['Theirs', show(channel.theirBalance)],
          ]
        : [
            ['Paid', show(channel.paid)],
            ['Remaining', show(channel.remaining)],
          ],
    ),
    dispute && h('p.quiet', {}, 'Now ', words(dispute.nextStep)),
  );
}

/** @param {string} timestamp */
function deadline(timestamp) {
  const date = new Date(timestamp);
  const left = date.getTime() - Date.now();
  return h(
    'time',
    { datetime: timestamp },
    h('strong', {}, left > 0 ? `Challenge ends in ${duration(left)}` : 'Challenge has ended'),
    h('span.quiet', {}, ` · ${date.toLocaleString()}`),
  );
}
