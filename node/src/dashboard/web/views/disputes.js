/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, PaymentChannel } from '../types.js' */

import { h } from '../dom.js';
import { Listing } from './listing.js';
import { copyable, duration, panel, party, words } from './parts.js';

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
        { none: false, row },
      ),
    )
  );
}

/** @param {LedgerChannel | PaymentChannel} channel */
function row(channel) {
  const { channelId, dispute } = channel;
  return h(
    'li',
    { 'data-key': channelId },
    h(
      'div.line',
      {},
      'counterparty' in channel
        ? h('span.who', {}, 'Ledger with ', party(channel.counterparty))
        : h('span.who', {}, 'Channel from ', party(channel.payer), ' to ', party(channel.payee)),
      h('span.quiet', {}, copyable(channelId)),
      h(
        'div.tools',
        {},
        dispute?.deadline ? deadline(dispute.deadline) : 'No challenge is on chain yet',
      ),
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
