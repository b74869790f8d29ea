// A panel that charts some of the node's totals over the chosen period.

/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { AssetTotals, Flows, Totals } from '../types.js' */

/**
 * @typedef {object} Chart
 * @property {string} name
 * @property {Series[]} series Stacked, the first on top.
 * @property {(totals: AssetTotals) => ([name: string, value: Child] | false)[]} [more] Further figures.
 * @property {(total: Flows) => boolean} [isUsed] Whether to offer an asset. By default, if a series has a sum.
 * @property {string} [note]
 */

/** @typedef {{ name: string, kind: string, of(flows: Flows): bigint }} Series */

import { h } from '../dom.js';
import { chosen } from '../period.js';
import { totals } from '../reads.js';
import { ETH, percent } from '../units.js';
import { periodToggle, toggle } from './listing.js';
import { amount, answered, duration, figures, panel } from './parts.js';

let chosenAsset = ETH;

/**
 * @param {Session} session
 * @param {Chart} look
 */
export function chart(session, look) {
  const answer = totals(session);
  const used = answer.value ? usedAssets(answer.value, look) : [];
  const shown = answer.value && chartedAsset(answer.value, look);
  /** @type {[string, string][]} */
  const assets = used.map(({ asset }) => [asset, session.state.units.symbol(asset)]);
  const choose = (/** @type {string} */ asset) => {
    chosenAsset = asset;
    session.changed();
  };
  return panel(
    look.name,
    [
      used.length > 1 && toggle('Asset', assets, shown?.asset ?? ETH, choose),
      periodToggle(session),
    ],
    answered(answer, () => shown && plot(session, look, shown)),
  );
}

/**
 * The totals of the asset that a chart shows.
 * @param {Totals} all
 * @param {Chart} look
 */
export function chartedAsset(all, look) {
  const used = usedAssets(all, look);
  return used.find(({ asset }) => asset === chosenAsset) ?? used[0] ?? all.assets[0];
}

/**
 * @param {Totals} all
 * @param {Chart} look
 */
function usedAssets({ assets }, { series, isUsed }) {
  return assets.filter(({ total }) => isUsed?.(total) || series.some(({ of }) => of(total) !== 0n));
}

/**
 * @param {Session} session
 * @param {Chart} look
 * @param {AssetTotals} shown
 */
function plot(session, { name, series, more, note }, shown) {
  const { asset, total, buckets } = shown;
  const { period } = chosen;
  // A sum below zero, as after a refund, has no bar. The tooltip gives it.
  const stacked = (/** @type {Flows} */ flows) =>
    series.reduce((sum, { of }) => sum + (of(flows) > 0n ? of(flows) : 0n), 0n);
  const peak = buckets.map(({ total }) => stacked(total)).reduce((a, b) => (a > b ? a : b), 0n);
  const bars = buckets.map(({ start, total }, at) => {
    if (series.every(({ of }) => of(total) === 0n)) return false;
    const sums = series.map(
      ({ name, of }) => `${name} ${session.state.units.show(of(total), asset)}`,
    );
    let y = 100;
    return h(
      'g',
      { 'data-key': start },
      h('title', {}, `From ${new Date(start).toLocaleString()}: ${sums.join(', ')}`),
      series.toReversed().map(({ kind, of }) => {
        const height = of(total) > 0n ? Math.max(percent(of(total), peak), 1.5) : 0;
        y -= height;
        return h(`rect.${kind}`, { x: at + 0.12, width: 0.76, y, height });
      }),
    );
  });
  /** @type {[string, Child, string][]} */
  const keys = series.map(({ name, kind, of }) => [name, amount(session, of(total), asset), kind]);
  return h(
    'div.chart',
    {},
    h(
      'div.axis',
      {},
      peak > 0n
        ? h(
            'span',
            {},
            amount(session, peak, asset),
            ` in ${duration(period.partSeconds * 1000, 1)}`,
          )
        : h('span', {}, `Nothing in the last ${period.name}`),
    ),
    h(
      'svg',
      {
        viewBox: `0 0 ${buckets.length} 100`,
        preserveAspectRatio: 'none',
        role: 'img',
        'aria-label': `${name} of the last ${period.name}. The totals follow.`,
      },
      [0, 50, 100].map((y) => h('line', { x1: 0, x2: buckets.length, y1: y, y2: y })),
      bars,
    ),
    h('div.axis', {}, h('span', {}, `${period.name} ago`), h('span', {}, 'now')),
    figures([...keys, ...(more?.(shown) ?? [])]),
    note && h('p.quiet', {}, note),
  );
}
