/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, Peer } from '../types.js' */

import { connectPeer, openChannel } from '../opening.js';
import { h } from '../dom.js';
import { mayOpen } from '../limits.js';
import { Listing } from './listing.js';
import {
  action,
  badge,
  copyable,
  empty,
  heading,
  panel,
  party,
  searchable,
  short,
  words,
} from './parts.js';

const listing = new Listing('peers', 5);

/**
 * @param {Session} session
 * @param {LedgerChannel[]} ledgers
 */
export function peers(session, ledgers) {
  const neighbours = new Set(ledgers.map((ledger) => ledger.counterparty));
  const multiaddr = session.state.info?.multiaddrs[0];
  return panel(
    'Peers',
    [action(session, 'admin', { text: 'Connect peer' }, () => connectPeer(session))],
    listing.show(session, session.state.peers, {
      none: empty('No peers yet. Connect to a hub by its multiaddr.'),
      row: (peer) => row(session, peer, neighbours.has(peer.address)),
      text: (peer) =>
        `${searchable(peer.address)} ${peer.connected ? 'online' : 'offline'} ${neighbours.has(peer.address) ? 'ledger' : ''}`,
    }),
    multiaddr &&
      h('p.pager.quiet', {}, 'Others reach this node at', copyable(multiaddr, 'its multiaddr')),
  );
}

/**
 * @param {Session} session
 * @param {Peer} peer
 * @param {boolean} hasLedger
 */
function row(session, { address, connected, mediator, queued, mailboxRefusal }, hasLedger) {
  const look = { text: 'Channel…', label: `Open a channel to ${short(address)}` };
  return h(
    'li',
    { 'data-key': address },
    heading(
      [
        mayOpen(session.state, address) &&
          action(session, 'pay', look, () => openChannel(session, address)),
      ],
      h('span.who', {}, party(address)),
      connected ? badge('Online', 'good') : badge('Offline'),
      hasLedger && badge('Ledger'),
    ),
    queued > 0 && h('p.quiet', {}, `${queued} message${queued > 1 ? 's wait' : ' waits'} for it`),
    mediator && h('p.quiet', {}, 'Its mediator is ', party(mediator)),
    mailboxRefusal && h('p.problem', {}, 'Its mediator refuses messages: ', words(mailboxRefusal)),
  );
}
