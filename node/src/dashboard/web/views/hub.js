// A hub's view: what it earns, and where its capital is.

/** @import { Answer } from '../queries.js' */
/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, Terms } from '../types.js' */

import { h } from '../dom.js';
import { ETH } from '../units.js';
import { chart } from './chart.js';
import { ledgerMoney } from './ledgers.js';
import { Listing, toggle } from './listing.js';
import {
  amount,
  answered,
  badge,
  columns,
  counted,
  duration,
  empty,
  facts,
  heading,
  idLink,
  panel,
  party,
  searchable,
} from './parts.js';

const listing = new Listing('customers', 10);
/** @type {'capital' | 'idle'} */
let order = 'capital';

/** @param {Session} session */
export function hub(session) {
  return [columns([earnings(session), customers(session)], [terms(session)])];
}

/** @param {Session} session */
function customers(session) {
  const { ledgers, channels } = session.state;
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { ledgerIds } of channels.live()) {
    for (const id of ledgerIds) counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  /** @param {LedgerChannel} ledger */
  const idleMs = ({ channelId, updatedAt }) =>
    counts.has(channelId) ? 0 : Date.now() - Date.parse(updatedAt);
  const open = ledgers
    .live()
    .filter(({ status }) => status === 'Open')
    .sort((a, b) =>
      order === 'idle'
        ? idleMs(b) - idleMs(a)
        : a.asset.localeCompare(b.asset) || Number(b.myBalance - a.myBalance),
    );
  /** @param {LedgerChannel} ledger */
  const row = (ledger) => {
    const { channelId, counterparty } = ledger;
    const count = counts.get(channelId);
    return h(
      'li',
      { 'data-key': channelId },
      heading(
        [
          h(
            'span.quiet',
            {},
            count ? counted(count, 'channel') : `Idle for ${duration(idleMs(ledger))}`,
          ),
        ],
        h('span.who', {}, party(counterparty)),
        session.state.peer(counterparty)?.connected ? badge('Online', 'good') : badge('Offline'),
        idLink('ledger', channelId),
      ),
      ledgerMoney(session, ledger),
    );
  };
  /** @type {[typeof order, string][]} */
  const orders = [
    ['capital', 'Most capital'],
    ['idle', 'Longest idle'],
  ];
  const choose = (/** @type {typeof order} */ choice) => {
    order = choice;
    session.changed();
  };
  return panel(
    'Customers',
    [toggle('Order', orders, order, choose)],
    listing.show(session, open, {
      none: empty('Nobody has an open ledger with this node.'),
      row,
      text: ({ channelId, counterparty }) =>
        `${searchable(channelId, counterparty)} ${session.state.peer(counterparty)?.connected ? 'online' : 'offline'}`,
    }),
  );
}

/** @param {Session} session */
function earnings(session) {
  return chart(session, {
    name: 'Earnings',
    series: [
      { name: 'Channel fees', kind: 'received', of: (it) => it.channelFeesEarned },
      { name: 'Capacity fees', kind: 'locked', of: (it) => it.capacityFeesEarned },
    ],
    isUsed: ({ channelGas }) => channelGas !== 0n,
    more: ({ asset, total: { channelFeesEarned, capacityFeesEarned, channelGas } }) =>
      asset === ETH
        ? [
            ['Gas', amount(session, channelGas, ETH)],
            ['Net', amount(session, channelFeesEarned + capacityFeesEarned - channelGas, ETH)],
          ]
        : [],
    note: "A channel's fee counts once the channel has ended.",
  });
}

/** @param {Session} session */
function terms(session) {
  /** @type {Answer<Terms>} */
  const answer = session.queries.call('nitro_getTerms');
  const share = (/** @type {number} */ ppm) => `${ppm / 10_000}%`;
  return panel(
    'Terms',
    [h('span.quiet', {}, 'For a new customer')],
    answered(answer, ({ assets, freeIdleAfter }) => [
      ...assets.map(({ asset, available, capacityFeePpm, channelFee, channelFeePpm }) =>
        facts([
          ['Lends up to', amount(session, available, asset)],
          ['Capacity fee', share(capacityFeePpm)],
          ['Channel fee', [amount(session, channelFee, asset), ` + ${share(channelFeePpm)}`]],
        ]),
      ),
      facts([
        [
          'Takes idle capital back',
          freeIdleAfter ? `after ${duration(1000 * freeIdleAfter)}` : 'never',
        ],
      ]),
    ]),
  );
}
