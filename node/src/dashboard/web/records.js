// What the page knows of one kind of channel or objective.

/** How many ended items the page keeps. The node has them all. */
const MOST_ENDED = 5000;
const ENDED = new Set(['Complete', 'Completed', 'Failed']);

/** @param {{ status: string }} item */
export const hasEnded = (item) => ENDED.has(item.status);

/** @template {{ status: string, createdAt: string, updatedAt: string }} T */
export class Records {
  /** @type {Map<string, { item: T, seq: number }>} */
  #live = new Map();
  /** @type {Map<string, { item: T, seq: number }>} */
  #ended = new Map();
  #idOf;
  /**
   * For each status that ends an item, where the node's list goes on: null at its end.
   * @type {Map<string, string | null>}
   */
  cursors = new Map();

  /**
   * @param {string} method The one that lists them.
   * @param {(item: T) => string} idOf
   */
  constructor(method, idOf) {
    this.method = method;
    this.#idOf = idOf;
  }

  /**
   * Lists and events can arrive out of order, so `seq` decides which is newer.
   * @param {T} item
   * @param {number} seq
   */
  put(item, seq) {
    const id = this.#idOf(item);
    const old = this.#live.get(id) ?? this.#ended.get(id);
    if (old && old.seq > seq) return;
    if (!hasEnded(item)) return void this.#live.set(id, { item, seq });
    this.#live.delete(id);
    this.#ended.set(id, { item, seq });
    if (this.#ended.size > MOST_ENDED) this.#ended.delete(this.#ended.keys().next().value ?? '');
  }

  /** @param {string} id */
  get(id) {
    return (this.#live.get(id) ?? this.#ended.get(id))?.item;
  }

  /** Newest first. */
  live() {
    return newestFirst(this.#live, 'createdAt');
  }

  /** The last to end first. */
  ended() {
    return newestFirst(this.#ended, 'updatedAt');
  }

  clear() {
    [this.#live, this.#ended, this.cursors].forEach((map) => map.clear());
  }
}

/**
 * @template {{ createdAt: string, updatedAt: string }} T
 * @param {Map<string, { item: T }>} entries
 * @param {'createdAt' | 'updatedAt'} time
 */
function newestFirst(entries, time) {
  const items = Array.from(entries.values(), ({ item }) => item).reverse();
  return items.sort((a, b) => Number(a[time] < b[time]) - Number(a[time] > b[time]));
}
