// Keeps the state up to date over one socket: lists and events for channels, polls for the rest.

/** @import { Records } from './records.js' */
/** @import { Socket } from './socket.js' */
/** @import { State } from './state.js' */
/** @import { Access, AccessToken, Event, Info, Objective, Page, Peer } from './types.js' */

import { hasEnded } from './records.js';
import { Refusal } from './socket.js';
import { Units } from './units.js';

const LIVE = ['Proposed', 'Open', 'Closing', 'Disputed'];
const PAGE = 1000;
/** How many past events are read again, so that the recent activity does not start empty. */
const REPLAYED = 2000;
const KEPT_PAYMENTS = 100;
/** Of ledgers, and of payment channels. */
const OPENINGS = 10;

export class Feed {
  #socket;
  #state;
  #changed;
  #seq = 0;
  /** Events up to here are older than the lists. */
  #pastUntil = 0;

  /**
   * @param {Socket} socket
   * @param {State} state
   * @param {() => void} changed
   */
  constructor(socket, state, changed) {
    this.#socket = socket;
    this.#state = state;
    this.#changed = changed;
    socket.onEvent = (event) => this.#take(event);
  }

  /** Resumes where the last socket ended, or starts over if the node no longer has those events. */
  async start() {
    /** @type {Access} */
    const { scopes } = await this.#socket.within(this.#socket.call('nitro_getAccess'));
    this.#state.scopes = scopes;
    await this.poll();
    const { seq } = this.#state;
    if (seq === undefined || !(await this.#subscribe(seq))) await this.#load();
  }

  /** No event tells of peers, tokens, the chain, or what an objective has come to wait for. */
  async poll() {
    const state = this.#state;
    const [info, { token }, peers, accessTokens, running, health] = await this.#socket.within(
      Promise.all([
        /** @type {Promise<Info>} */ (this.#socket.call('nitro_getInfo')),
        /** @type {Promise<Access>} */ (this.#socket.call('nitro_getAccess')),
        /** @type {Promise<Peer[]>} */ (this.#socket.call('nitro_listPeers')),
        state.allows('admin')
          ? /** @type {Promise<AccessToken[]>} */ (this.#socket.call('nitro_listTokens'))
          : [],
        /** @type {Promise<Page<Objective>>} */ (
          this.#socket.call(state.objectives.method, { status: 'Running', limit: PAGE })
        ),
        fetch('health')
          .then((response) => response.json())
          .catch(() => undefined),
      ]),
    );
    // No event tells of money that arrives in the wallet.
    if (health?.chain?.gasBalance !== state.health?.chain?.gasBalance) state.version += 1;
    const units = new Units(info.tokens);
    Object.assign(state, { info, token, peers, accessTokens, health, units });
    for (const objective of running.items) state.objectives.put(objective, running.seq);
    this.#changed();
  }

  /**
   * Reads one more page of those that have ended.
   * @template {{ status: string, createdAt: string, updatedAt: string }} T
   * @param {Records<T>} records
   */
  async loadEnded(records) {
    for (const status of ['Complete', 'Failed']) {
      const after = records.cursors.get(status);
      if (after !== null) records.cursors.set(status, await this.#list(records, status, after));
    }
    this.#changed();
  }

  async #load() {
    const state = this.#state;
    const { ledgers, channels, objectives } = state;
    state.seq = undefined;
    state.payments = [];
    [ledgers, channels, objectives].forEach((records) => records.clear());

    /** @type {Page<unknown>} */
    const { seq } = await this.#socket.within(this.#socket.call(ledgers.method, { limit: 1 }));
    this.#pastUntil = seq;
    const isSubscribed =
      (await this.#subscribe(Math.max(0, seq - REPLAYED))) || (await this.#subscribe(seq));
    if (!isSubscribed) throw new Error('the node refused a subscription');
    await Promise.all([
      ...LIVE.map((status) => this.#listAll(ledgers, status)),
      ...LIVE.map((status) => this.#listAll(channels, status)),
      this.#listAll(objectives, 'Running'),
    ]);
    // Without a live ledger, the page shows how the earlier ones ended.
    if (ledgers.live().length === 0) await this.loadEnded(ledgers);
    await this.#loadOpenings(seq);
    state.seq = Math.max(this.#seq, seq);
  }

  /**
   * Reads how the newest channels opened, since payments soon push that out of the replayed events.
   * @param {number} seq
   */
  async #loadOpenings(seq) {
    const { ledgers, channels, objectives } = this.#state;
    const ids = [
      ...ledgers
        .live()
        .slice(0, OPENINGS)
        .map((it) => `DirectFund-${it.channelId}`),
      ...channels
        .live()
        .slice(0, OPENINGS)
        .map((it) => `VirtualFund-${it.channelId}`),
    ];
    /** @type {Promise<Objective>[]} */
    const calls = ids.map((objectiveId) =>
      this.#socket.call('nitro_getObjective', { objectiveId }),
    );
    for (const answer of await this.#socket.within(Promise.allSettled(calls))) {
      if (answer.status === 'fulfilled' && hasEnded(answer.value))
        objectives.put(answer.value, seq);
    }
  }

  /** @param {number} after */
  async #subscribe(after) {
    this.#seq = after;
    try {
      await this.#socket.within(this.#socket.call('nitro_subscribe', { after }));
      return true;
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
  }

  /**
   * @template {{ status: string, createdAt: string, updatedAt: string }} T
   * @param {Records<T>} records
   * @param {string} status
   */
  async #listAll(records, status) {
    let after = await this.#list(records, status, undefined);
    while (after !== null) after = await this.#list(records, status, after);
  }

  /**
   * @template {{ status: string, createdAt: string, updatedAt: string }} T
   * @param {Records<T>} records
   * @param {string} status
   * @param {string | undefined} after
   */
  async #list(records, status, after) {
    /** @type {Page<T>} */
    const page = await this.#socket.within(
      this.#socket.call(records.method, { status, after, limit: PAGE }),
    );
    for (const item of page.items) records.put(item, page.seq);
    return page.next;
  }

  /** @param {Event} event */
  #take(event) {
    if (event.type === 'error') return this.#socket.close(new Refusal(event.data));
    if (event.type === 'shutdown') return this.#socket.close();
    const state = this.#state;
    const { seq } = event;
    const isPast = seq <= this.#pastUntil;
    // A past event counts only if it ended its item. For any other, the lists are newer.
    const counts = !isPast || ('status' in event.data && hasEnded(event.data));
    if (event.type === 'paymentChannel' && counts) {
      state.channels.put(event.data, seq);
    } else if (event.type === 'ledgerChannel' && counts) {
      state.ledgers.put(event.data, seq);
    } else if (event.type === 'objective' && counts) {
      state.objectives.put(event.data, seq);
    } else if (event.type === 'payment') {
      if (state.payments.push(event.data) > KEPT_PAYMENTS) state.payments.shift();
    }
    this.#seq = seq;
    state.version += 1;
    if (state.seq !== undefined) state.seq = Math.max(state.seq, seq);
    this.#changed();
  }
}
