// One websocket to the node, for as long as it lasts.

/** @import { Event, Failure } from './types.js' */

/** The fields that hold amounts. */
const AMOUNTS = new Set(
  `adjustments amount askAbove available below capacityFee capacityFeesEarned capacityFeesPaid
  channelFee channelFeesEarned channelFeesPaid channelGas closing credit deposits exactPurchases
  exactSales fee gas gasReserve gasSpent inDispute inGasAccount locked maxDeposit maxFee maxPayment
  maxTotalDeposit myBalance onChain opening paid payouts prepaid purchases receivable received
  refunded refunds remaining returned sales sent spendable spent theirBalance transfers withdrawn`.split(
    /\s+/,
  ),
);
const PATIENCE_MS = 15_000;

/** A JSON-RPC error from the node. */
export class Refusal extends Error {
  /** @param {Failure} failure */
  constructor({ code, message, data }) {
    super(message);
    this.code = code;
    this.data = data ?? {};
  }
}

export class Socket {
  /** @type {(event: Event) => void} */
  onEvent = () => {};
  /** @type {Map<number, { resolve(result: unknown): void, reject(error: Error): void }>} */
  #pending = new Map();
  #lastId = 0;
  #socket;
  /** @type {(cause: Error) => void} */
  #announce = () => {};
  /** Why it ended. @type {Promise<Error>} */
  ended = new Promise((resolve) => (this.#announce = resolve));

  /** @param {string} token */
  static async open(token) {
    await checkToken(token);
    const hex = [...new TextEncoder().encode(token)].map((b) => b.toString(16).padStart(2, '0'));
    const url = new URL('.', location.href).href.replace(/^http/, 'ws');
    // Send the token as a subprotocol, since proxies and the console would log it in a URL.
    const raw = new WebSocket(url, ['nitro', `bearer.${hex.join('')}`]);
    const socket = new Socket(raw);
    await socket.within(new Promise((resolve) => (raw.onopen = resolve)));
    return socket;
  }

  /** @param {WebSocket} socket */
  constructor(socket) {
    this.#socket = socket;
    socket.onclose = () => this.close();
    socket.onmessage = ({ data }) => this.#receive(data);
  }

  /**
   * @template [T=unknown]
   * @param {string} method
   * @param {object} params
   * @returns {Promise<T>}
   */
  call(method, params = {}) {
    return new Promise((resolve, reject) => {
      if (this.#socket.readyState !== WebSocket.OPEN) return reject(lost());
      const id = ++this.#lastId;
      this.#pending.set(id, { resolve, reject });
      this.#socket.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }, encode));
    });
  }

  /**
   * Gives the connection up if `work` takes long: a browser does not notice one that dies silently.
   * @template T
   * @param {Promise<T>} work
   * @returns {Promise<T>}
   */
  within(work) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.close(), PATIENCE_MS);
      const onClose = () => reject(lost());
      const id = ++this.#lastId;
      this.#pending.set(id, { resolve() {}, reject: onClose });
      work.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        this.#pending.delete(id);
      });
    });
  }

  /** @param {Error} cause */
  close(cause = lost()) {
    this.#socket.onmessage = null;
    this.#socket.close();
    this.#announce(cause);
    this.#pending.forEach((call) => call.reject(lost()));
    this.#pending.clear();
  }

  /** @param {string} text */
  #receive(text) {
    /** @type {{ id: number, result?: unknown, error?: Failure, params?: { result: Event } }} */
    const { id, result, error, params } = JSON.parse(text, decode);
    if (params) return this.onEvent(params.result);
    if (error) this.#pending.get(id)?.reject(new Refusal(error));
    else this.#pending.get(id)?.resolve(result);
    this.#pending.delete(id);
  }
}

const lost = () => new Error('the connection to the node was lost');

/** @type {(key: string, value: unknown) => unknown} */
export const encode = (_, value) => (typeof value === 'bigint' ? String(value) : value);

/** @type {(key: string, value: unknown) => unknown} */
const decode = (key, value) =>
  typeof value === 'string' && AMOUNTS.has(key) && /^-?\d+$/.test(value) ? BigInt(value) : value;

/**
 * A browser does not say why a websocket was refused, so a plain request goes first.
 * @param {string} token
 */
async function checkToken(token) {
  // A header takes only bytes, so encode the token as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const response = await fetch('.', {
    method: 'POST',
    headers: { authorization: `Bearer ${bytes}`, 'content-type': 'application/json' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'nitro_getInfo' }),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  /** @type {{ error?: Failure }} */
  const { error } = await response.json();
  if (error) throw new Refusal(error);
}
