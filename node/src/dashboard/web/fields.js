// The fields that the forms for opening share, and how they are read.

/** @import { Field, Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { Address } from './types.js' */

import { short } from './views/parts.js';

const MOST_SUGGESTIONS = 200;

/**
 * @param {Session} session
 * @param {string} label
 * @param {Address | undefined} value
 * @returns {Field}
 */
export function partyField({ state }, label, value) {
  const neighbours = new Set(state.ledgers.live().map((ledger) => ledger.counterparty));
  return {
    name: 'party',
    label,
    value,
    hint: 'An address, or a multiaddr to connect to first.',
    suggestions: state.peers.slice(0, MOST_SUGGESTIONS).map(({ address }) => {
      return [address, neighbours.has(address) ? 'shares a ledger with you' : 'a peer'];
    }),
  };
}

/**
 * @param {Session} session
 * @param {string} label
 * @param {string} hint
 * @returns {Field}
 */
export function amountField(session, label, hint) {
  return { name: 'amount', label, hint, echo: (form) => echo(session, deposit(session, form)) };
}

/**
 * @param {Session} session
 * @returns {Field[]}
 */
export function termsFields({ state: { units } }) {
  /** @type {[string, string][]} */
  const assets = units.assets.map((at, n) => [at, units.symbol(at) + (n ? ` (${short(at)})` : '')]);
  return [
    {
      name: 'asset',
      label: 'Asset',
      isExtra: true,
      choices: [['', 'The one that the unit names'], ...assets],
    },
    {
      name: 'challenge',
      label: 'Challenge duration',
      isExtra: true,
      hint: "The time to answer a challenge on chain, like 24h. Left empty, the node's own.",
    },
  ];
}

/** @param {Form} form */
export function terms(form) {
  return { challengeDuration: form.text('challenge') || undefined };
}

/**
 * The asset is the one chosen, else the first that an amount's unit names.
 * @param {Session} session
 * @param {Form} form
 */
export function deposit({ state: { units } }, form) {
  const isBare = /^(0x[0-9a-f]+|[\d_]+)$/i.test(form.text('amount'));
  const implied = () =>
    isBare && form.text('theirs')
      ? form.value('theirs', (text) => units.read(text)).asset
      : undefined;
  const asset = form.text('asset') || implied();
  return form.value('amount', (text) => units.read(text, asset));
}

/**
 * @param {Session} session
 * @param {Form} form
 */
export function theirDeposit(session, form) {
  const { asset } = deposit(session, form);
  return form.value('theirs', (text) => session.state.units.read(text || '0', asset));
}

/**
 * @param {Session} session
 * @param {{ amount: bigint, asset: Address }} read
 */
export function echo(session, { amount, asset }) {
  return `= ${session.state.units.show(amount, asset)}`;
}

/** @param {string} text */
export function required(text) {
  if (!text) throw new Error('this is needed');
  return text;
}

/** @param {string} text */
export function address(text) {
  if (/^(0x)?[0-9a-f]{40}$/i.test(required(text))) return text;
  throw new Error('an address is 0x and 40 hex digits, and must be whole');
}
