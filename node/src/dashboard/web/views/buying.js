// A buyer's view: what it has bought, and what its tokens may still spend.

/** @import { Session } from '../session.js' */
/** @import { Address, Page, Purchase, Totals } from '../types.js' */
/** @import { Chart } from './chart.js' */
/** @typedef {{ payee: Address, token: string | null, asset: Address, count: number, amount: bigint, fee: bigint }} Group */

import { h } from '../dom.js';
import { bounds, chosen } from '../period.js';
import { approvals } from './approvals.js';
import { chart } from './chart.js';
import { Listing, periodNote } from './listing.js';
import {
  amount,
  answered,
  badge,
  columns,
  copyable,
  counted,
  empty,
  figures,
  heading,
  idLink,
  link,
  panel,
  party,
  when,
} from './parts.js';
import { budget } from './security.js';
import { Timeline } from './timeline.js';

const PAGE = 1000;
/** The node has no totals by seller or token, so the page adds up a period of at most this many. */
const MOST_ADDED = 5000;

/** @type {Timeline<Purchase>} */
const timeline = new Timeline('purchases', 'nitro_listPurchases');
const lists = { seller: new Listing('sellers', 5), token: new Listing('spenders', 5) };
const budgetList = new Listing('budgets', 5);

/** @param {Session} session */
export function buying(session) {
  const purchases = timeline.show(
    session,
    {},
    {
      none: 'No purchases in this period. nitro fetch buys a request.',
      row: (purchase) => purchaseRow(session, purchase),
    },
  );
  /** @type {Chart} */
  const spent = {
    name: 'Spending',
    series: [{ name: 'Spent', kind: 'sent', of: ({ purchases }) => purchases }],
    more: ({ asset, total }) => [
      ['Purchases', total.purchaseCount.toLocaleString('en')],
      ['Fees to hubs', amount(session, total.channelFeesPaid + total.capacityFeesPaid, asset)],
    ],
  };
  return [
    approvals(session),
    columns(
      [chart(session, spent), panel('Purchases', [periodNote()], purchases)],
      [budgets(session), spending(session, 'seller'), spending(session, 'token')],
    ),
  ];
}

/**
 * @param {Session} session
 * @param {Purchase} purchase
 */
function purchaseRow(session, purchase) {
  const { purchaseId, method, url, kind, payee, asset, fee, token, channelId, requestId } =
    purchase;
  return h(
    'li',
    { 'data-key': purchaseId },
    heading(
      [],
      h('bdi.who', {}, url === null ? `Purchase ${purchaseId}` : `${method ?? ''} ${url}`),
      kind === 'Exact' && badge('x402'),
      figures([
        ['Cost', amount(session, purchase.amount, asset)],
        fee > 0n && ['Fee', amount(session, fee, asset)],
      ]),
    ),
    h(
      'div.line.quiet',
      {},
      party(payee),
      h('bdi', {}, `by ${token ?? 'admin.token'}`),
      when(purchase.createdAt),
      channelId && idLink('channel', channelId),
      copyable(requestId, 'request id'),
    ),
  );
}

/**
 * @param {Session} session
 * @param {'seller' | 'token'} by
 */
function spending(session, by) {
  const { period } = chosen;
  const answer = session.queries.get(
    `spending ${period.name}`,
    () => addUp(session, bounds(period).since),
    { idleMs: 60_000, busyMs: 30_000 },
  );
  /** @param {Group} group */
  const row = ({ payee, token, asset, count, amount: sum, fee }) =>
    h(
      'li',
      {},
      h('span.who', {}, by === 'seller' ? party(payee) : h('bdi', {}, token ?? 'admin.token')),
      figures([
        [counted(count, 'purchase'), amount(session, sum, asset)],
        fee > 0n && ['Fees', amount(session, fee, asset)],
      ]),
    );
  const tooMany = `This period has over ${counted(MOST_ADDED, 'purchase')}. Choose a shorter one, or run nitro spending --by ${by}.`;
  return panel(
    `By ${by}`,
    [periodNote()],
    answered(answer, (groups) =>
      groups
        ? lists[by].show(session, groups[by], { none: empty('Nothing in this period.'), row })
        : empty(tooMany),
    ),
  );
}

/**
 * The sums of all the period's purchases, highest first in each asset. Null if there are too many.
 * @param {Session} session
 * @param {string} since
 */
async function addUp(session, since) {
  /** @type {Totals} */
  const { assets } = await session.read('nitro_getTotals', { since, top: 0 });
  if (assets.reduce((sum, { total }) => sum + total.purchaseCount, 0) > MOST_ADDED) return null;
  /** @type {Purchase[]} */
  const all = [];
  /** @type {string | null | undefined} */
  let after;
  for (let calls = 0; after !== null; calls++) {
    if (calls * PAGE >= MOST_ADDED) return null;
    /** @type {Page<Purchase>} */
    const page = await session.read('nitro_listPurchases', { since, after, limit: PAGE });
    all.push(...page.items);
    after = page.next;
  }
  return { seller: grouped(all, (it) => it.payee), token: grouped(all, (it) => it.tokenId) };
}

/**
 * @param {Purchase[]} purchases
 * @param {(purchase: Purchase) => string | null} keyOf
 */
function grouped(purchases, keyOf) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  for (const purchase of purchases) {
    const key = `${purchase.asset} ${keyOf(purchase)}`;
    const { count = 0, amount = 0n, fee = 0n } = groups.get(key) ?? {};
    groups.set(key, {
      ...purchase,
      count: count + 1,
      amount: amount + purchase.amount,
      fee: fee + purchase.fee,
    });
  }
  return [...groups.values()].sort(
    (a, b) => a.asset.localeCompare(b.asset) || Number(b.amount - a.amount),
  );
}

/** @param {Session} session */
function budgets(session) {
  const { state } = session;
  const isAdmin = state.allows('admin');
  const tokens = isAdmin ? state.accessTokens : state.token ? [state.token] : [];
  return panel(
    'Budgets',
    [],
    budgetList.show(
      session,
      tokens.filter((token) => token.limits),
      {
        none: isAdmin
          ? empty(
              'No token has a spending limit. Create one under ',
              link('security', 'Security'),
              '.',
            )
          : empty("Only an admin token sees other tokens' budgets."),
        row: ({ tokenId, name, limits }) =>
          h(
            'li',
            { 'data-key': tokenId },
            h('bdi.who', {}, name),
            limits?.flatMap((limit) => budget(session, limit)),
          ),
      },
    ),
  );
}
