import type { Authorized, Methods } from './api.js';
import { type Budget, hasPaidNothing } from './budget.js';
import { confirmed } from './delivery.js';
import { digestOf } from './digest.js';
import { ErrorCode, NitroError } from './errors.js';
import { isWithoutChannel, payExact, requiredOf, SIGNATURE } from './exact.js';
import { type LimitOptions, readLimits } from './limits.js';
import { metered } from './meter.js';
import { challengeOf, type Limits, Purchase } from './purchase.js';
import { RecentChallenges } from './recent.js';
import { follow, leavingPayment } from './redirect.js';

export interface PayingOptions extends LimitOptions {
  /** Pay over plain HTTP beyond loopback. */
  allowHttp?: boolean;
  /** In place of the global one. */
  fetch?: typeof fetch;
}

export type PayingFetch = typeof fetch & {
  /** How much of the budget has been used. */
  readonly paid: bigint;
};

/** A request whose body is buffered, because it is sent again after a 402 and the payment signs it. */
export interface Buffered {
  request: Request;
  body?: ArrayBuffer;
  init?: RequestInit;
  /** The caller gave no signal. `fetch` is much slower with one, even if it never aborts. */
  cannotAbort?: boolean;
}

/** How a 402 can be paid: over a channel, with x402's `exact`, or either way. */
interface Offers {
  challenge?: string;
  required?: string;
  /** For a challenge that is only remembered: asks the seller, in case the node refuses that one. */
  askAfresh?: () => Promise<Response>;
}

/** The most redirects between priced URLs. One `maxPrice` covers all of them together. */
const MAX_REDIRECTS = 10;

/** A `fetch` that answers a 402 with a payment, and never pays beyond its limits. */
export function payingFetch(node: Methods, options: PayingOptions): PayingFetch {
  const buyer = new Buyer(node, options);
  const askAndBuy = async (asked: Buffered) => {
    const { request, body } = asked;
    const unpaid = await buyer.send(new Request(request, { body }));
    const offers = buyer.offersIn(unpaid, request);
    if (!offers || (unpaid.redirected && !isSameRequest(request, unpaid))) return unpaid;
    await unpaid.body?.cancel();
    return buyer.buy(asked, unpaid.redirected ? unpaid.url : request.url, offers);
  };
  return buyer.withPaid(async (input, init) => {
    const cannotAbort = (typeof input === 'string' || input instanceof URL) && !init?.signal;
    const asked = { ...(await buffered(new Request(input, init))), init, cannotAbort };
    const [challenge, askAfresh] = [buyer.recent.of(asked.request), () => askAndBuy(asked)];
    return challenge ? buyer.buy(asked, asked.request.url, { challenge, askAfresh }) : askAfresh();
  });
}

export async function buffered(request: Request): Promise<Buffered> {
  return { request, body: request.body ? await request.arrayBuffer() : undefined };
}

/** Buys any number of requests under one budget. */
export class Buyer {
  readonly send: typeof fetch;
  readonly recent = new RecentChallenges();
  readonly #limits: Limits;
  readonly #budget: Budget;

  constructor(
    readonly node: Methods,
    readonly options: PayingOptions,
  ) {
    ({ limits: this.#limits, budget: this.#budget } = readLimits(options));
    this.send = leavingPayment((input, init) => (options.fetch ?? fetch)(input, init));
  }

  withPaid(paying: typeof fetch): PayingFetch {
    return Object.defineProperty(paying, 'paid', { get: () => this.#budget.paid }) as PayingFetch;
  }

  offersIn(response: Response, request: Request): Offers | undefined {
    const challenge = challengeOf(response);
    // A transfer that the caller has signed may have been collected, whatever the answer says.
    const isSigned = request.headers.has(SIGNATURE);
    const required = isSigned ? undefined : requiredOf(response, this.#limits.asset);
    return challenge || required ? { challenge, required } : undefined;
  }

  /** Sends a request to `url` with a payment: over a channel if it can, and otherwise `exact`. */
  async buy(wanted: Buffered, url: string, offers: Offers): Promise<Response> {
    const { request, body, init, cannotAbort } = wanted;
    if (!this.options.allowHttp) checkPrivate(new URL(url));
    const headers = new Headers(request.headers);
    // Bytes are charged as sent, and could not be counted here once decompressed.
    if (!headers.has('accept-encoding')) headers.set('accept-encoding', 'identity');
    const { method, credentials, redirect } = request;
    const signal = cannotAbort ? undefined : request.signal;
    const [{ node, send }, asked] = [this, { headers, signal, credentials }];
    const purchase = new Purchase(node, this.#budget, this.#limits, send, asked, url, '');
    const digest = await digestOf(body);
    const unpaid = { ...init, method, headers, body, signal, credentials, redirect };
    const resend = (authorization: string) =>
      send(purchase.url, {
        ...unpaid,
        headers: purchase.headers(purchase.carrying(authorization)),
      });
    const transfer = async (required: string, channelError?: unknown) => {
      const sendSigned = (payment: string) => {
        const headers = purchase.headers({ [SIGNATURE]: payment });
        // Whoever has the signature can spend it, so `fetch` must not take it along a redirect.
        return send(purchase.url, { ...unpaid, headers, redirect: 'manual' });
      };
      const response = await payExact(purchase, { method, required }, sendSigned, channelError);
      return follow(send, purchase.url, unpaid, response);
    };
    for (let redirects = 0; ; redirects++) {
      const { challenge, required, askAfresh } = offers;
      if (!challenge) return transfer(required!);
      purchase.challenge = challenge;
      let response: Response, payment: Authorized | undefined;
      try {
        [response, payment] = await purchase.pay(method, { digest }, resend);
      } catch (error) {
        this.recent.note(request);
        if (askAfresh && !purchase.hasAuthorized && hasPaidNothing(error)) return askAfresh();
        if (!required || purchase.hasAuthorized || !isWithoutChannel(error)) throw error;
        return transfer(required, error);
      }
      const isSameSale = purchase.url === request.url && purchase.challenge === challenge;
      const isRepeatable = isSameSale && !payment?.perByte && isSoldHere(response);
      this.recent.note(request, isRepeatable ? challenge : undefined);
      if (payment) {
        const paid = payment.perByte ? await metered(response, purchase, payment) : response;
        return confirmed(paid, purchase, payment);
      }
      if (!response.redirected) return response;
      const next = this.offersIn(response, request);
      if (!next || !isSameRequest(request, response) || redirects === MAX_REDIRECTS)
        return response;
      await response.body?.cancel();
      [purchase.url, offers] = [response.url, next];
    }
  }
}

function isSoldHere(response: Response): boolean {
  return !response.redirected && response.headers.has('payment-receipt');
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
