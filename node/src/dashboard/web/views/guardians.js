/** @import { Session } from '../session.js' */
/** @import { Address, Cover } from '../types.js' */

import { h } from '../dom.js';
import { amount, answered, badge, duration, empty, heading, panel, party, words } from './parts.js';

/** @param {Session} session */
export function guardians(session) {
  const rows = (session.state.health?.guardians ?? []).map((cover) => row(session, cover));
  const none =
    'No guardians. This node must be online once in each challenge period, unless you start it with ';
  return panel(
    'Guardians',
    [],
    answered({ value: session.state.health }, () =>
      rows.length > 0 ? h('ul.rows', {}, rows) : empty(none, h('code', {}, '--guardian'), '.'),
    ),
  );
}

/**
 * @param {Session} session
 * @param {Cover} cover
 */
function row(session, cover) {
  const { address, connected, watching, hasGas, hasStore, uncovered, problem } = cover;
  const lagSeconds = Math.max(cover.lagSeconds, cover.storeLagSeconds);
  const gaps = Object.entries(uncovered).map(([asset, sum]) =>
    h(
      'p',
      {},
      'Up to ',
      amount(session, BigInt(sum), /** @type {Address} */ (asset)),
      ' uncovered',
    ),
  );
  return h(
    'li',
    { 'data-key': address },
    heading(
      [],
      h('span.who', {}, party(address)),
      watching ? badge('Watching', 'good') : badge(connected ? 'Blind' : 'Offline', 'bad'),
      connected && (hasGas ? badge('Has gas', 'good') : badge('No gas', 'bad')),
      connected && (hasStore ? badge('Has the store', 'good') : badge('Lacks the store', 'bad')),
    ),
    gaps.length > 0 ? gaps : h('p.quiet', {}, 'Nothing is uncovered'),
    lagSeconds > 0 && h('p.quiet', {}, `${duration(1000 * lagSeconds)} behind`),
    problem && h('p.note', {}, words(problem)),
  );
}
