// The search of the journal, over more time than a real node can live through in a test.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { newestEntries } from '../../../src/dashboard/web/journal.js';

const MINUTE_MS = 60_000;
const YEAR = 525_600;
/** @type {import('../../../src/dashboard/web/journal.js').Search} */
const TRANSFERS = { sums: ['transfers'], matches: ({ kind }) => kind === 'Transfer' };

/**
 * A node that has lived for a year, with `salesEach` entries of sales before each transfer.
 * @param {number[]} minutes Those with a transfer.
 * @param {number} salesEach
 */
function node(minutes, salesEach = 1) {
  const iso = (/** @type {number} */ minute) => new Date(minute * MINUTE_MS).toISOString();
  /** @type {(start: number, end: number) => number[]} */
  const between = (start, end) => minutes.filter((minute) => start <= minute && minute < end);
  const session = {
    calls: 0,
    /** @type {(method: string, params: Record<string, string | undefined>) => Promise<object>} */
    async read(method, { since = iso(0), until = iso(YEAR), bucket, after = '0' }) {
      session.calls += 1;
      const [start, end] = [Date.parse(since) / MINUTE_MS, Date.parse(until) / MINUTE_MS];
      if (method === 'nitro_listEntries') {
        const all = between(start, end).flatMap((entryId) => [
          ...Array(salesEach).fill({ kind: 'Sale' }),
          { kind: 'Transfer', entryId },
        ]);
        const next = Number(after) + 1000;
        return {
          items: all.slice(Number(after), next),
          next: next < all.length ? `${next}` : null,
        };
      }
      /** @type {(start: number, end: number) => object} */
      const total = (start, end) => ({ transfers: BigInt(between(start, end).length) });
      const buckets = [];
      for (let at = start, width = Number(bucket) / 60; bucket && at < end; at += width)
        buckets.push({ start: iso(at), total: total(at, Math.min(at + width, end)) });
      return { since, until, assets: [{ total: total(start, end), buckets }] };
    },
  };
  return /** @type {typeof session & import('../../../src/dashboard/web/session.js').Session} */ (
    /** @type {unknown} */ (session)
  );
}

test('every transfer of a year is found, newest first, and not searched for twice', async () => {
  const minutes = [0, 59, 60, 8759, 8760, 300_001, YEAR - 1];
  const session = node(minutes, 1200);
  const found = await newestEntries(session, TRANSFERS, undefined);
  assert.deepEqual(
    found.entries.map(({ entryId }) => entryId),
    minutes.toReversed(),
  );
  assert(found.isWhole);

  session.calls = 0;
  assert.equal(await newestEntries(session, TRANSFERS, found), found);
  assert.equal(session.calls, 1);
});

test('a search stops at ten entries or at its budget, and says that there may be more', async () => {
  const daily = Array.from({ length: 365 }, (_, day) => day * 1440);
  for (const [search, salesEach, count] of /** @type {const} */ ([
    [TRANSFERS, 1, 10],
    [TRANSFERS, 3999, 2],
    [{ ...TRANSFERS, matches: () => false }, 1, 0],
  ])) {
    const session = node(daily, salesEach);
    const { entries, isWhole } = await newestEntries(session, search, undefined);
    assert.deepEqual(
      entries.map(({ entryId }) => entryId),
      daily.toReversed().slice(0, count),
    );
    assert(!isWhole && session.calls < 75);
  }
});
