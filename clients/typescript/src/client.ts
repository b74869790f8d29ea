import { unlessAborted } from './abort.js';
import { type CallOptions, Methods, type Retry, type SubscribeParams } from './api.js';
import { ConnectionError, isInterruption, NitroError } from './errors.js';
import { Link } from './link.js';
import { Subscription } from './subscription.js';

export interface ClientOptions {
  /** Like `ws://127.0.0.1:4005`. */
  url: string | URL;
  /** A token's secret, or the text of `admin.token`. */
  token: string;
  /** How long a call waits for the connection to come back. A minute by default. */
  reconnectTimeoutMs?: number;
  /** A connection is replaced after two or three times this much silence. 15 s by default. */
  heartbeatMs?: number;
}

export type Target = Pick<ClientOptions, 'url' | 'token'>;
type Timing = Omit<ClientOptions, keyof Target>;

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
/** The most times that one call is sent, since the call itself may be what breaks each connection. */
const MAX_SENDS = 10;

/** A node's API on one websocket, which is replaced whenever it breaks. */
export class Client extends Methods {
  readonly #reconnectTimeoutMs: number;
  readonly #open: () => Promise<Link>;
  /** Whether each attempt to connect starts the node, if it is not running. */
  readonly #startsNode: boolean;
  readonly #waiting = new Set<() => void>();
  /** The prefix of this client's idempotency keys. They are numbered, which the node stores cheaply. */
  readonly #session = crypto.getRandomValues(new BigUint64Array(2)).join('-');
  #keysMade = 0;
  #link?: Link;
  /** Why there will be no further connection. */
  #end?: Error;
  #redial?: ReturnType<typeof setTimeout>;
  /** Why the last attempt to connect failed. */
  #dialFailure?: string;
  /** There is no connection, and no attempt at one until a call needs it. */
  #isResting = false;

  /** Fails at once if the node cannot be reached. Only later connections are retried. */
  static connect(options: ClientOptions): Promise<Client> {
    const { url, token } = options;
    return Client.locating(() => Promise.resolve({ url, token }), false, options);
  }

  /** @internal Asks `locate` before each connection, since a node may come back at another port. */
  static async locating(locate: () => Promise<Target>, startsNode: boolean, timing: Timing) {
    const client = new Client(locate, startsNode, timing);
    client.#use(await client.#open());
    return client;
  }

  private constructor(
    locate: () => Promise<Target>,
    startsNode: boolean,
    { reconnectTimeoutMs = 60_000, heartbeatMs = 15_000 }: Timing,
  ) {
    super();
    this.#open = async () => {
      const { url, token } = await locate();
      const address = new URL(String(url).trim());
      address.protocol = address.protocol.replace('http', 'ws');
      return Link.open(address, token.trim(), heartbeatMs);
    };
    this.#startsNode = startsNode;
    this.#reconnectTimeoutMs = reconnectTimeoutMs;
  }

  /** Every event from now on, or from `after`, once and in order, across reconnections. */
  subscribe(params: SubscribeParams = {}): Promise<Subscription> {
    return Subscription.start(this, params, {
      connected: (signal) => this.#connected(signal),
      retrying: (action) => this.#retrying(action, 'freely'),
      isClosed: () => this.#end !== undefined && !(this.#end instanceof NitroError),
    });
  }

  /** Fails the calls in flight, and ends every subscription. */
  close(): void {
    this.#stop(new ConnectionError('the client is closed'));
  }

  protected async call(method: string, params: object, retry: Retry, options?: CallOptions) {
    const given = params as { idempotencyKey?: string; total?: unknown };
    // A total is safe to repeat without a key.
    const isTotal = method === 'nitro_pay' && given.total != null;
    const needsKey = retry === 'withKey' && !isTotal;
    const idempotencyKey = given.idempotencyKey ?? (needsKey ? this.#nextKey() : undefined);
    const keyed = { ...params, idempotencyKey };
    let wasSent = false;
    const send = (link: Link) => {
      wasSent = true;
      return link.request(method, keyed);
    };
    try {
      return await this.#retrying(send, retry, options?.signal);
    } catch (error) {
      throw error instanceof ConnectionError
        ? new ConnectionError(error.message, idempotencyKey, wasSent)
        : error;
    }
  }

  #nextKey(): string {
    return `auto:${this.#session}:${this.#keysMade++}`;
  }

  async #retrying<T>(action: (link: Link) => Promise<T>, retry: Retry, signal?: AbortSignal) {
    for (let sends = 1; ; sends++) {
      const link = this.#link ?? (await this.#connected(signal, this.#reconnectTimeoutMs));
      signal?.throwIfAborted();
      try {
        return await unlessAborted(action(link), signal);
      } catch (error) {
        if (!isInterruption(error) || retry === 'never' || sends === MAX_SENDS) throw error;
        await unlessAborted(link.ended, signal);
      }
    }
  }

  async #connected(signal?: AbortSignal, timeoutMs?: number): Promise<Link> {
    let [check, timer] = [() => {}, undefined as ReturnType<typeof setTimeout> | undefined];
    const connection = new Promise<Link>((resolve, reject) => {
      check = () => (this.#end ? reject(this.#end) : this.#link && resolve(this.#link));
      const giveUp = () => {
        const why = this.#dialFailure ? `: ${this.#dialFailure}` : '';
        reject(new ConnectionError(`no connection to the node for ${timeoutMs} ms${why}`));
      };
      if (timeoutMs !== undefined && timeoutMs < 2 ** 31) timer = setTimeout(giveUp, timeoutMs);
    });
    this.#waiting.add(check);
    if (this.#isResting) this.#dialAfter(FIRST_PAUSE_MS);
    check();
    try {
      return await unlessAborted(connection, signal);
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(check);
    }
  }

  #use(link: Link): void {
    if (this.#end) return link.close(this.#end);
    this.#link = link;
    this.#dialFailure = undefined;
    void link.ended.then(() => {
      this.#link = undefined;
      this.#dialAfter(FIRST_PAUSE_MS);
    });
    this.#waiting.forEach((check) => check());
  }

  #dialAfter(pauseMs: number): void {
    // Otherwise an idle client would undo every `nitro stop`.
    this.#isResting = this.#startsNode && this.#waiting.size === 0;
    if (this.#end || this.#isResting) return;
    const failed = (error: Error) => {
      this.#dialFailure = error.message;
      if (error instanceof NitroError) this.#stop(error);
      else this.#dialAfter(Math.min(2 * pauseMs, LONGEST_PAUSE_MS));
    };
    const dial = () => void this.#open().then((link) => this.#use(link), failed);
    this.#redial = setTimeout(dial, pauseMs * (0.5 + Math.random() / 2));
  }

  #stop(cause: Error): void {
    this.#end ??= cause;
    clearTimeout(this.#redial);
    this.#link?.close(cause);
    this.#link = undefined;
    this.#waiting.forEach((check) => check());
  }
}
