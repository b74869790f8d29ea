// Sending from the wallet, refunding a sale, and buying receiving capacity.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address, LedgerChannel, Sale, Transfer } from './types.js' */

import { change, start } from './calls.js';
import { ask } from './dialog.js';
import { address, echo } from './fields.js';
import { capacityFeeOf } from './opening.js';
import { storage } from './token.js';
import { short } from './views/parts.js';

const TRANSFERS_KEY = 'nitro transfers';
const KEPT_TRANSFERS = 10;

/** The ids of the transfers that this tab has asked for, newest first. @type {string[]} */
export const transferIds = JSON.parse(storage()?.getItem(TRANSFERS_KEY) ?? '[]');

/** @param {string} transferId */
function remember(transferId) {
  if (transferIds.includes(transferId)) return;
  transferIds.unshift(transferId);
  transferIds.splice(KEPT_TRANSFERS);
  storage()?.setItem(TRANSFERS_KEY, JSON.stringify(transferIds));
}

/**
 * @param {Session} session
 * @param {Address} asset
 */
export function send(session, asset) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) =>
    form.text('amount').toLowerCase() === 'all'
      ? undefined
      : form.value('amount', (text) => units.read(text, asset)).amount;
  /** @param {bigint | undefined} amount */
  const show = (amount) =>
    amount === undefined
      ? `all the ${units.symbol(asset)} that can be spared`
      : units.show(amount, asset);
  ask({
    title: `Send ${units.symbol(asset)} from the wallet`,
    intro: ['It costs gas. The gas reserve stays, so that the node can defend its ledgers.'],
    fields: [
      { name: 'to', label: 'To', hint: 'An address on this chain.' },
      {
        name: 'amount',
        label: 'Amount',
        hint: 'An amount, or all.',
        echo: (form) => `= ${show(read(form))}`,
      },
    ],
    verb: 'Review',
    async run(form) {
      const [to, amount] = [form.value('to', address), read(form)];
      return {
        title: `Send ${show(amount)}?`,
        intro: [`It goes to ${to}, and cannot be taken back.`],
        verb: 'Send',
        async run(form) {
          const params = { to, asset, ...(amount === undefined ? { all: true } : { amount }) };
          const what = `Send ${show(amount)} to ${short(to)}`;
          // The key is the transfer's id, so the wallet finds the transfer even if the answer is lost.
          remember(form.key);
          const sending = change(session, form, { what, method: 'nitro_sendFromWallet', params });
          const transfer = /** @type {Transfer} */ (await sending);
          return `Sending ${units.show(transfer.amount, asset)} to ${short(to)}.`;
        },
      };
    },
  });
}

/**
 * @param {Session} session
 * @param {Sale} sale
 */
export function refund(session, { saleId, payer, asset, amount: kept, refunded }) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) =>
    form.value('amount', (text) => {
      const typed = units.read(text, asset);
      if (typed.amount > kept) throw new Error(`the sale has kept only ${units.show(kept, asset)}`);
      if (typed.amount === 0n) throw new Error('a refund must be above zero');
      return typed;
    });
  ask({
    title: `Refund sale ${saleId}`,
    intro: [
      `${short(payer)} gets it as credit if its channel is open, and otherwise by a transfer from the wallet, which costs gas.`,
    ],
    fields: [
      {
        name: 'amount',
        label: 'Amount',
        value: units.show(kept, asset),
        echo: (form) => echo(session, read(form)),
      },
    ],
    verb: 'Refund',
    async run(form) {
      const { amount } = read(form);
      const sum = `${units.show(amount, asset)} to ${short(payer)}`;
      const params = { saleId, total: refunded + amount };
      const order = {
        what: `Refund ${sum}`,
        method: 'nitro_refundSale',
        params,
        isRepeatable: true,
      };
      const { transferId } = /** @type {Sale} */ (await change(session, form, order));
      if (!transferId) return `Refunded ${sum}.`;
      remember(transferId);
      return `Refunding ${sum} from the wallet.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
export function buyCapacity(session, { channelId, counterparty, asset }) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) => form.value('amount', (text) => units.read(text, asset));
  const hint = 'How much more you want to be able to receive.';
  ask({
    title: `Buy capacity from ${short(counterparty)}`,
    intro: ['The hub deposits it into the ledger. You see its fee before you buy.'],
    fields: [{ name: 'amount', label: 'Amount', hint, echo: (form) => echo(session, read(form)) }],
    verb: 'Get the price',
    async run(form) {
      const { amount } = read(form);
      const maxFee = await capacityFeeOf(session, { counterparty, theirAmount: amount, asset });
      const [size, fee] = [amount, maxFee].map((sum) => units.show(sum, asset));
      return {
        title: `Buy ${size} of capacity for ${fee}?`,
        intro: ['The fee comes out of your balance in the ledger. A purchase cannot be cancelled.'],
        verb: 'Buy',
        async run(form) {
          const [what, params] = [`Buy ${size} of capacity`, { channelId, amount, maxFee }];
          const isDone = await start(session, form, { what, method: 'nitro_buyCapacity', params });
          return `${isDone ? 'Bought' : 'Buying'} ${size} of capacity.`;
        },
      };
    },
  });
}
