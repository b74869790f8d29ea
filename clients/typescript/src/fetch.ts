import type { Address, AmountIn, Methods } from './api.js';
import { Budget } from './budget.js';
import { confirmed } from './delivery.js';
import { ErrorCode, NitroError } from './errors.js';
import { metered } from './meter.js';
import { challengeOf, Purchase } from './purchase.js';
import { leavingPayment } from './redirect.js';

export interface PayingOptions {
  /** The most to pay for one request, in the asset's smallest unit. */
  maxPrice: AmountIn;
  /** The most to pay for all requests together. */
  budget: AmountIn;
  /** What one request may pay hubs for a new channel, besides `maxPrice` and above their usual 1%. */
  feeBudget?: AmountIn;
  /** The only asset to pay in. The native one by default. */
  asset?: Address;
  /** Pay nobody else. */
  payee?: Address;
  /** The size of a new channel. It is locked until the channel is closed, not paid. */
  deposit?: AmountIn;
  /** Pay over plain HTTP beyond loopback. */
  allowHttp?: boolean;
  /** In place of the global one. */
  fetch?: typeof fetch;
}

export type PayingFetch = typeof fetch & {
  /** How much of the budget has been used. */
  readonly paid: bigint;
};

/** The most redirects between priced URLs. One `maxPrice` covers all of them together. */
const MAX_REDIRECTS = 10;

/** A `fetch` that answers a 402 with a payment, and never pays beyond its limits. */
export function payingFetch(node: Methods, options: PayingOptions): PayingFetch {
  const { asset, payee, deposit, allowHttp } = options;
  const feeBudget = exact('feeBudget', options.feeBudget ?? 0);
  const maxPrice = exact('maxPrice', options.maxPrice);
  const limits = { asset, payee, deposit, maxPrice, feeBudget };
  const budget = new Budget(exact('budget', options.budget));
  const send = leavingPayment((input, init) => (options.fetch ?? fetch)(input, init));

  const paying: typeof fetch = async (input, init) => {
    const request = new Request(input, init);
    // The body is buffered, because it is sent again after a 402 and the payment signs its digest.
    const body = request.body ? await request.arrayBuffer() : undefined;
    const headers = new Headers(request.headers);
    const unpaid = await send(new Request(request, { body }));
    const challenge = challengeOf(unpaid);
    if (!challenge || (unpaid.redirected && !isSameRequest(request, unpaid))) return unpaid;
    await unpaid.body?.cancel();

    const url = unpaid.redirected ? unpaid.url : request.url;
    if (!allowHttp) checkPrivate(new URL(url));
    // Bytes are charged as sent, and could not be counted here once decompressed.
    if (!headers.has('accept-encoding')) headers.set('accept-encoding', 'identity');
    const { method, signal, credentials, redirect } = request;
    const asked = { headers, signal, credentials };
    const purchase = new Purchase(node, budget, limits, send, asked, url, challenge);
    const digest = await digestOf(body ?? new ArrayBuffer(0));
    const resend = (authorization: string) => {
      const headers = purchase.headers(purchase.carrying(authorization));
      return send(purchase.url, { ...init, method, headers, body, signal, credentials, redirect });
    };
    for (let redirects = 0; ; redirects++) {
      const [response, payment] = await purchase.pay(method, { digest }, resend);
      if (payment) {
        const paid = payment.perByte ? await metered(response, purchase, payment) : response;
        return confirmed(paid, purchase, payment);
      }
      if (!response.redirected) return response;
      const next = challengeOf(response);
      if (!next || !isSameRequest(request, response) || redirects === MAX_REDIRECTS)
        return response;
      await response.body?.cancel();
      [purchase.url, purchase.challenge] = [response.url, next];
    }
  };
  return Object.defineProperty(paying, 'paid', { get: () => budget.paid }) as PayingFetch;
}

function exact(name: string, amount: AmountIn): bigint {
  const isExact = typeof amount !== 'number' || Number.isSafeInteger(amount);
  if (isExact && /^\s*(\d+|0x[\da-f]+)\s*$/i.test(String(amount))) return BigInt(amount);
  throw new RangeError(`${name} is ${amount}, not a whole amount of the asset's smallest unit`);
}

/** Whether a 402 answers our request. A redirect may change the site, or a method but GET and HEAD. */
function isSameRequest(request: Request, response: Response): boolean {
  const isSameSite = new URL(request.url).origin === new URL(response.url).origin;
  return isSameSite && ['GET', 'HEAD'].includes(request.method);
}

/** Refuses plain HTTP beyond loopback, where anyone on the path could swap the payee. */
function checkPrivate({ protocol, hostname }: URL): void {
  if (protocol !== 'https:' && !/^(localhost|\[::1\]|127(\.\d+){3})$/.test(hostname)) {
    const message = `${hostname} asks for payment over plain HTTP: use HTTPS, or set allowHttp`;
    throw new NitroError(ErrorCode.UnacceptableTerms, message);
  }
}

async function digestOf(body: ArrayBuffer): Promise<string> {
  const hash = new Uint8Array(await crypto.subtle.digest('SHA-256', body));
  return `sha-256=:${btoa(String.fromCharCode(...hash))}:`;
}
