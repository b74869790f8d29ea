// Finds the newest entries of one sort in the node's journal.
//
// The node lists its journal oldest first and without a filter, and it may hold millions of entries.
// So a search narrows the time down with the totals, and lists only the minutes that may match.

/** @import { Session } from './session.js' */
/** @import { Entry, Flows, Journal, Totals } from './types.js' */

/**
 * @typedef {object} Search
 * @property {(keyof Flows)[]} sums The totals to which a matching entry adds.
 * @property {(entry: Entry) => boolean} matches
 * @property {string} [since]
 * @property {string} [until]
 */

/**
 * @typedef {object} Found
 * @property {Entry[]} entries Newest first.
 * @property {boolean} isWhole The journal has no older match.
 * @property {string} fingerprint The search's totals. While they stay the same, so does its result.
 */

const MINUTE_MS = 60_000;
const MOST_FOUND = 10;
/** How many parts each step splits its time into. */
const PARTS = 60;
const PAGE = 1000;
/** A search gives up after this many calls, or once it has read this many entries. */
const [MOST_CALLS, MOST_READ] = [60, 10_000];

/**
 * @param {Session} session
 * @param {Search} search
 * @param {Found | undefined} earlier What the same search found last time.
 * @returns {Promise<Found>}
 */
export async function newestEntries(session, { sums, matches, since, until }, earlier) {
  /** @type {Totals} */
  const whole = await session.read('nitro_getTotals', { since, until, top: 0 });
  const fingerprint = whole.assets.flatMap(({ total }) => sums.map((sum) => total[sum])).join();
  if (earlier && fingerprint === earlier.fingerprint) return earlier;

  /** @type {Entry[]} */
  const entries = [];
  /** The times still to search, oldest first. */
  const spans = [{ start: Date.parse(whole.since), end: Date.parse(whole.until) }];
  const budget = { calls: MOST_CALLS, entries: MOST_READ };
  while (entries.length <= MOST_FOUND && budget.calls > 0) {
    const span = spans.pop();
    if (!span) break;
    budget.calls -= 1;
    if (span.end - span.start > MINUTE_MS) {
      spans.push(...(await activeParts(session, span, sums)));
      continue;
    }
    const listed = await entriesOf(session, span, budget.entries);
    if (!listed) return { entries, isWhole: false, fingerprint };
    budget.entries -= listed.length;
    entries.push(...listed.filter(matches).reverse());
  }
  const isWhole = spans.length === 0 && entries.length <= MOST_FOUND;
  return { entries: entries.slice(0, MOST_FOUND), isWhole, fingerprint };
}

/** @typedef {{ start: number, end: number }} Span In milliseconds, on whole minutes. */

/** @param {Span} span */
function asPeriod({ start, end }) {
  return { since: new Date(start).toISOString(), until: new Date(end).toISOString() };
}

/**
 * The parts of a span in which any of the sums changed, oldest first.
 * @param {Session} session
 * @param {Span} span
 * @param {(keyof Flows)[]} sums
 * @returns {Promise<Span[]>}
 */
async function activeParts(session, span, sums) {
  const partMs = MINUTE_MS * Math.ceil((span.end - span.start) / MINUTE_MS / PARTS);
  const params = { ...asPeriod(span), bucket: partMs / 1000, top: 0 };
  /** @type {Totals} */
  const { assets } = await session.read('nitro_getTotals', params);
  const starts = assets
    .flatMap(({ buckets }) => buckets)
    .filter(({ total }) => sums.some((sum) => total[sum]))
    .map(({ start }) => Date.parse(start));
  return [...new Set(starts)]
    .sort((a, b) => a - b)
    .map((start) => ({ start, end: Math.min(start + partMs, span.end) }));
}

/**
 * All the entries of a span, oldest first, or nothing if it has more than about `most`.
 * @param {Session} session
 * @param {Span} span
 * @param {number} most
 */
async function entriesOf(session, span, most) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {string | null | undefined} */
  let after;
  while (after !== null) {
    if (entries.length >= most) return undefined;
    /** @type {Journal} */
    const page = await session.read('nitro_listEntries', { ...asPeriod(span), after, limit: PAGE });
    entries.push(...page.items);
    after = page.next;
  }
  return entries;
}
