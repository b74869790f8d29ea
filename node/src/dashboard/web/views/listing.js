// A list of any length, shown one page at a time.

/** @import { Child } from '../dom.js' */
/** @import { Period } from '../period.js' */
/** @import { Records } from '../records.js' */
/** @import { Session } from '../session.js' */

import { sentence } from '../dialog.js';
import { h } from '../dom.js';
import { notify } from '../notices.js';
import { chosen, PERIODS } from '../period.js';
import { empty } from './parts.js';

/**
 * @template T
 * @param {string} label
 * @param {[value: T, text: string][]} options
 * @param {T} chosen
 * @param {(value: T) => void} choose
 */
export function toggle(label, options, chosen, choose) {
  return h(
    'div.toggle',
    { role: 'group', 'aria-label': label, 'data-key': label },
    options.map(([value, text]) => {
      const onclick = () => choose(value);
      return h(
        'button',
        { type: 'button', 'aria-pressed': String(value === chosen), onclick },
        text,
      );
    }),
  );
}

/** @param {Session} session */
export function periodToggle(session) {
  /** @type {[Period, string][]} */
  const options = PERIODS.map((period) => [period, period.name]);
  return toggle('Period', options, chosen.period, (period) => {
    chosen.period = period;
    session.changed();
  });
}

/** For a panel that follows the period that is chosen in another. */
export function periodNote() {
  return h('span.quiet', {}, `Last ${chosen.period.name}`);
}

export class Listing {
  showsEnded = false;
  #isLoading = false;
  #page = 0;
  #search = '';
  #name;
  #size;

  /**
   * @param {string} name
   * @param {number} size Of a page.
   */
  constructor(name, size) {
    this.#name = name;
    this.#size = size;
  }

  /**
   * @template T
   * @param {Session} session
   * @param {T[]} all
   * @param {{ row(item: T): Child, none: Child, text?: (item: T) => string, among?: T[] }} look
   *   A search looks in the `text` of the items in `among`, by default `all`.
   * @returns {Child[]}
   */
  show(session, all, { row, none, text, among }) {
    const terms = this.#search.toLowerCase().replaceAll('...', '…').match(/\S+/g);
    /** @param {string} text */
    const matches = (text) => terms?.every((term) => text.includes(term));
    const items =
      terms && text ? (among ?? all).filter((item) => matches(text(item).toLowerCase())) : all;
    const last = Math.max(0, Math.ceil(items.length / this.#size) - 1);
    this.#page = Math.min(this.#page, last);
    const first = this.#page * this.#size;
    const shown = items.slice(first, first + this.#size);

    /** @param {Event} event */
    const oninput = ({ target }) => {
      this.#search = /** @type {HTMLInputElement} */ (target).value;
      this.#page = 0;
      session.changed();
    };
    /** @type {(text: string, step: number, isPossible: boolean) => Child} */
    const turn = (text, step, isPossible) => {
      const onclick = () => {
        this.#page = Math.max(0, this.#page + step);
        session.changed();
      };
      return h(
        'button.small',
        { type: 'button', 'aria-disabled': String(!isPossible), onclick },
        text,
      );
    };
    const searchBox = { type: 'search', 'aria-label': `Search ${this.#name}`, value: this.#search };
    return [
      text &&
        ((among ? among.length > 1 : all.length > this.#size) || this.#search !== '') &&
        h('input.search', {
          ...searchBox,
          placeholder: 'Search by id, address or status',
          oninput,
        }),
      shown.length > 0
        ? h('ul.rows', {}, shown.map(row))
        : terms
          ? empty('Nothing matches.')
          : none,
      last > 0 &&
        h(
          'nav.pager',
          { 'aria-label': `Pages of ${this.#name}` },
          h(
            'span.quiet',
            {},
            `${first + 1}–${first + shown.length} of ${items.length.toLocaleString('en')}`,
          ),
          turn('Previous', -1, this.#page > 0),
          turn('Next', 1, this.#page < last),
        ),
    ];
  }

  /**
   * Chooses between live and ended channels. The node is asked for the ended ones only then, or for a search.
   * @template {{ status: string, createdAt: string, updatedAt: string }} T
   * @param {Session} session
   * @param {Records<T>} records
   */
  scope(session, records) {
    const load = async () => {
      this.#isLoading = true;
      await session.feed?.loadEnded(records).catch((error) => notify(sentence(error)));
      this.#isLoading = false;
    };
    const isWhole = records.cursors.size > 0 && [...records.cursors.values()].every((at) => !at);
    /** @param {boolean} showsEnded */
    const choose = (showsEnded) => {
      this.showsEnded = showsEnded;
      this.#page = 0;
      session.changed();
    };
    const needsEnded = this.showsEnded || this.#search !== '';
    if (
      needsEnded &&
      records.cursors.size === 0 &&
      !this.#isLoading &&
      session.state.connection === 'live'
    )
      load();
    return [
      needsEnded && !isWhole && h('button.small', { type: 'button', onclick: load }, 'Load more'),
      toggle(
        `Which ${this.#name}`,
        [
          [false, 'Live'],
          [true, 'Ended'],
        ],
        this.showsEnded,
        choose,
      ),
    ];
  }
}
