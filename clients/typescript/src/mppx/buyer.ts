// The buyer's half of the mppx method `nitro`.
//
// mppx asks for a credential without saying which request it is for, and a payment signs its method, URL
// and body. So the method gives a placeholder, and the `fetch` underneath mppx swaps that for a payment
// as the request leaves. That `fetch` also handles refunds and top-ups.

import { Challenge, Credential, Method } from 'mppx';

import type { Methods } from '../api.js';
import { buffered, Buyer, type PayingFetch, type PayingOptions } from '../fetch.js';
import { session } from './method.js';

/** Settings for `Mppx.create`. */
export interface NitroBuyer {
  methods: [Method.Client<typeof session, undefined>];
  fetch: PayingFetch;
  /** The `fetch` retries by itself. Each further retry by mppx could pay `maxPrice` again. */
  maxPaymentRetries: 1;
}

const CARRIERS = ['authorization', 'payment-authorization'];

export function nitroBuyer(node: Methods, options: PayingOptions): NitroBuyer {
  // Taken now, because mppx may replace the global one with its own.
  const send = options.fetch ?? globalThis.fetch;
  const buyer = new Buyer(node, { ...options, fetch: send });
  // A header that the program copied from elsewhere must not be able to trigger a payment.
  const placeholder = crypto.randomUUID();

  const method = Method.toClient(session, {
    createCredential: ({ challenge }) =>
      Promise.resolve(Credential.serialize({ challenge, payload: { placeholder } })),
  });

  function challengeIn(header: string | null): string | undefined {
    try {
      const { challenge, payload } = Credential.deserialize<{ placeholder?: string }>(header ?? '');
      return payload.placeholder === placeholder ? Challenge.serialize(challenge) : undefined;
    } catch {
      return undefined;
    }
  }

  const paying = buyer.withPaid(async (input, init) => {
    const request = new Request(input, init);
    for (const name of CARRIERS) {
      const challenge = challengeIn(request.headers.get(name));
      if (!challenge) continue;
      request.headers.delete(name);
      return buyer.buy({ ...(await buffered(request)), init }, request.url, { challenge });
    }
    return send(request);
  });
  return { methods: [method], fetch: paying, maxPaymentRetries: 1 };
}
