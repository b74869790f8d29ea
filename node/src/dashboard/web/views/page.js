// The frame around every view, and which view the address names.

/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */

import { h } from '../dom.js';
import { describeLimit } from '../limits.js';
import { buying } from './buying.js';
import { channelPage, ledgerPage } from './details.js';
import { hub } from './hub.js';
import { earlierOrders } from './orders.js';
import { overview } from './overview.js';
import { badge, empty, party } from './parts.js';
import { security } from './security.js';
import { selling } from './selling.js';
import { brand } from './sign-in.js';
import { concerns } from './status.js';
import { wallet } from './wallet.js';

const CONNECTIONS = /** @type {const} */ ({
  connecting: ['Connecting', 'busy'],
  live: ['Live', 'good'],
  lost: ['Reconnecting', 'bad'],
});

/** @typedef {{ name: string, draw(session: Session, id: string): Child[], isDetail?: boolean }} View */

/** @type {View} */
const OVERVIEW = { name: 'Overview', draw: overview };
/** By the first part of their path. @type {Map<string, View>} */
const VIEWS = new Map([
  ['', OVERVIEW],
  ['selling', { name: 'Selling', draw: selling }],
  ['buying', { name: 'Buying', draw: buying }],
  ['hub', { name: 'Hub', draw: hub }],
  ['wallet', { name: 'Wallet', draw: wallet }],
  ['security', { name: 'Security', draw: security }],
  ['ledger', { name: 'Ledger', draw: ledgerPage, isDetail: true }],
  ['channel', { name: 'Payment channel', draw: channelPage, isDetail: true }],
]);

/**
 * @param {Session} session
 * @param {() => void} signOut
 */
export function page(session, signOut) {
  const { state } = session;
  const { info, connection, seq, token } = state;
  const [, path = '', id = ''] = location.hash.split('/');
  const view = VIEWS.get(path) ?? OVERVIEW;
  const [text, tone] = CONNECTIONS[connection];
  const isReadOnly = info && state.scopes.every((scope) => scope === 'read');
  const lost = 'The node cannot be reached, so these figures may be out of date. Trying again.';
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
      navigation(view, seq === undefined ? 0 : concerns(session).length),
      token?.limits?.map(({ asset }) => h('p.limit', {}, describeLimit(state, asset))),
    ),
    h(
      'main',
      { tabindex: -1, 'aria-label': view.name },
      h('div.banners', { role: 'alert' }, connection === 'lost' && h('p', {}, lost)),
      earlierOrders(),
      seq === undefined
        ? empty('Reading the node…')
        : h('div.view', { 'data-key': `${path} ${id}` }, view.draw(session, id)),
    ),
    info && h('footer.quiet', {}, `nitro ${info.version}`),
  );
}

/**
 * @param {View} current
 * @param {number} concernCount
 */
function navigation(current, concernCount) {
  const links = [...VIEWS].map(
    ([path, view]) =>
      !view.isDetail &&
      h(
        'a',
        { href: `#/${path}`, 'aria-current': view === current && 'page' },
        view.name,
        view === OVERVIEW &&
          concernCount > 0 &&
          h('span.badge.busy', { title: `${concernCount} to check` }, String(concernCount)),
      ),
  );
  return h('nav.views', { 'aria-label': 'Views' }, links);
}
