// Making sure that a paid body is whole. A proxy can pass one that was cut off as if it had ended.

import type { Authorized } from './api.js';
import type { Purchase } from './purchase.js';

function lengthIn({ headers }: Response): number | undefined {
  const length = headers.get('nitro-length');
  return length?.match(/^\d{1,15}$/) ? Number(length) : undefined;
}

export function withBody(response: Response, body: ReadableStream): Response {
  return Object.defineProperty(new Response(body, response), 'url', { value: response.url });
}

/** The response, with a body that fails at its end unless the seller sent it whole. */
export async function confirmed(
  response: Response,
  purchase: Purchase,
  payment: Authorized,
): Promise<Response> {
  const { body, headers } = response;
  await purchase.noteCost(payment, headers.get('nitro-charged'));
  const promised = headers.get('nitro-length');
  if (!body || !promised || promised === headers.get('content-length')) return response;

  const ask = async () => {
    const answer = await purchase.head({ 'nitro-delivery': payment.requestId });
    if (answer.status !== 204) return undefined;
    await purchase.noteCost(payment, answer.headers.get('nitro-charged'));
    return lengthIn(answer);
  };
  // What arrives here has been decompressed, so its count proves nothing.
  const isEncoded = (headers.get('content-encoding') ?? 'identity') !== 'identity';
  let received = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      received += chunk.length;
      controller.enqueue(chunk);
    },
    async flush() {
      const sent = lengthIn(response) ?? (await ask());
      // As `fetch` itself does for a connection that breaks.
      if (sent === undefined || (received < sent && !isEncoded))
        throw new TypeError(`the body stopped after ${received} bytes, and may not be whole`);
    },
  });
  return withBody(response, body.pipeThrough(counter));
}
