// What this node has sent and received in each second of the last hour.

/** @import { Address, ChannelId, PaymentChannel } from './types.js' */
/** @typedef {{ sent: bigint, received: bigint }} Sums */

import { hasEnded } from './records.js';

const KEPT_SECONDS = 3600;

export class Flow {
  /** @type {Map<ChannelId, bigint>} */
  #paid = new Map();
  /** @type {Map<Address, Map<number, Sums>>} */
  #assets = new Map();

  /**
   * Records a listed channel's `paid`, from which later payments are counted.
   * @param {PaymentChannel} channel
   */
  start(channel) {
    if (!this.#paid.has(channel.channelId)) this.#paid.set(channel.channelId, channel.paid);
  }

  /**
   * Adds the rise in `paid`. The node merges updates, so the number of payments is unknown.
   * @param {PaymentChannel} channel
   * @param {Address} me
   * @param {number} atMs
   */
  see(channel, me, atMs) {
    const { channelId, paid, payer, payee, asset } = channel;
    const rise = paid - (this.#paid.get(channelId) ?? paid);
    if (hasEnded(channel)) this.#paid.delete(channelId);
    else if (rise >= 0n) this.#paid.set(channelId, paid);
    if (rise <= 0n || (me !== payer && me !== payee)) return;

    const seconds = this.#assets.get(asset) ?? new Map();
    const second = Math.floor(atMs / 1000);
    const sums = seconds.get(second) ?? { sent: 0n, received: 0n };
    sums[me === payer ? 'sent' : 'received'] += rise;
    this.#assets.set(asset, seconds.set(second, sums));
    for (const old of seconds.keys()) {
      if (old > second - KEPT_SECONDS) break;
      seconds.delete(old);
    }
  }

  /** Called after a gap in the events, since payments in the gap have no known time. */
  restart() {
    this.#paid.clear();
    this.#assets.clear();
  }

  assets() {
    return [...this.#assets.keys()];
  }

  /**
   * The last `count` spans of `width` seconds, oldest first.
   * @param {Address} asset
   * @param {number} width
   * @param {number} count
   */
  spans(asset, width, count) {
    const first = Math.floor(Date.now() / 1000 / width) - count + 1;
    const spans = Array.from({ length: count }, (_, at) => {
      return { startMs: (first + at) * width * 1000, sent: 0n, received: 0n };
    });
    for (const [second, { sent, received }] of this.#assets.get(asset) ?? []) {
      const span = spans[Math.floor(second / width) - first];
      if (!span) continue;
      span.sent += sent;
      span.received += received;
    }
    return spans;
  }
}
