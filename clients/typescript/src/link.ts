// One websocket to the node. It owns the calls that await an answer on it, and never reconnects.

import type NodeWebSocket from 'ws';

import type { Event, Failure } from './api.js';
import { ConnectionError, ErrorCode, NitroError } from './errors.js';
import { encode, withAmounts } from './json.js';

interface Message {
  id?: number | null;
  result?: unknown;
  error?: Failure;
  params?: { subscription: number; result: Event };
}

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/** The node refuses a larger request without reading its id, so its call would never be answered. */
const MAX_REQUEST_BYTES = 1 << 20;

/** Has the calls of one turn of the event loop share a write, which costs more than the rest of a call. */
function sharingPackets(socket: NodeWebSocket): NodeWebSocket {
  const send = socket.send.bind(socket);
  socket.once('upgrade', ({ socket: tcp }) => {
    socket.send = (text) => {
      if (!tcp.writableCorked) {
        tcp.cork();
        setImmediate(() => tcp.uncork());
      }
      send(text);
    };
  });
  return socket;
}

async function dial(url: URL, token: string): Promise<WebSocket> {
  if ((globalThis as { process?: { versions?: { node?: string } } }).process?.versions?.node) {
    const { default: NodeSocket } = await import('ws');
    const headers = { authorization: `Bearer ${token}` };
    return sharingPackets(new NodeSocket(url, { headers })) as unknown as WebSocket;
  }
  // A page can set no other header on a websocket, and a URL would end up in logs.
  const hex = [...new TextEncoder().encode(token)].map((b) => b.toString(16).padStart(2, '0'));
  return new WebSocket(url, ['nitro', `bearer.${hex.join('')}`]);
}

export class Link {
  /** Resolves when the connection ends, with the cause. */
  readonly ended: Promise<Error>;
  readonly listeners = new Map<number, (event: Event | Error) => void>();
  readonly #socket: WebSocket;
  readonly #pending = new Map<number, Pending>();
  readonly #heartbeat: ReturnType<typeof setInterval>;
  #announce: (cause: Error) => void = () => {};
  #cause?: Error;
  #lastId = 0;
  #silentBeats = 1;

  static async open(url: URL, token: string, heartbeatMs: number): Promise<Link> {
    const socket = await dial(url, token);
    const link = new Link(socket, url.host, heartbeatMs);
    return new Promise((resolve, reject) => {
      socket.onopen = () => resolve(link);
      void link.ended.then(reject);
    });
  }

  private constructor(socket: WebSocket, host: string, heartbeatMs: number) {
    this.#socket = socket;
    this.ended = new Promise((resolve) => (this.#announce = resolve));
    const lose = (why: string) => this.close(new ConnectionError(`the node at ${host}: ${why}`));
    socket.onmessage = ({ data }) => {
      try {
        this.#receive(JSON.parse(data as string) as Message);
      } catch {
        lose('it sent something unreadable');
      }
    };
    socket.onclose = () => lose('the connection ended');
    socket.onerror = (event) => {
      // A browser gives no reason.
      const why = (event as { message?: string }).message || 'the connection failed';
      if (!why.endsWith('response: 401')) return lose(why);
      this.close(new NitroError(ErrorCode.Unauthorized, 'the node refused the token'));
    };
    // A browser shows no pings, so a call has to reveal a connection that has died silently.
    this.#heartbeat = setInterval(() => {
      this.#silentBeats += 1;
      if (this.#silentBeats > 2) return lose('it does not answer');
      if (this.#silentBeats === 2 && socket.readyState === socket.OPEN) {
        this.request('nitro_getInfo', {}).catch(() => {});
      }
    }, heartbeatMs);
  }

  /** `onResult` runs before any later message is read. */
  request(method: string, params: object, onResult?: (result: unknown) => void): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#cause) return reject(this.#cause);
      const id = ++this.#lastId;
      const text = encode({ jsonrpc: '2.0', id, method, params });
      if (text.length * 3 > MAX_REQUEST_BYTES && new Blob([text]).size > MAX_REQUEST_BYTES) {
        throw new RangeError(`a request has at most ${MAX_REQUEST_BYTES} bytes`);
      }
      const answered = (result: unknown) => {
        onResult?.(result);
        resolve(result);
      };
      this.#pending.set(id, { resolve: answered, reject });
      this.#socket.send(text);
    });
  }

  close(cause: Error): void {
    if (this.#cause) return;
    this.#cause = cause;
    clearInterval(this.#heartbeat);
    // Closing politely would wait for a peer that may be gone.
    const socket = this.#socket as WebSocket & { terminate?(): void };
    if (socket.terminate) socket.terminate();
    else socket.close();
    this.#announce(cause);
    this.#pending.forEach((call) => call.reject(cause));
    this.listeners.forEach((listener) => listener(cause));
    this.#pending.clear();
    this.listeners.clear();
  }

  #receive({ id, result, error, params }: Message): void {
    this.#silentBeats = 0;
    if (params) {
      const event = params.result;
      const listener = this.listeners.get(params.subscription);
      return listener?.(
        event.type === 'error' ? refusal(event.data) : (withAmounts(event) as Event),
      );
    }
    const call = this.#pending.get(id ?? 0);
    if (error) call?.reject(refusal(error));
    else call?.resolve(withAmounts(result));
    this.#pending.delete(id ?? 0);
  }
}

function refusal({ code, message, data }: Failure): NitroError {
  return new NitroError(code, message, data);
}
