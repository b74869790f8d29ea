// What the user can have the node do.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address, Connected, LedgerChannel, Objective, PaymentChannel, Started } from './types.js' */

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
import { Refusal } from './socket.js';
import { short } from './views/parts.js';

/** Too little in the channel, ledger or wallet, or in the token's limit. */
const SHORTFALLS = [1006, 1051];
/** Long enough for a peer's refusal to be shown in the form that caused it. */
const WAIT_MS = 2000;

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
      const isOpen = await start(session, form, 'nitro_createLedgerChannel', {
        ...params,
        ...terms(form),
      });
      return isOpen ? 'The ledger is open.' : 'The ledger is being opened.';
    },
  });
}

/**
 * @param {Session} session
 * @param {Address} [payee]
 */
export function openChannel(session, payee) {
  ask({
    title: 'Open a payment channel',
    intro: [
      'It locks part of a ledger for one payee, without a transaction. What you do not pay comes back when it closes.',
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
      const params = { payee: await party(session, form), amount, asset, intermediaries };
      const isOpen = await start(session, form, 'nitro_createPaymentChannel', {
        ...params,
        ...terms(form),
      });
      return isOpen ? 'The channel is open.' : 'The channel is being opened.';
    },
  });
}

/**
 * @param {Session} session
 * @param {PaymentChannel} channel
 */
export function pay(session, { channelId, payee, asset, remaining }) {
  const { units } = session.state;
  /** @param {Form} form */
  const read = (form) => form.value('amount', (text) => units.read(text, asset));
  const hint = `Up to ${units.show(remaining, asset)}.`;
  ask({
    title: `Pay ${short(payee)}`,
    intro: [`Over channel ${short(channelId)}. A payment cannot be taken back.`],
    fields: [
      { name: 'amount', label: 'Amount', hint, echo: (form) => echo(session, read(form)) },
      { name: 'reference', label: 'Reference', hint: 'Optional. Tells the payee what it is for.' },
    ],
    verb: 'Pay',
    async run(form) {
      const { amount } = read(form);
      const reference = form.text('reference') || undefined;
      await change(session, form, 'nitro_pay', { channelId, amount, reference }, asset);
      return `Paid ${units.show(amount, asset)} to ${short(payee)}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {LedgerChannel | PaymentChannel} channel
 * @param {boolean} force
 */
export function close(session, channel, force) {
  const isLedger = 'counterparty' in channel;
  const { channelId } = channel;
  const mayForce = !force && session.state.allows('admin');
  const name = `${isLedger ? 'ledger' : 'channel'} ${short(channelId)}`;
  const agreed = isLedger
    ? 'Both balances are paid out on chain. Its payment channels must be closed first.'
    : 'What was paid goes to the payee, and the rest back to the payer. It needs no transaction.';
  const forced = `This settles on chain without anyone's help. It costs gas, holds the money until the
    challenge period has ended, and cannot be undone. ${
      isLedger
        ? 'The payment channels that this ledger funds end with it.'
        : 'It may take the ledger that funds it to the chain too.'
    }`;
  ask({
    title: force ? `Force ${name} closed?` : `Close ${name}?`,
    intro: [force ? forced : agreed],
    verb: force ? 'Force close' : 'Close',
    isDangerous: force,
    instead: mayForce
      ? { label: 'Force instead…', run: () => close(session, channel, true) }
      : undefined,
    async run(form) {
      const method = isLedger ? 'nitro_closeLedgerChannel' : 'nitro_closePaymentChannel';
      await change(session, form, method, { channelId, force });
      return `Closing ${name}${force ? ' on chain' : ''}.`;
    },
  });
}

/**
 * @param {Session} session
 * @param {Objective} objective
 */
export function cancel(session, { objectiveId, channelId }) {
  ask({
    title: `Give up opening ${short(channelId)}?`,
    intro: ['Whatever it has locked is released.'],
    verb: 'Give up',
    async run(form) {
      await change(session, form, 'nitro_cancelObjective', { objectiveId });
      return `Gave up opening ${short(channelId)}.`;
    },
  });
}

/**
 * Calls with the form's key. A refusal for lack of funds gets its figures in the asset's unit.
 * @param {Session} session
 * @param {Form} form
 * @param {string} method
 * @param {object} params
 * @param {Address} [asset]
 */
async function change(session, form, method, params, asset) {
  try {
    return await session.call(method, { ...params, idempotencyKey: form.key });
  } catch (error) {
    if (asset && error instanceof Refusal && SHORTFALLS.includes(error.code)) {
      const figures = Object.values(error.data).map(String);
      error.message = error.message.replace(/\b\d+\b/g, (word) =>
        figures.includes(word) ? session.state.units.show(BigInt(word), asset) : word,
      );
    }
    throw error;
  }
}

/**
 * Starts opening, and says whether that has completed already.
 * @param {Session} session
 * @param {Form} form
 * @param {string} method
 * @param {{ asset: Address }} params
 */
async function start(session, form, method, params) {
  const { objectiveId } = /** @type {Started} */ (
    await change(session, form, method, params, params.asset)
  );
  /** @type {Promise<Objective>} */
  const waiting = session.call('nitro_waitObjective', { objectiveId, timeoutMs: WAIT_MS });
  const objective = await waiting.catch(() => undefined);
  if (objective?.status !== 'Failed') return objective?.status === 'Completed';
  form.renewKey();
  throw new Error(`it did not open: ${objective.reason}`);
}

/**
 * @param {Session} session
 * @param {string} multiaddr
 */
async function connect(session, multiaddr) {
  return /** @type {Connected} */ (await session.call('nitro_connectPeer', { multiaddr })).address;
}

/**
 * The address that was typed, or that of whoever answers at the multiaddr that was.
 * @param {Session} session
 * @param {Form} form
 */
async function party(session, form) {
  const text = form.text('party');
  return text.startsWith('/') ? connect(session, text) : form.value('party', address);
}
