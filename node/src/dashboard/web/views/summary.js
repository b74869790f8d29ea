/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { LedgerChannel } from '../types.js' */

import { h } from '../dom.js';
import { ETH } from '../units.js';
import { amount, badge, duration } from './parts.js';

/** @type {Record<string, [text: string, tone: string] | undefined>} */
const STATUSES = {
  ok: ['In sync', 'good'],
  starting: ['Starting', 'busy'],
  degraded: ['Degraded', 'busy'],
  behind: ['Behind', 'bad'],
};

/**
 * The sums over the open ledgers, and how the chain stands.
 * @param {Session} session
 * @param {LedgerChannel[]} ledgers
 */
export function summary(session, ledgers) {
  const open = ledgers.filter((ledger) => ledger.status === 'Open');
  const assets = open.length > 0 ? [...new Set(open.map((ledger) => ledger.asset))].sort() : [ETH];
  /** @param {'myBalance' | 'locked' | 'theirBalance'} field */
  const sums = (field) =>
    assets.map((asset) => {
      const sum = open.reduce(
        (sum, ledger) => (ledger.asset === asset ? sum + ledger[field] : sum),
        0n,
      );
      return h('p.big', {}, amount(session, sum, asset));
    });
  return h(
    'section.summary',
    { 'aria-label': 'Summary', 'data-key': 'summary' },
    tile('key.mine', 'Can send', sums('myBalance'), 'Yours in open ledgers'),
    tile('key.locked', 'Locked', sums('locked'), 'Held by payment channels'),
    tile('key.theirs', 'Can receive', sums('theirBalance'), "Your peers' side of the ledgers"),
    chain(session),
  );
}

/** @param {Session} session */
function chain(session) {
  const { health, info } = session.state;
  const name = `Chain ${info?.chainId}`;
  if (!health?.chain) return tile('chain', name, [], badge('Unknown'));
  const { head, lagBlocks, lagSeconds, gasBalance, shortOfGas } = health.chain;
  const [text, tone] = STATUSES[health.status] ?? [health.status, 'busy'];
  const lag =
    health.status !== 'ok' &&
    (lagBlocks > 0 || lagSeconds > 0) &&
    h('p.quiet', {}, `${lagBlocks} blocks unread, last read ${duration(lagSeconds * 1000)} ago`);
  return tile(
    'chain',
    name,
    [
      h('p.line', {}, h('span.big', {}, `Block ${head.toLocaleString('en')}`), badge(text, tone)),
      lag,
    ],
    h(
      shortOfGas ? 'span.problem' : 'span',
      {},
      amount(session, BigInt(gasBalance), ETH),
      ' for gas',
    ),
  );
}

/**
 * @param {string} kind
 * @param {string} name
 * @param {Child[]} values
 * @param {Child} note
 */
function tile(kind, name, values, note) {
  return h(
    'div.tile',
    { role: 'group', 'aria-label': name },
    h(`h2.${kind}`, {}, name),
    values,
    h('p.quiet', {}, note),
  );
}
