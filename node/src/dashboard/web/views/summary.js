/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */

import { h } from '../dom.js';
import { balance } from '../reads.js';
import { ETH } from '../units.js';
import { amount, answered, badge, duration } from './parts.js';

/** @type {Record<string, [text: string, tone: string] | undefined>} */
const STATUSES = {
  ok: ['In sync', 'good'],
  starting: ['Starting', 'busy'],
  degraded: ['Degraded', 'busy'],
  behind: ['Behind', 'bad'],
};

/**
 * The node's own balances, and how the chain stands.
 * @param {Session} session
 */
export function summary(session) {
  const answer = balance(session);
  const all = answer.value?.assets ?? [];
  const used = all.filter((it) => it.spendable + it.locked + it.receivable + it.inDispute > 0n);
  const assets = used.length > 0 ? used : all.slice(0, 1);
  /** @param {'spendable' | 'locked' | 'receivable' | 'inDispute'} field */
  const sums = (field) =>
    answered(answer, () =>
      assets.map((it) => h('p.big', {}, amount(session, it[field], it.asset))),
    );
  return h(
    'section.summary',
    { 'aria-label': 'Summary', 'data-key': 'summary' },
    tile('key.mine', 'Can send', sums('spendable'), 'Free for new payment channels'),
    tile('key.locked', 'Locked', sums('locked'), 'Yours, but held for now'),
    assets.some((it) => it.inDispute > 0n) &&
      tile('problem', 'In dispute', sums('inDispute'), 'Yours, being settled on chain'),
    tile('key.theirs', 'Can receive', sums('receivable'), 'Free for new channels to you'),
    chain(session),
  );
}

/** @param {Session} session */
function chain(session) {
  const { health, info } = session.state;
  const name = `Chain ${info?.chainId}`;
  if (!health?.chain) return tile('chain', name, [], badge('Unknown'));
  const { head, lagBlocks, lagSeconds, gasBalance } = health.chain;
  const [text, tone] = STATUSES[health.status] ?? [health.status, 'busy'];
  // `/health` may be minutes behind the wallet.
  const native = balance(session).value?.assets[0];
  const gas = native?.inGasAccount ?? native?.onChain;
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
    h('span', {}, amount(session, gas ?? BigInt(gasBalance), ETH), ' for gas'),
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
    { role: 'group', 'aria-label': name, 'data-key': name },
    h(`h2.${kind}`, {}, name),
    values,
    h('p.quiet', {}, note),
  );
}
