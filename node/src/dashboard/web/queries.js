// What a view reads from the node while it is on screen. A hidden tab draws nothing, and so asks nothing.

/** @import { Session } from './session.js' */

/**
 * @template T
 * @typedef {{ value?: T, problem?: string }} Answer Neither, until the node has answered.
 */

/**
 * @typedef {object} Pace
 * @property {number} [idleMs] How often to read while no event arrives.
 * @property {number} [busyMs] How often to read while events keep arriving.
 */

/** @typedef {Answer<unknown> & { version: number, readAt: number, credit: number, isReading: boolean }} Entry */

import { Refusal } from './socket.js';

/** How many reads may follow events at once, before `busyMs` applies. */
const BURST = 10;

export class Queries {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {Set<string>} */
  #used = new Set();
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * Gives the last answer, and reads again if that may be out of date.
   * @template T
   * @param {string} key Names the question.
   * @param {(earlier: T | undefined) => Promise<T>} read Is given its last answer.
   * @param {Pace} pace
   * @returns {Answer<T>}
   */
  get(key, read, { idleMs = 10_000, busyMs = 2000 } = {}) {
    const { connection, version } = this.#session.state;
    const unread = { version, readAt: -Infinity, credit: BURST, isReading: false };
    /** @type {Entry} */
    const entry = this.#entries.get(key) ?? unread;
    this.#entries.set(key, entry);
    this.#used.add(key);
    const age = performance.now() - entry.readAt;
    const credit = Math.min(BURST, entry.credit + age / busyMs);
    const isDue = age >= idleMs || (entry.version !== version && credit >= 1);
    if (isDue && !entry.isReading && connection === 'live') {
      Object.assign(entry, { version, readAt: performance.now(), credit: Math.max(0, credit - 1) });
      this.#fill(entry, () => read(/** @type {T | undefined} */ (entry.value)));
    }
    return /** @type {Answer<T>} */ (entry);
  }

  /**
   * As `get`, for one call.
   * @template T
   * @param {string} method
   * @param {object} params
   * @param {Pace} [pace]
   * @returns {Answer<T>}
   */
  call(method, params = {}, pace = undefined) {
    const key = `${method} ${JSON.stringify(params)}`;
    return this.get(key, () => this.#session.read(method, params), pace);
  }

  /**
   * The last answer, without reading again.
   * @param {string} key
   */
  last(key) {
    return this.#entries.get(key)?.value;
  }

  /** Forgets the answers that nothing has used since the last sweep, so that none is shown stale. */
  sweep() {
    for (const key of this.#entries.keys()) if (!this.#used.has(key)) this.#entries.delete(key);
    this.#used.clear();
  }

  /**
   * @param {Entry} entry
   * @param {() => Promise<unknown>} read
   */
  async #fill(entry, read) {
    entry.isReading = true;
    try {
      Object.assign(entry, { value: await read(), problem: undefined });
    } catch (error) {
      // After a lost connection the old answer stays, and the page's banner says that it is old.
      if (error instanceof Refusal)
        Object.assign(entry, { value: undefined, problem: error.message });
    } finally {
      entry.isReading = false;
      this.#session.changed();
    }
  }
}
