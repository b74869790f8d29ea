import type { Event, Methods, SubscribeParams } from './api.js';
import { ErrorCode, hasCode, isInterruption, NitroError } from './errors.js';
import type { Link } from './link.js';

/** An event about a channel, an objective or a payment. */
export type Update = Exclude<Event, { type: 'shutdown' | 'error' }>;

interface Links {
  connected(signal: AbortSignal): Promise<Link>;
  retrying<T>(action: (link: Link) => Promise<T>): Promise<T>;
  isClosed(): boolean;
}

/** With this many unread, the node keeps the rest until the reader has caught up. */
const MAX_UNREAD = 4096;

/** Read it with `for await`. Leaving the loop closes it. */
export class Subscription implements AsyncIterable<Update> {
  readonly #links: Links;
  readonly #closing = new AbortController();
  /** The parameters to resume with: `after` is the `seq` of the last event that was queued. */
  readonly #params: SubscribeParams;
  readonly #events = this.#read();
  #unread: Update[] = [];
  /** Ends the node's subscription, while there is one. */
  #detach?: () => void;
  #failure?: Error;
  #wake = () => {};

  /** @internal */
  static async start(api: Methods, params: SubscribeParams, links: Links): Promise<Subscription> {
    const subscription = new Subscription(params, links);
    if (params.after === undefined && params.channelId === undefined) {
      await subscription.#findStart(api);
    }
    await links.retrying((link) => subscription.#attach(link));
    return subscription;
  }

  private constructor(params: SubscribeParams, links: Links) {
    this.#params = { ...params };
    this.#links = links;
  }

  [Symbol.asyncIterator](): AsyncGenerator<Update, void> {
    return this.#events;
  }

  close(): void {
    this.#closing.abort();
    this.#detach?.();
  }

  /**
   * Resuming needs a `seq`, even if the connection breaks before the first event. Past payments
   * are listed, since a subscription replays only so many.
   */
  async #findStart(api: Methods): Promise<void> {
    const { reference } = this.#params;
    if (reference === undefined) {
      this.#params.after = (await api.listLedgerChannels({ limit: 1 })).seq;
      return;
    }
    let after: string | undefined;
    do {
      const { items, next, seq } = await api.listPayments({ reference, after, limit: 1000 });
      for (const data of items) this.#unread.push({ seq: data.seq ?? seq, type: 'payment', data });
      [after, this.#params.after] = [next ?? undefined, seq];
    } while (after !== undefined);
  }

  async #attach(link: Link): Promise<void> {
    await link.request('nitro_subscribe', this.#params, (id) => {
      const subscription = id as number;
      link.listeners.set(subscription, (event) => this.#take(event));
      this.#detach = () => {
        this.#detach = undefined;
        link.listeners.delete(subscription);
        link.request('nitro_unsubscribe', { subscription }).catch(() => {});
        this.#wake();
      };
      if (this.#closing.signal.aborted) this.#detach();
    });
  }

  #take(event: Event | Error): void {
    if (event instanceof Error) {
      const canResume = isInterruption(event) || hasCode(event, ErrorCode.SubscriberLagged);
      if (!canResume) this.#failure = event;
      return this.#detach?.();
    }
    this.#params.after = event.seq;
    if (event.type === 'error' && event.data.code === ErrorCode.Unauthorized) {
      return this.#take(new NitroError(event.data.code, event.data.message));
    }
    // The node closes the connection next, and the subscription resumes on the new one.
    if (event.type === 'shutdown' || event.type === 'error') return;
    this.#unread.push(event);
    if (this.#unread.length >= MAX_UNREAD) this.#detach?.();
    this.#wake();
  }

  async *#read(): AsyncGenerator<Update, void> {
    const isOpen = () => !this.#closing.signal.aborted && !this.#links.isClosed();
    try {
      while (isOpen()) {
        const event = this.#unread.shift();
        if (event) yield event;
        else if (this.#failure) throw this.#failure;
        else if (this.#detach) await new Promise<void>((resolve) => (this.#wake = resolve));
        else await this.#resume();
      }
    } finally {
      this.close();
    }
  }

  async #resume(): Promise<void> {
    let link: Link | undefined;
    try {
      link = await this.#links.connected(this.#closing.signal);
      await this.#attach(link);
    } catch (error) {
      if (isInterruption(error)) await link?.ended;
      else if (error instanceof NitroError) this.#failure = error;
      else if (!this.#closing.signal.aborted) throw error;
    }
  }
}
