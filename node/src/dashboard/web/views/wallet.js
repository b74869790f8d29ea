// What the node has on chain, and what it has sent from there.

/** @import { Session } from '../session.js' */
/** @import { AssetBalance } from '../types.js' */

import { h } from '../dom.js';
import { send } from '../funds.js';
import { balance } from '../reads.js';
import { ETH } from '../units.js';
import {
  action,
  amount,
  answered,
  columns,
  copyable,
  figures,
  heading,
  panel,
  words,
} from './parts.js';
import { transfers } from './transfers.js';

/** @param {Session} session */
export function wallet(session) {
  const { me, info } = session.state;
  const assets = panel(
    'Wallet',
    [],
    h('p.empty', {}, `To fund it, send on chain ${info?.chainId} to `, copyable(me, me)),
    answered(balance(session, true), ({ assets, problem }) => [
      problem && h('p.empty.problem', {}, words(problem)),
      h(
        'ul.rows',
        {},
        assets.map((asset) => assetRow(session, asset)),
      ),
    ]),
  );
  return [columns([assets], [transfers(session)])];
}

/**
 * @param {Session} session
 * @param {AssetBalance} balance
 */
function assetRow(
  session,
  { asset, onChain, inGasAccount, gasReserve, spendable, locked, inDispute },
) {
  const symbol = session.state.units.symbol(asset);
  const show = (/** @type {bigint | null} */ sum) =>
    sum === null ? 'unknown' : amount(session, sum, asset);
  const look = { text: 'Send…', label: `Send ${symbol}` };
  return h(
    'li',
    { 'data-key': asset },
    heading(
      [!!onChain && action(session, 'admin', look, () => send(session, asset))],
      h('span.big', {}, onChain === null ? `${symbol}: unknown` : show(onChain)),
      h('span.quiet', {}, 'on chain'),
      asset !== ETH && h('span.quiet', {}, 'token ', copyable(asset)),
    ),
    figures([
      asset === ETH && ['Gas reserve', show(gasReserve)],
      inGasAccount !== null && ['In the gas account', show(inGasAccount)],
      ['Free in ledgers', show(spendable), 'mine'],
      ['Locked in ledgers', show(locked), 'locked'],
      inDispute > 0n && ['In dispute', show(inDispute)],
    ]),
  );
}
