// What the user can do with a channel, an objective or an approval that exists.

/** @import { Action, Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Approval, LedgerChannel, Objective, Paid, PaymentChannel } from './types.js' */

import { change, start } from './calls.js';
import { ask } from './dialog.js';
import { echo } from './fields.js';
import { describeLimit } from './limits.js';
import { Refusal } from './socket.js';
import { short } from './views/parts.js';

const LEDGER_IN_USE = 1008;
/** How long a form waits for the payee to confirm a payment. */
const PAYEE_WAIT_MS = 2000;

/**
 * @param {Session} session
 * @param {PaymentChannel} channel
 */
export function pay(session, { channelId, payee, asset, remaining }) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) => form.value('amount', (text) => units.read(text, asset));
  const limit = describeLimit(session.state, asset);
  const hint = limit
    ? `The channel holds ${units.show(remaining, asset)}.`
    : `Up to ${units.show(remaining, asset)}.`;
  ask({
    title: `Pay ${short(payee)}`,
    intro: [`Over channel ${short(channelId)}. A payment cannot be taken back. `, limit],
    fields: [
      { name: 'amount', label: 'Amount', hint, echo: (form) => echo(session, read(form)) },
      { name: 'reference', label: 'Reference', hint: 'Optional. Tells the payee what it is for.' },
    ],
    verb: 'Pay',
    async run(form) {
      const { amount } = read(form);
      const reference = form.text('reference') || undefined;
      const what = `Pay ${units.show(amount, asset)} to ${short(payee)}`;
      const params = { channelId, amount, reference };
      const paying = change(session, form, { what, method: 'nitro_pay', params });
      const { paid } = /** @type {Paid} */ (await paying);
      // The payment is stored, so closing the form during the wait must not leave an open order.
      form.release(form.isOpen);
      const sum = `${units.show(amount, asset)} to ${short(payee)}`;
      return (await isConfirmed(session, channelId, paid))
        ? `Paid ${sum}.`
        : `Sent ${sum}: waiting for the payee. The node keeps trying, so do not pay again.`;
    },
  });
}

/**
 * Whether the payee soon has the payments up to `total`. Paying a total that has been reached pays nothing.
 * @param {Session} session
 * @param {PaymentChannel['channelId']} channelId
 * @param {bigint} total
 */
function isConfirmed(session, channelId, total) {
  return Promise.race([
    session.read('nitro_pay', { channelId, total, waitForPayee: true }).then(
      () => true,
      () => false,
    ),
    new Promise((resolve) => setTimeout(resolve, PAYEE_WAIT_MS, false)),
  ]);
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
export function topUp(session, { channelId, counterparty, asset }) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) => form.value('amount', (text) => units.read(text, asset));
  const hint = `In ${units.symbol(asset)}, from this node's address on chain.`;
  ask({
    title: `Add to the ledger with ${short(counterparty)}`,
    intro: ['It costs gas, and counts once it is confirmed. Payment channels go on meanwhile.'],
    fields: [{ name: 'amount', label: 'Amount', hint, echo: (form) => echo(session, read(form)) }],
    verb: 'Deposit',
    async run(form) {
      const params = { channelId, amount: read(form).amount };
      const sum = units.show(params.amount, asset);
      const what = `Deposit ${sum} into the ledger with ${short(counterparty)}`;
      const method = 'nitro_depositToLedger';
      const isDone = await start(session, form, { what, method, params });
      return `${isDone ? 'Deposited' : 'Depositing'} ${sum}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {LedgerChannel} ledger
 */
export function withdraw(session, { channelId, counterparty, asset, myBalance, locked }) {
  const { units } = session.state;
  const hasChannels = locked > 0n;
  /** @param {Form} form */
  const read = (form) =>
    form.text('amount').toLowerCase() === 'all'
      ? undefined
      : form.value('amount', (text) => units.read(text, asset));
  /** @param {Form} form */
  const echoed = (form) => {
    const typed = read(form);
    return typed
      ? echo(session, typed)
      : `= your whole balance${hasChannels ? ', with any takings' : ''}`;
  };
  const hint = `An amount, or all. ${units.show(myBalance, asset)} is yours${hasChannels ? ' outside payment channels' : ''}.`;
  ask({
    title: `Withdraw from the ledger with ${short(counterparty)}`,
    intro: [
      "One transaction pays it to this node's address, and a new ledger with the rest replaces this one. ",
      hasChannels &&
        'Payment channels stay open, except those whose takings you withdraw. Their buyers open new ones.',
    ],
    fields: [
      { name: 'amount', label: 'Amount', hint, echo: echoed },
      {
        name: 'drain',
        label: 'Payment channels',
        isExtra: true,
        choices: [
          ['', 'Keep them open'],
          ['drain', 'Drain: close them all first'],
        ],
      },
    ],
    verb: 'Withdraw',
    async run(form) {
      const params = { channelId, amount: read(form)?.amount, drain: form.text('drain') !== '' };
      const sum = params.amount === undefined ? 'your balance' : units.show(params.amount, asset);
      const what = `Withdraw ${sum} from the ledger with ${short(counterparty)}`;
      const method = 'nitro_withdrawFromLedger';
      const isDone = await start(session, form, { what, method, params });
      return `${isDone ? 'Withdrew' : 'Withdrawing'} ${sum}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 * @param {boolean} force
 */
export function close(session, channel, force) {
  const drain = !force && 'counterparty' in channel && channel.locked > 0n;
  ask(closing(session, channel, { force, drain }));
}

/**
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 * @param {{ force: boolean, drain: boolean }} how
 * @returns {Action}
 */
function closing(session, channel, { force, drain }) {
  const isLedger = 'counterparty' in channel;
  const { channelId } = channel;
  const mayForce = !force && session.state.allows('admin');
  const name = `${isLedger ? 'ledger' : 'channel'} ${short(channelId)}`;
  const agreed = isLedger
    ? 'Both balances are paid out on chain.'
    : 'What was paid goes to the payee, and the rest back to the payer. It needs no transaction.';
  const drained = `This ledger still funds payment channels. Draining closes them all first, also those
    that others opened. Both balances are then paid out on chain.`;
  const forced = `This settles on chain without anyone's help. It costs gas, holds the money until the
    challenge period has ended, and cannot be undone. ${
      isLedger
        ? 'The payment channels that this ledger funds end with it.'
        : 'It may take the ledger that funds it to the chain too.'
    }`;
  return {
    title: force ? `Force ${name} closed?` : `Close ${name}?`,
    intro: [force ? forced : drain ? drained : agreed],
    verb: force ? 'Force close' : drain ? 'Drain and close' : 'Close',
    isDangerous: force,
    instead: mayForce
      ? { label: 'Force instead…', run: () => close(session, channel, true) }
      : undefined,
    async run(form) {
      const method = isLedger ? 'nitro_closeLedgerChannel' : 'nitro_closePaymentChannel';
      const what = force ? `Force ${name} closed` : `Close ${name}`;
      const params = { channelId, force, drain: drain || undefined };
      try {
        await change(session, form, { what, method, params });
      } catch (error) {
        // A channel has opened since the form did.
        const isInUse = error instanceof Refusal && error.code === LEDGER_IN_USE;
        if (isInUse && !drain && form.isOpen)
          return closing(session, channel, { force, drain: true });
        throw error;
      }
      return `Closing ${name}${force ? ' on chain' : ''}.`;
    },
  };
}

/**
 * @param {Session} session
 * @param {Objective} objective
 */
export function cancel(session, { objectiveId, channelId, kind }) {
  const isTopUp = kind === 'TopUp';
  const what = `${isTopUp ? 'adding to' : 'opening'} ${short(channelId)}`;
  ask({
    title: `Give up ${what}?`,
    intro: [
      isTopUp
        ? 'Calling a transaction back costs gas. If it lands first, the deposit counts after all.'
        : 'Whatever it has locked is released.',
    ],
    verb: 'Give up',
    async run(form) {
      const method = 'nitro_cancelObjective';
      await change(session, form, { what: `Give up ${what}`, method, params: { objectiveId } });
      return `${isTopUp ? 'Giving' : 'Gave'} up ${what}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {Approval & { token: string }} asked
 * @param {boolean} approve
 */
export function decide(session, { approvalId, token, payee, amount, asset, url }, approve) {
  const verb = approve ? 'Approve' : 'Deny';
  const payment = `${session.state.units.show(amount, asset)} to ${short(payee)}`;
  ask({
    title: `${verb} ${payment}?`,
    intro: [
      `The token ${token} asks to pay up to this for ${url ?? 'a plain payment'}. `,
      approve && 'It can then do so once, within its budget.',
    ],
    verb,
    async run(form) {
      const [method, params] = ['nitro_decideApproval', { approvalId, approve }];
      await change(session, form, { what: `${verb} ${payment}`, method, params });
      return `${approve ? 'Approved' : 'Denied'} ${payment}.`;
    },
  });
}
