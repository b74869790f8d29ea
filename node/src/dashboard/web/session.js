// Stays connected with one token, and carries the user's calls across reconnections.

import { Feed } from './feed.js';
import { Queries } from './queries.js';
import { Refusal, Socket } from './socket.js';
import { State } from './state.js';

const POLL_MS = 2000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;
/** The token is wrong, revoked or expired, or may not read. */
const DENIED = new Set([-32001, 1050]);
/** The node is stopping or its wallet does not answer, so it cannot say if the call took effect. */
const UNCERTAIN = new Set([1016, 1061]);
/** The node is catching up or is busy. An earlier try of the call may still have succeeded. */
const NOT_NOW = new Set([1012, 1015]);
/** Well within the day for which the node remembers an idempotency key. */
const RESEND_FOR_MS = 12 * 3_600_000;

/** A call was sent, and is given up without knowing whether the node acted on it. */
export class Unanswered extends Error {
  constructor() {
    super('the node never answered: check whether this was done');
  }
}

/** @type {(ms: number) => Promise<undefined>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Session {
  state = new State();
  queries = new Queries(this);
  /** @type {Feed | undefined} */
  feed;
  /** @type {Socket | undefined} */
  #socket;
  #isOver = false;
  #token;

  /**
   * @param {string} token
   * @param {() => void} changed
   */
  constructor(token, changed) {
    this.#token = token;
    this.changed = changed;
  }

  /** @returns {Promise<Refusal | undefined>} Why the node will not have it, or nothing after `end`. */
  async run() {
    for (let pause = FIRST_PAUSE_MS; !this.#isOver; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const cause = await this.#connect().catch((/** @type {unknown} */ error) => error);
      this.#socket?.close();
      if (this.#isOver) break;
      if (cause instanceof Refusal && DENIED.has(cause.code)) {
        this.end();
        return cause;
      }
      if (this.state.connection === 'live') pause = FIRST_PAUSE_MS;
      this.state.connection = 'lost';
      this.changed();
      await sleep(pause);
    }
    return undefined;
  }

  end() {
    this.#isOver = true;
    this.#socket?.close();
  }

  /**
   * Sends the call again after each reconnection, until the node answers. So one that changes
   * something needs an idempotency key.
   * @template [T=unknown]
   * @param {string} method
   * @param {object} params
   * @returns {Promise<T>}
   */
  async call(method, params) {
    this.requireLive();
    return this.deliver({ method, params, sentAt: Date.now() }, false);
  }

  /**
   * Asks once, and fails if the connection is lost.
   * @template [T=unknown]
   * @param {string} method
   * @param {object} params
   * @returns {Promise<T>}
   */
  async read(method, params) {
    if (!this.#socket) throw new Error('the node cannot be reached');
    return this.#socket.call(method, params);
  }

  /** Reads again what no event tells of, after the user has changed something. */
  refresh() {
    this.state.version += 1;
    // The regular poll deals with a failure.
    this.feed?.poll().catch(() => {});
  }

  /** Refuses while offline. A queued call would move money long after the click. */
  requireLive() {
    if (this.state.connection !== 'live') {
      throw new Error('the node cannot be reached, so nothing was sent');
    }
  }

  /**
   * As `call`, but it waits for a connection.
   * @template [T=unknown]
   * @param {{ method: string, params: object, sentAt: number }} call
   * @param {boolean} isRepeat The node may have had it before.
   * @returns {Promise<T>}
   */
  async deliver({ method, params, sentAt }, isRepeat) {
    for (; !this.#isOver && Date.now() - sentAt < RESEND_FOR_MS; isRepeat = true) {
      try {
        if (this.#socket) return await this.#socket.call(method, params);
      } catch (error) {
        if (error instanceof Refusal) {
          if (isRepeat && DENIED.has(error.code)) break;
          if (!UNCERTAIN.has(error.code) && !(isRepeat && NOT_NOW.has(error.code))) throw error;
        }
      }
      await sleep(FIRST_PAUSE_MS);
    }
    throw new Unanswered();
  }

  /** @returns {Promise<Error | undefined>} Why the connection ended. */
  async #connect() {
    const socket = (this.#socket = await Socket.open(this.#token));
    if (this.#isOver) return undefined;
    const feed = (this.feed = new Feed(socket, this.state, this.changed));
    await feed.start();
    this.state.connection = 'live';
    this.state.version += 1;
    this.changed();
    const polling = setInterval(() => feed.poll().catch((error) => socket.close(error)), POLL_MS);
    return socket.ended.finally(() => clearInterval(polling));
  }
}
