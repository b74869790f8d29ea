// A seller's revenue over time, and its best paths and customers.

/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { AssetTotals } from '../types.js' */
/** @import { Chart } from './chart.js' */

import { h } from '../dom.js';
import { totals } from '../reads.js';
import { chart, chartedAsset } from './chart.js';
import { periodNote } from './listing.js';
import { amount, answered, counted, empty, figures, panel, party } from './parts.js';

/** @type {Chart} */
const REVENUE = {
  name: 'Revenue',
  series: [{ name: 'After refunds', kind: 'received', of: (it) => it.sales - it.refunds }],
  isUsed: (total) => total.saleCount !== 0,
};

/** @param {Session} session */
export function revenue(session) {
  return chart(session, { ...REVENUE, more: ({ asset, total }) => sold(session, asset, total) });
}

/** @param {Session} session */
export function salesByPath(session) {
  return ranking(session, 'By path', ({ salesByPath }) =>
    salesByPath.map((row) => ({ ...row, name: row.path !== null && h('bdi', {}, row.path) })),
  );
}

/** @param {Session} session */
export function salesByCustomer(session) {
  return ranking(session, 'By customer', ({ salesByPayer }) =>
    salesByPayer.map((row) => ({ ...row, name: row.payer !== null && party(row.payer) })),
  );
}

/** @typedef {{ saleCount: number, sales: bigint, refunds: bigint }} Sold */

/**
 * In the asset that the chart of revenue shows.
 * @param {Session} session
 * @param {string} title
 * @param {(totals: AssetTotals) => (Sold & { name: Child })[]} rowsOf A row without a name has all the rest.
 */
function ranking(session, title, rowsOf) {
  return panel(
    title,
    [periodNote()],
    answered(totals(session), (all) => {
      const shown = chartedAsset(all, REVENUE);
      const rows = shown ? rowsOf(shown) : [];
      if (!shown || rows.length === 0) return empty('No sales in this period.');
      return h(
        'ul.rows.compact',
        {},
        rows.map((row) =>
          h(
            'li',
            {},
            h('span.who', {}, row.name || 'All others'),
            figures(sold(session, shown.asset, row)),
          ),
        ),
      );
    }),
  );
}

/**
 * @param {Session} session
 * @param {string} asset
 * @param {Sold} sums
 * @returns {([name: string, value: Child] | false)[]}
 */
function sold(session, asset, { saleCount, sales, refunds }) {
  return [
    [counted(saleCount, 'sale'), amount(session, sales, asset)],
    refunds !== 0n && ['Refunded', amount(session, refunds, asset)],
  ];
}
