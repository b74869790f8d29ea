/** @import { Session } from '../session.js' */

import { h } from '../dom.js';
import { approvals } from './approvals.js';
import { channels } from './channels.js';
import { chart } from './chart.js';
import { disputes } from './disputes.js';
import { guardians } from './guardians.js';
import { ledgers } from './ledgers.js';
import { activity, running } from './objectives.js';
import { earlierOrders } from './orders.js';
import { badge, empty, party, words } from './parts.js';
import { peers } from './peers.js';
import { brand } from './sign-in.js';
import { summary } from './summary.js';

const CONNECTIONS = /** @type {const} */ ({
  connecting: ['Connecting', 'busy'],
  live: ['Live', 'good'],
  lost: ['Reconnecting', 'bad'],
});

/**
 * @param {Session} session
 * @param {() => void} signOut
 */
export function page(session, signOut) {
  const { info, connection, seq } = session.state;
  const [text, tone] = CONNECTIONS[connection];
  const isReadOnly = info && session.state.scopes.every((scope) => scope === 'read');
  const problems =
    connection === 'lost'
      ? ['The node cannot be reached, so these figures may be out of date. Trying again.']
      : (info?.problems ?? []);
  return h(
    'div',
    { 'data-key': 'page' },
    h(
      'header.top',
      {},
      brand(),
      info && h('span.who', { 'data-key': 'me' }, party(info.address)),
      h(
        'div.tools',
        {},
        isReadOnly && badge('Read-only'),
        h('span', { role: 'status', 'aria-label': 'Connection' }, badge(text, tone)),
        h('button.small.plain', { type: 'button', onclick: signOut }, 'Sign out'),
      ),
    ),
    h(
      'main',
      {},
      h(
        'div.banners',
        { role: 'alert' },
        problems.map((problem) => h('p', {}, words(problem))),
      ),
      earlierOrders(),
      seq === undefined ? empty('Reading the node…') : body(session),
    ),
    info && h('footer.quiet', {}, `nitro ${info.version}`),
  );
}

/** @param {Session} session */
function body(session) {
  const [liveLedgers, liveChannels] = [session.state.ledgers.live(), session.state.channels.live()];
  const disputed = [...liveLedgers, ...liveChannels].filter(({ status }) => status === 'Disputed');
  return [
    disputes(session, disputed),
    approvals(session),
    summary(session, liveLedgers),
    h(
      'div.columns',
      { 'data-key': 'columns' },
      h('div', {}, ledgers(session, liveLedgers), channels(session, liveChannels), chart(session)),
      h(
        'div',
        {},
        running(session),
        guardians(session),
        peers(session, liveLedgers),
        activity(session),
      ),
    ),
  ];
}
