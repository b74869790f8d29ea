// Connecting to a peer, and opening a ledger or a payment channel.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address, Connected, Quote, Terms } from './types.js' */

import { start } from './calls.js';
import { ask } from './dialog.js';
import {
  address,
  amountField,
  deposit,
  echo,
  partyField,
  required,
  terms,
  termsFields,
  theirDeposit,
} from './fields.js';
import { describeLimit } from './limits.js';
import { short } from './views/parts.js';

const MILLION = 1_000_000n;

/** @param {Session} session */
export function connectPeer(session) {
  ask({
    title: 'Connect a peer',
    intro: ['Its operator finds the multiaddr on its dashboard, or with nitro info.'],
    fields: [
      { name: 'multiaddr', label: 'Multiaddr', hint: 'Like /dns/hub.example/tcp/3005/p2p/16Uiu2…' },
    ],
    verb: 'Connect',
    async run(form) {
      return `Connected to ${short(await connect(session, form.value('multiaddr', required)))}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {Address} [peer]
 */
export function openLedger(session, peer) {
  ask({
    title: 'Open a ledger',
    intro: ['A ledger is a deposit on chain, shared with one peer. It funds payment channels.'],
    fields: [
      partyField(session, 'Peer', peer),
      amountField(session, 'Your deposit', 'What you can send, like 1eth.'),
      {
        name: 'theirs',
        label: 'Their deposit',
        hint: 'Optional. What you can receive, if the peer agrees to lock it.',
        echo: (form) => form.text('theirs') && echo(session, theirDeposit(session, form)),
      },
      ...termsFields(session),
    ],
    verb: 'Deposit',
    async run(form) {
      const { amount, asset } = deposit(session, form);
      const theirAmount = theirDeposit(session, form).amount;
      const params = { counterparty: await party(session, form), amount, theirAmount, asset };
      const capacityFee = await capacityFeeOf(session, params);
      const { units } = session.state;
      const opening = {
        what: `Open a ledger of ${units.show(amount, asset)} with ${short(params.counterparty)}`,
        method: 'nitro_createLedgerChannel',
        params: { ...params, ...terms(form), capacityFee },
      };
      /** @param {Form} form */
      const run = async (form) => {
        const isOpen = await start(session, form, opening);
        return isOpen ? 'The ledger is open.' : 'The ledger is being opened.';
      };
      if (capacityFee === 0n) return run(form);

      return {
        title: `Pay a fee of ${units.show(capacityFee, asset)}?`,
        intro: [
          `That is what ${short(params.counterparty)} charges for locking ${units.show(theirAmount, asset)} toward you. `,
          'It is deposited on top, and is not returned when the ledger closes.',
        ],
        verb: 'Pay and deposit',
        run,
      };
    },
  });
}

/**
 * @param {Session} session
 * @param {Address} [payee]
 */
export function openChannel(session, payee) {
  const { state } = session;
  const limits = state.token?.limits?.map(({ asset }) => ` ${describeLimit(state, asset)}`) ?? [];
  ask({
    title: 'Open a payment channel',
    intro: [
      'It locks part of a ledger for one payee, without a transaction. What you do not pay comes back when it closes.',
      ...limits,
    ],
    fields: [
      partyField(session, 'Payee', payee),
      amountField(session, 'Amount', 'The most that it can pay, like 0.1eth.'),
      {
        name: 'hubs',
        label: 'Hubs',
        isExtra: true,
        hint: 'Addresses, in order from you. Left empty, the node finds a route.',
      },
      ...termsFields(session),
    ],
    verb: 'Open',
    async run(form) {
      const { amount, asset } = deposit(session, form);
      const intermediaries = form.value('hubs', (text) => text.match(/[^\s,;]+/g)?.map(address));
      const payee = await party(session, form);
      const params = { payee, amount, asset, intermediaries, ...terms(form) };
      const quote = /** @type {Quote} */ (await session.call('nitro_quoteChannel', params));
      const [fee, size] = [quote.fee, amount].map((sum) => session.state.units.show(sum, asset));
      const opening = {
        what: `Open a channel of ${size} to ${short(payee)}`,
        method: 'nitro_createPaymentChannel',
        params: { ...params, intermediaries: quote.intermediaries, maxFee: quote.fee },
      };
      /** @param {Form} form */
      const run = async (form) => {
        const isOpen = await start(session, form, opening);
        return isOpen ? 'The channel is open.' : 'The channel is being opened.';
      };
      if (quote.fee === 0n) return run(form);

      return {
        title: `Pay a fee of ${fee}?`,
        intro: [
          `That is the price of a channel of ${size} to ${short(payee)}, through `,
          quote.intermediaries.map(short).join(', '),
          '. It comes on top, and is not returned when the channel closes. If the price rises meanwhile, nothing opens and nothing is paid.',
        ],
        verb: 'Pay and open',
        run,
      };
    },
  });
}

/**
 * The peer's fee for its deposit. Without its terms, as in go-nitro's dialect, we offer none.
 * @param {Session} session
 * @param {{ counterparty: Address, theirAmount: bigint, asset: Address }} ledger
 */
export async function capacityFeeOf(session, { counterparty, theirAmount, asset }) {
  if (theirAmount === 0n) return 0n;
  /** @type {Promise<Terms>} */
  const asking = session.call('nitro_requestTerms', { hub: counterparty });
  const offers = (await asking.catch(() => undefined))?.assets;
  const offer = offers?.find((offer) => offer.asset.toLowerCase() === asset.toLowerCase());
  return (theirAmount * BigInt(offer?.capacityFeePpm ?? 0) + MILLION - 1n) / MILLION;
}

/**
 * @param {Session} session
 * @param {string} multiaddr
 */
async function connect(session, multiaddr) {
  return /** @type {Connected} */ (await session.call('nitro_connectPeer', { multiaddr })).address;
}

/**
 * The address that was typed. For a multiaddr, it connects and gives that node's address.
 * @param {Session} session
 * @param {Form} form
 */
async function party(session, form) {
  const text = form.text('party');
  return text.startsWith('/') ? connect(session, text) : form.value('party', address);
}
