/** @import { Session } from '../session.js' */
/** @import { Address, Cover } from '../types.js' */

import { h } from '../dom.js';
import { amount, badge, duration, heading, panel, party } from './parts.js';

/**
 * Nothing for a node without guardians. The page's banner says what is wrong with one.
 * @param {Session} session
 */
export function guardians(session) {
  const rows = (session.state.health?.guardians ?? []).map((cover) => row(session, cover));
  return rows.length > 0 && panel('Guardians', [], h('ul.rows', {}, rows));
}

/**
 * @param {Session} session
 * @param {Cover} cover
 */
function row(session, { address, connected, watching, hasGas, lagSeconds, uncovered }) {
  const gaps = Object.entries(uncovered).map(([asset, sum]) =>
    h('p', {}, 'Up to ', amount(session, BigInt(sum), /** @type {Address} */ (asset)), ' uncovered'),
  );
  return h(
    'li',
    { 'data-key': address },
    heading(
      [],
      h('span.who', {}, party(address)),
      watching ? badge('Watching', 'good') : badge(connected ? 'Blind' : 'Offline', 'bad'),
      connected && (hasGas ? badge('Has gas', 'good') : badge('No gas', 'bad')),
    ),
    gaps.length > 0 ? gaps : h('p.quiet', {}, 'Nothing is uncovered'),
    lagSeconds > 0 && h('p.quiet', {}, `${duration(1000 * lagSeconds)} behind`),
  );
}
