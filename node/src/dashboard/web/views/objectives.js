/** @import { Session } from '../session.js' */
/** @import { Objective, Payment } from '../types.js' */

import { cancel } from '../actions.js';
import { h } from '../dom.js';
import { ledgerMoney } from './ledgers.js';
import { Listing } from './listing.js';
import {
  action,
  ago,
  amount,
  empty,
  idLink,
  panel,
  party,
  searchable,
  short,
  shortened,
  words,
} from './parts.js';

/** @type {Record<string, { Running: string, Completed: string, Failed: string } | undefined>} */
const TITLES = {
  DirectFund: {
    Running: 'Opening ledger',
    Completed: 'Opened ledger',
    Failed: 'Could not open ledger',
  },
  DirectDefund: {
    Running: 'Closing ledger',
    Completed: 'Closed ledger',
    Failed: 'Could not close ledger',
  },
  TopUp: {
    Running: 'Adding to ledger',
    Completed: 'Added to ledger',
    Failed: 'Could not add to ledger',
  },
  VirtualFund: {
    Running: 'Opening channel',
    Completed: 'Opened channel',
    Failed: 'Could not open channel',
  },
  VirtualDefund: {
    Running: 'Closing channel',
    Completed: 'Closed channel',
    Failed: 'Could not close channel',
  },
};
/** A withdrawal ends one ledger, and opens its successor. @type {typeof TITLES} */
const WITHDRAWAL_TITLES = {
  DirectFund: {
    Running: 'Opening successor',
    Completed: 'Opened successor',
    Failed: 'Could not open successor',
  },
  DirectDefund: {
    Running: 'Replacing ledger',
    Completed: 'Replaced ledger',
    Failed: 'Could not replace ledger',
  },
};
const MOST_RECENT = 100;

const runningList = new Listing('objectives', 5);
const activityList = new Listing('activity', 5);

/** @param {Session} session */
export function running(session) {
  return panel(
    'In progress',
    [],
    runningList.show(session, session.state.objectives.live(), {
      none: empty('Nothing is being opened or closed.'),
      row: (objective) => objectiveRow(session, objective),
      text: (objective) =>
        `${searchable(objective.channelId)} ${title(session, objective)} ${shortened(objective.waitingFor ?? '')}`,
    }),
  );
}

/** @param {Session} session */
export function activity(session) {
  const { objectives, payments } = session.state;
  /** @param {Objective | Payment} item */
  const time = (item) => Date.parse('updatedAt' in item ? item.updatedAt : item.createdAt);
  const items = [...objectives.ended().slice(0, MOST_RECENT), ...payments.toReversed()];
  return panel(
    'Recent activity',
    [],
    activityList.show(
      session,
      items.sort((a, b) => time(b) - time(a)),
      {
        none: empty('Opens, closes and payments with a reference appear here.'),
        row: (item) =>
          'reference' in item ? paymentRow(session, item) : objectiveRow(session, item),
      },
    ),
  );
}

/**
 * @param {Session} session
 * @param {Objective} objective
 */
function title({ state }, { channelId, kind, status }) {
  const ledger = state.ledgers.get(channelId);
  const other = kind === 'DirectFund' ? ledger?.predecessor : ledger?.successor;
  const titles = (other && WITHDRAWAL_TITLES[kind]) || TITLES[kind];
  return titles?.[status] ?? `${kind}: ${status}`;
}

/**
 * @param {Session} session
 * @param {Objective} objective
 */
export function objectiveRow(session, objective) {
  const { objectiveId, channelId, kind, status, waitingFor, reason, updatedAt } = objective;
  const isCancellable = status === 'Running' && !kind.endsWith('Defund');
  const { ledgers, channels, me } = session.state;
  const look = { text: 'Cancel…', label: `Cancel ${short(channelId)}` };
  const channel = channels.get(channelId);
  const scope = channel?.payer === me ? 'pay' : channel?.payee === me ? 'receive' : 'admin';
  const ledger = ledgers.get(channelId);
  const paidOut =
    kind === 'DirectDefund' && ledger?.status === 'Complete' && ledgerMoney(session, ledger);
  return h(
    'li',
    { 'data-key': objectiveId },
    h(
      'div.line',
      {},
      h(status === 'Failed' ? 'span.who.problem' : 'span.who', {}, title(session, objective)),
      idLink(kind.startsWith('Virtual') ? 'channel' : 'ledger', channelId),
      h(
        'div.tools',
        {},
        ago(updatedAt),
        isCancellable && action(session, scope, look, () => cancel(session, objective)),
      ),
    ),
    waitingFor && h('p.quiet', {}, 'Waiting for ', words(waitingFor)),
    reason && h('p.quiet', {}, words(reason)),
    paidOut,
  );
}

/**
 * @param {Session} session
 * @param {Payment} payment
 */
function paymentRow(session, payment) {
  return h(
    'li',
    { 'data-key': `${payment.channelId} ${payment.total}` },
    h(
      'div.line',
      {},
      h('span.who', {}, 'Received ', amount(session, payment.amount, payment.asset)),
      h('div.tools', {}, ago(payment.createdAt)),
    ),
    h(
      'p.quiet',
      {},
      'From ',
      party(payment.payer),
      ' for ',
      h('q', {}, h('bdi', {}, payment.reference)),
    ),
  );
}
