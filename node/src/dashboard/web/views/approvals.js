// The payments that tokens have asked the owner to approve.

/** @import { Session } from '../session.js' */
/** @import { Approval } from '../types.js' */

import { decide } from '../actions.js';
import { h } from '../dom.js';
import { Listing } from './listing.js';
import { action, amount, heading, panel, party } from './parts.js';

const listing = new Listing('approvals', 5);

/**
 * An admin sees those of all tokens, and any other token its own.
 * @param {Session} session
 */
export function pendingApprovals({ state }) {
  const tokens = state.allows('admin') ? state.accessTokens : state.token ? [state.token] : [];
  return tokens.flatMap(({ name, approvals = [] }) =>
    approvals.filter(({ status }) => status === 'Pending').map((it) => ({ ...it, token: name })),
  );
}

/**
 * While nothing waits, there is no panel.
 * @param {Session} session
 */
export function approvals(session) {
  const waiting = pendingApprovals(session);
  const rows = { none: /** @type {const} */ (false), row: row.bind(undefined, session) };
  return waiting.length > 0 && panel('Approvals', [], listing.show(session, waiting, rows));
}

/**
 * @param {Session} session
 * @param {Approval & { token: string }} asked
 */
function row(session, asked) {
  const button = (/** @type {string} */ text, /** @type {boolean} */ approve) =>
    action(session, 'admin', { text }, () => decide(session, asked, approve));
  return h(
    'li',
    { 'data-key': asked.approvalId },
    heading(
      [button('Approve', true), button('Deny', false)],
      h('span.who', {}, h('bdi', {}, asked.token), ' asks to pay ', party(asked.payee)),
      h('span', {}, 'up to ', amount(session, asked.amount, asked.asset)),
    ),
    h('p.quiet', {}, 'For ', h('bdi', {}, asked.url ?? 'a plain payment')),
  );
}
