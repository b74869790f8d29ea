// Whether all is well, and what to do if not.

/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { Balance } from '../types.js' */
/** @typedef {{ what: Child, remedy?: Child[] }} Concern */

import { h } from '../dom.js';
import { balance } from '../reads.js';
import { pendingApprovals } from './approvals.js';
import { counted, idLink, link, words } from './parts.js';

/** @param {Session} session */
export function status(session) {
  const { connection } = session.state;
  const found = concerns(session);
  const { value, problem } = balance(session);
  const [tone, verdict] =
    connection !== 'live'
      ? ['unknown', 'Not known while the node cannot be reached']
      : found.length > 0
        ? ['busy', `${counted(found.length, 'thing')} to check`]
        : value || problem
          ? ['good', 'All is well']
          : ['unknown', 'Checking…'];
  return h(
    `section.panel.status.${tone}`,
    { 'aria-label': 'Status', 'data-key': 'status' },
    h('header', {}, h('h2', { 'aria-live': 'polite' }, verdict)),
    found.length > 0 &&
      h(
        'ul.rows',
        {},
        found.map(({ what, remedy }) =>
          h('li', {}, h('p.who', {}, what), remedy && h('p', {}, remedy)),
        ),
      ),
  );
}

/**
 * @param {Session} session
 * @returns {Concern[]}
 */
export function concerns(session) {
  const { state } = session;
  const ledgers = state.ledgers.live();
  const live = [...ledgers, ...state.channels.live()];
  const open = ledgers.filter(({ status }) => status === 'Open');
  const disputed = live.filter(({ status }) => status === 'Disputed').length;
  const unenforceable = live.filter((it) => it.status === 'Open' && !it.enforceable).length;
  const approvals = pendingApprovals(session).length;
  const connected = new Set(state.peers.filter((it) => it.connected).map((it) => it.address));
  /** @type {(Concern | false)[]} */
  const found = [
    disputed > 0 && {
      what: `${counted(disputed, 'dispute')} on chain`,
      remedy: ['Keep the node online, with gas, until the end.'],
    },
    ...nodeConcerns(session),
    unenforceable > 0 && {
      what: `${counted(unenforceable, 'open channel')} could not be enforced on chain`,
      remedy: ['Keep no more there than you trust the peer with.'],
    },
    open.length > 0 &&
      !open.some(({ counterparty }) => connected.has(counterparty)) && {
        what: 'No peer that shares a ledger with this node is online',
        remedy: [
          'No channel can open until one is back. Check the network, or connect the peer again.',
        ],
      },
    approvals > 0 && {
      what: `${counted(approvals, 'payment')} to approve`,
      remedy: [
        state.allows('admin') ? 'Approve or deny each below.' : 'That needs an admin token.',
      ],
    },
    ...open.map(
      ({ channelId, standingOrder }) =>
        !!standingOrder?.problem && {
          what: words(`A standing order cannot buy capacity: ${standingOrder.problem}`),
          remedy: ['See ledger ', idLink('ledger', channelId), '.'],
        },
    ),
  ];
  return found.filter((concern) => concern !== false);
}

/**
 * The node's own list of problems, in its words.
 * @param {Session} session
 * @returns {Concern[]}
 */
function nodeConcerns(session) {
  const { info, health } = session.state;
  const problems = health?.problems ?? info?.problems ?? [];
  const chain = health?.status === 'degraded' ? health.chain : undefined;
  // The node lists its complaints about gas first.
  const aboutGas = Number(!!chain?.shortOfGas) + Number(!!chain?.lowOnGas);
  const { value, problem } = balance(session, aboutGas > 0);
  const unread = problem ?? value?.problem;
  /** @type {Concern[]} */
  const found = problems.slice(aboutGas).map((text) => ({ what: words(text) }));
  if (chain && aboutGas > 0 && !isRefilled(value, BigInt(chain.gasBalance))) {
    const remedy = [
      'Send ETH to the account that pays gas. The ',
      link('wallet', 'wallet'),
      ' shows how much it should keep.',
    ];
    found.unshift({ what: words(problems[0] ?? 'Short of gas'), remedy });
  }
  if (problems.length === 0 && (health?.status === 'starting' || health?.status === 'behind')) {
    const remedy = ['If this lasts, check its provider with nitro doctor.'];
    found.push({ what: 'The node has not caught up with the chain', remedy });
  }
  if (unread) found.push({ what: words(`The balances cannot be read: ${unread}`) });
  return found;
}

/**
 * Whether the account that pays gas has been funded since the node last checked, which it does only
 * every 2 minutes. If that was too little, the complaint returns with the next check.
 * @param {Balance | undefined} balance
 * @param {bigint} lastChecked
 */
function isRefilled(balance, lastChecked) {
  const native = balance?.assets[0];
  const gas = native?.inGasAccount ?? native?.onChain ?? 0n;
  return gas > lastChecked && gas >= (native?.gasReserve ?? 0n);
}
