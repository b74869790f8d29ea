// The form of one action, in a modal dialog.

/** @import { Child } from './dom.js' */
/** @import { Order } from './orders.js' */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [hint]
 * @property {string} [value]
 * @property {boolean} [isExtra] It goes under "More options".
 * @property {[value: string, label: string][]} [choices] The only values.
 * @property {[value: string, label: string][]} [suggestions]
 * @property {(form: Form) => string} [echo] How the value is understood, shown while typing.
 */

/**
 * @typedef {object} Action
 * @property {string} title
 * @property {Child[]} intro
 * @property {Field[]} [fields]
 * @property {string} verb
 * @property {boolean} [isDangerous]
 * @property {boolean} [isFinal] It only shows a result, so there is no way back.
 * @property {{ label: string, run(): void }} [instead]
 * @property {(form: Form) => Promise<string | Action>} run Gives what to tell the user, or to ask next.
 */

import { h } from './dom.js';
import { notify } from './notices.js';
import { dismiss } from './orders.js';
import { earlierOrders, redrawOrders } from './views/orders.js';
import { shortened } from './views/parts.js';

const SLOW_MS = 4000;

class FieldError extends Error {
  /**
   * @param {string} field
   * @param {string} message
   */
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

export class Form {
  /** The idempotency key. However often the form is sent with it, the node acts once. */
  key = newKey();
  /** What it has sent, until it has shown the outcome. @type {Order | undefined} */
  order;
  #element;

  /** @param {HTMLFormElement} element */
  constructor(element) {
    this.#element = element;
  }

  get isOpen() {
    return this.#element.closest('dialog')?.open ?? false;
  }

  /** @param {string} name */
  text(name) {
    return String(new FormData(this.#element).get(name) ?? '').trim();
  }

  /**
   * What `read` throws is shown at the field.
   * @template T
   * @param {string} name
   * @param {(text: string) => T} read
   */
  value(name, read) {
    try {
      return read(this.text(name));
    } catch (error) {
      throw new FieldError(name, sentence(error));
    }
  }

  /**
   * Detaches the form's order. If the form cannot show its outcome, the page will.
   * @param {boolean} hasShownOutcome
   */
  release(hasShownOutcome) {
    if (!this.order) return;
    if (hasShownOutcome && this.order.status !== 'unknown') dismiss(this.order);
    else this.order.hasForm = false;
    this.order = undefined;
    redrawOrders();
  }

  /** Makes a new idempotency key after a failure, so that the next try is not a replay. */
  renewKey() {
    this.key = newKey();
  }
}

export function closeDialog() {
  document.querySelectorAll('dialog').forEach((dialog) => dialog.close());
}

/**
 * @param {Action} action
 * @param {() => void} goBack
 */
export function ask(action, goBack = closeDialog) {
  const { title, intro, fields = [], verb, isDangerous, isFinal, instead, run } = action;
  closeDialog();
  const extras = fields.filter((field) => field.isExtra);
  const outcome = h('p.problem', { role: 'alert' });
  const submit = h(
    isDangerous ? 'button.danger' : 'button.primary',
    { type: 'submit', onclick: firstOnly },
    verb,
  );
  const back = { type: 'button', onclick: () => goBack(), autofocus: fields.length === 0 };
  const element = h(
    'form',
    { novalidate: true, oninput: edit, onsubmit: send },
    h('h2', { id: 'dialog-title' }, title),
    h('p.quiet', { id: 'dialog-intro' }, intro),
    earlierOrders(),
    fields.filter((field) => !field.isExtra).map(control),
    extras.length > 0 &&
      h(
        'details',
        { open: extras.some((field) => field.value) },
        h('summary', {}, 'More options'),
        extras.map(control),
      ),
    outcome,
    h(
      'footer',
      {},
      instead && h('button.plain', { type: 'button', onclick: instead.run }, instead.label),
      !isFinal && h('button', back, 'Back'),
      submit,
    ),
  );
  const form = new Form(/** @type {HTMLFormElement} */ (element));
  const labels = { 'aria-labelledby': 'dialog-title', 'aria-describedby': 'dialog-intro' };
  const onclose = () => {
    form.release(false);
    dialog.remove();
  };
  const dialog = /** @type {HTMLDialogElement} */ (h('dialog', { ...labels, onclose }, element));
  document.body.append(dialog);
  dialog.showModal();
  echo();

  /** Gives a way back to this form, with what has been typed into it. */
  function reopening() {
    const filled = fields.map((field) => ({ ...field, value: form.text(field.name) }));
    return () => ask({ ...action, fields: filled }, goBack);
  }

  /** A complaint about what was sent does not outlast a change to it. */
  function edit() {
    if (submit.ariaDisabled !== 'true') outcome.replaceChildren();
    echo();
  }

  function echo() {
    for (const field of fields) {
      try {
        annotate(field.name, field.echo?.(form) || (field.hint ?? ''), false);
      } catch {
        annotate(field.name, field.hint ?? '', false);
      }
    }
  }

  /**
   * @param {string} name
   * @param {string} text
   * @param {boolean} isWrong
   */
  function annotate(name, text, isWrong) {
    const input = /** @type {HTMLElement} */ (element.querySelector(`[name=${name}]`));
    input.ariaInvalid = String(isWrong);
    element.querySelector(`#${name}-note`)?.replaceChildren(text);
    if (!isWrong) return;
    input.closest('details')?.setAttribute('open', '');
    input.focus();
  }

  /** @param {Event} event */
  async function send(event) {
    event.preventDefault();
    if (submit.ariaDisabled === 'true' || !dialog.open) return;
    submit.ariaDisabled = 'true';
    outcome.replaceChildren();
    const waiting =
      'Waiting for the node. This will be done only once, also if the connection drops.';
    const slow = setTimeout(() => outcome.replaceChildren(h('span.quiet', {}, waiting)), SLOW_MS);
    try {
      const next = await run(form).finally(() => form.release(dialog.open));
      if (typeof next === 'string') notify(next);
      else if (dialog.open) ask(next, reopening());
      dialog.close();
    } catch (error) {
      outcome.replaceChildren();
      if (!dialog.open) notify(`${title}: ${sentence(error)}`);
      else if (error instanceof FieldError) annotate(error.field, error.message, true);
      else outcome.replaceChildren(sentence(error));
      if (outcome.textContent) submit.scrollIntoView({ block: 'nearest' });
    } finally {
      clearTimeout(slow);
      submit.ariaDisabled = 'false';
    }
  }
}

/**
 * The second click of a double click must not confirm a form that the first has opened.
 * @param {Event} event
 */
function firstOnly(event) {
  if (event instanceof MouseEvent && event.detail > 1) event.preventDefault();
}

/** @param {Field} field */
function control({ name, label, value, choices, suggestions }) {
  const common = { id: `${name}-field`, name, 'aria-describedby': `${name}-note` };
  const typed = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', value };
  const options = (choices ?? suggestions ?? []).map(([option, text]) =>
    h('option', { value: option, selected: choices && option === value }, text),
  );
  return h(
    'div.field',
    {},
    h('label', { for: common.id }, label),
    choices
      ? h('select', common, options)
      : h('input', { ...common, ...typed, list: suggestions && `${name}-list` }),
    suggestions && h('datalist', { id: `${name}-list` }, options),
    h('small', { id: `${name}-note`, 'aria-live': 'polite' }),
  );
}

/** `randomUUID` is missing on a page that is served without TLS from another machine. */
function newKey() {
  return `dashboard ${crypto.getRandomValues(new BigUint64Array(2)).join('-')}`;
}

/** @param {unknown} error */
export function sentence(error) {
  const text = shortened(error instanceof Error ? error.message : String(error));
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/\.?$/, '.');
}
