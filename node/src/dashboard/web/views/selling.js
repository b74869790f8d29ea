// A seller's view: what it has sold, and how much more it can be paid.

/** @import { Session } from '../session.js' */
/** @import { LedgerChannel, Sale } from '../types.js' */

import { h } from '../dom.js';
import { buyCapacity, refund } from '../funds.js';
import { balance } from '../reads.js';
import { Listing, periodNote } from './listing.js';
import {
  action,
  amount,
  answered,
  badge,
  columns,
  copyable,
  empty,
  facts,
  figures,
  heading,
  idLink,
  panel,
  party,
  short,
  when,
  words,
} from './parts.js';
import { revenue, salesByCustomer, salesByPath } from './revenue.js';
import { Timeline } from './timeline.js';

/** @type {Timeline<Sale>} */
const timeline = new Timeline('sales', 'nitro_listSales');
const ledgerList = new Listing('ledgers', 5);
let search = '';

/** @param {Session} session */
export function selling(session) {
  return [
    columns(
      [revenue(session), sales(session)],
      [capacity(session), salesByPath(session), salesByCustomer(session)],
    ),
  ];
}

/** @param {Session} session */
function sales(session) {
  /** @param {Event} event */
  const oninput = ({ target }) => {
    search = /** @type {HTMLInputElement} */ (target).value;
    session.changed();
  };
  const placeholder = 'A /path, address or request id';
  return panel(
    'Sales',
    [periodNote()],
    h('input.search', {
      type: 'search',
      'aria-label': 'Search sales',
      placeholder,
      value: search,
      oninput,
    }),
    timeline.show(session, filter(search.trim()), {
      none: search.trim()
        ? 'Nothing matches in this period.'
        : 'No sales in this period. nitro paywall puts a price on an HTTP server.',
      row: (sale) => saleRow(session, sale),
    }),
  );
}

/** @param {string} text */
function filter(text) {
  if (!text) return {};
  if (text.startsWith('/')) return { path: text };
  return /^0x[0-9a-f]{40}$/i.test(text) ? { payer: text.toLowerCase() } : { requestId: text };
}

/**
 * @param {Session} session
 * @param {Sale} sale
 */
function saleRow(session, sale) {
  const { saleId, status, kind, method, path, payer, asset, refunded, channelId, requestId } = sale;
  const look = { text: 'Refund…', label: `Refund sale ${saleId}` };
  const isRefundable = status === 'Paid' && sale.amount > 0n;
  return h(
    'li',
    { 'data-key': saleId },
    heading(
      [isRefundable && action(session, 'admin', look, () => refund(session, sale))],
      h('bdi.who', {}, path === null ? `Sale ${saleId}` : `${method ?? ''} ${path}`),
      status !== 'Paid' && badge(status, status === 'Unpaid' ? 'bad' : 'busy'),
      kind === 'Exact' && badge('x402'),
      figures([
        ['Kept', amount(session, sale.amount, asset)],
        refunded > 0n && ['Refunded', amount(session, refunded, asset)],
      ]),
    ),
    h(
      'div.line.quiet',
      {},
      party(payer),
      when(sale.createdAt),
      channelId && idLink('channel', channelId),
      copyable(requestId, 'request id'),
    ),
  );
}

/** @param {Session} session */
function capacity(session) {
  const { ledgers, units } = session.state;
  const open = ledgers.live().filter(({ status }) => status === 'Open');
  return panel(
    'Receiving capacity',
    [],
    answered(balance(session), ({ assets }) =>
      facts(
        assets.map(
          ({ asset, receivable }) =>
            open.some((ledger) => ledger.asset === asset) && [
              `Left in ${units.symbol(asset)}`,
              amount(session, receivable, asset),
            ],
        ),
      ),
    ),
    ledgerList.show(session, open, {
      none: empty('No ledger is open, so nobody can open a channel to you.'),
      row: (ledger) => ledgerRow(session, ledger),
    }),
  );
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
function ledgerRow(session, ledger) {
  const { channelId, counterparty, asset, theirBalance, locked, standingOrder: order } = ledger;
  const show = (/** @type {bigint} */ sum) => amount(session, sum, asset);
  const look = { text: 'Buy…', label: `Buy capacity in ${short(channelId)}` };
  return h(
    'li',
    { 'data-key': channelId },
    heading(
      [!ledger.successor && action(session, 'admin', look, () => buyCapacity(session, ledger))],
      h('span.who', {}, party(counterparty)),
      idLink('ledger', channelId),
    ),
    figures([
      ['Theirs', show(theirBalance), 'theirs'],
      ['In channels', show(locked), 'locked'],
    ]),
    order &&
      h(
        'p.quiet',
        {},
        'Buys ',
        show(order.amount),
        ' whenever less than ',
        show(order.below),
        ' is left.',
      ),
    order?.problem && h('p.note', {}, words(order.problem)),
  );
}
