// Who may use the node, and who defends it.

/** @import { Session } from '../session.js' */
/** @import { AccessToken, Allowance } from '../types.js' */

import { createToken, revokeToken } from '../access.js';
import { h } from '../dom.js';
import { left } from '../limits.js';
import { guardians } from './guardians.js';
import { Listing } from './listing.js';
import {
  action,
  amount,
  badge,
  bar,
  columns,
  empty,
  figures,
  heading,
  panel,
  party,
  when,
} from './parts.js';

const listing = new Listing('access tokens', 10);

/** @param {Session} session */
export function security(session) {
  const { state } = session;
  const isAdmin = state.allows('admin');
  const tokens = panel(
    'Access tokens',
    [action(session, 'admin', { text: 'Create token' }, () => createToken(session))],
    !isAdmin && empty('Only an admin token sees the others.'),
    listing.show(session, isAdmin ? state.accessTokens : state.token ? [state.token] : [], {
      none: empty('Only admin.token exists, which may do everything. Give each program its own.'),
      row: (token) => row(session, token),
      text: ({ name, scopes }) => `${name} ${scopes.join(' ')}`,
    }),
  );
  return [columns([tokens], [guardians(session)])];
}

/**
 * @param {Session} session
 * @param {AccessToken} token
 */
function row(session, token) {
  const { tokenId, name, scopes, expiresAt, limits, payees, hosts } = token;
  const hasExpired = !!expiresAt && Date.parse(expiresAt) <= Date.now();
  const look = { text: 'Revoke…', label: `Revoke ${name}` };
  return h(
    'li',
    { 'data-key': tokenId },
    heading(
      [action(session, 'admin', look, () => revokeToken(session, token))],
      h('bdi.who', {}, name),
      scopes.map((scope) => badge(scope)),
      scopes.includes('pay') && !limits && badge('No limit', 'busy'),
      hasExpired
        ? badge('Expired', 'bad')
        : expiresAt && h('span.quiet', {}, 'expires ', when(expiresAt)),
    ),
    limits?.flatMap((limit) => budget(session, limit)),
    payees && h('div.line.quiet', {}, 'Pays only', payees.map(party)),
    hosts && h('p.quiet', {}, 'Buys only from ', h('bdi', {}, hosts.join(', '))),
  );
}

/**
 * @param {Session} session
 * @param {Allowance} limit
 */
export function budget(session, limit) {
  const { asset, spent, locked = 0n, period, renewsAt, maxPayment, askAbove } = limit;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  return [
    bar([
      ['sent', spent],
      ['locked', locked],
      ['rest', left(limit)],
    ]),
    figures([
      ['Spent', show(spent), 'sent'],
      locked > 0n && ['In channels', show(locked), 'locked'],
      ['Left', show(left(limit)), 'rest'],
    ]),
    h(
      'p.quiet',
      {},
      show(limit.amount),
      period ? ` each ${period.toLowerCase()}` : ' in all',
      renewsAt && [', renews ', when(renewsAt)],
      maxPayment !== undefined && ['. At most ', show(maxPayment), ' at once'],
      askAbove !== undefined && ['. Asks above ', show(askAbove)],
      '.',
    ),
  ];
}
