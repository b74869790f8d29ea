// A list that the node pages, such as its sales. The page holds only the rows that it shows.

/** @import { Child } from '../dom.js' */
/** @import { Session } from '../session.js' */
/** @import { Page } from '../types.js' */

import { h } from '../dom.js';
import { bounds, chosen } from '../period.js';
import { answered, empty } from './parts.js';

const ROWS = 10;
/** With a filter, a call may find nothing and still have a `next`. */
const MOST_CALLS = 20;
/** A search may cost the node thousands of rows, so it is repeated seldom. */
const SEARCH_PACE = { idleMs: 60_000, busyMs: 30_000 };

/** @template T */
export class Timeline {
  /** Where each page after the first starts, up to the one shown. @type {string[]} */
  #cursors = [];
  #question = '';
  #name;
  #method;

  /**
   * @param {string} name
   * @param {string} method
   */
  constructor(name, method) {
    this.#name = name;
    this.#method = method;
  }

  /**
   * @param {Session} session
   * @param {object} filter
   * @param {{ row(item: T): Child, none: string }} look
   */
  show(session, filter, { row, none }) {
    const { period } = chosen;
    const question = JSON.stringify([this.#method, period.name, filter]);
    if (question !== this.#question) [this.#question, this.#cursors] = [question, []];
    const after = this.#cursors.at(-1);
    const answer = session.queries.get(
      `${question} ${after}`,
      () => this.#read(session, { ...filter, since: bounds(period).since }, after),
      Object.keys(filter).length > 0 ? SEARCH_PACE : undefined,
    );
    const next = answer.value?.next;
    /** @type {(text: string, cursors: string[] | false) => Child} */
    const turn = (text, cursors) => {
      const onclick = () => {
        if (cursors) this.#cursors = cursors;
        session.changed();
      };
      return h(
        'button.small',
        { type: 'button', 'aria-disabled': String(!cursors), onclick },
        text,
      );
    };
    return [
      ...answered(answer, ({ items }) =>
        items.length > 0
          ? h('ul.rows', {}, items.map(row))
          : empty(
              next ? 'None so far. Next searches further.' : after ? 'There are no more.' : none,
            ),
      ),
      (next || after) &&
        h(
          'nav.pager',
          { 'aria-label': `Pages of ${this.#name}` },
          h('span.quiet', {}, `Page ${this.#cursors.length + 1}, oldest first`),
          turn('Previous', !!after && this.#cursors.slice(0, -1)),
          turn('Next', !!next && [...this.#cursors, next]),
        ),
    ];
  }

  /**
   * @param {Session} session
   * @param {object} params
   * @param {string | null | undefined} next
   */
  async #read(session, params, next) {
    /** @type {T[]} */
    const items = [];
    for (let calls = 0; calls < MOST_CALLS && items.length < ROWS && next !== null; calls++) {
      /** @type {Page<T>} */
      const page = await session.read(this.#method, {
        ...params,
        after: next,
        limit: ROWS - items.length,
      });
      items.push(...page.items);
      next = page.next;
    }
    return { items, next };
  }
}
