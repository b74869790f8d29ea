/** @import { Session } from '../session.js' */

import { h } from '../dom.js';
import { ETH, percent } from '../units.js';
import { toggle } from './listing.js';
import { amount, duration, figures, panel } from './parts.js';

const BARS = 60;
/** @type {[secondsInBar: number, text: string][]} */
const RANGES = [
  [1, '1 min'],
  [10, '10 min'],
  [60, '1 h'],
];

const chosen = { width: 1, asset: ETH };

/** @param {Session} session */
export function chart(session) {
  const { flow, units } = session.state;
  const assets = flow.assets();
  const asset = assets.includes(chosen.asset) ? chosen.asset : (assets[0] ?? ETH);
  const spans = flow.spans(asset, chosen.width, BARS);
  const peak = spans.reduce(
    (most, { sent, received }) => (sent + received > most ? sent + received : most),
    0n,
  );
  /** @param {'sent' | 'received'} way */
  const total = (way) => spans.reduce((sum, span) => sum + span[way], 0n);
  /** @param {Partial<typeof chosen>} choice */
  const choose = (choice) => {
    Object.assign(chosen, choice);
    session.changed();
  };
  /** @param {bigint} value */
  const height = (value) => (value > 0n ? Math.max(percent(value, peak), 1.5) : 0);
  const range = duration(chosen.width * BARS * 1000, 1);
  const label = `Payments of the last ${range}. Their totals follow.`;

  return panel(
    'Payments',
    [
      assets.length > 1 &&
        toggle(
          'Asset',
          assets.map((at) => [at, units.symbol(at)]),
          asset,
          (asset) => choose({ asset }),
        ),
      toggle('Range', RANGES, chosen.width, (width) => choose({ width })),
    ],
    h(
      'div.chart',
      {},
      h(
        'div.axis',
        {},
        peak > 0n
          ? h('span', {}, amount(session, peak, asset), ` in ${duration(chosen.width * 1000, 1)}`)
          : h('span', {}, `Nothing sent or received in the last ${range}`),
      ),
      h(
        'svg',
        {
          viewBox: `0 0 ${BARS} 100`,
          preserveAspectRatio: 'none',
          role: 'img',
          'aria-label': label,
        },
        [0, 50, 100].map((y) => h('line', { x1: 0, x2: BARS, y1: y, y2: y })),
        spans.map(({ startMs, sent, received }, at) => {
          if (sent + received === 0n) return false;
          const [low, high, place] = [
            height(received),
            height(sent),
            { x: at + 0.12, width: 0.76 },
          ];
          const tip = `sent ${units.show(sent, asset)}, received ${units.show(received, asset)}`;
          return h(
            'g',
            { 'data-key': startMs },
            h('title', {}, `${new Date(startMs).toLocaleTimeString()}: ${tip}`),
            h('rect.received', { ...place, y: 100 - low, height: low }),
            h('rect.sent', { ...place, y: 100 - low - high, height: high }),
          );
        }),
      ),
      h('div.axis', {}, h('span', {}, `${range} ago`), h('span', {}, 'now')),
      figures([
        ['Sent', amount(session, total('sent'), asset), 'sent'],
        ['Received', amount(session, total('received'), asset), 'received'],
      ]),
    ),
  );
}
