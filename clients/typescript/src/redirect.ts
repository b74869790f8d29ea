// Follows redirects without leaking a payment. At a redirect to another origin, `fetch` drops
// `Authorization` but would pass `Payment-Authorization` on.

const PAYMENT = 'payment-authorization';
const OF_THE_ORIGIN = ['authorization', 'cookie', 'host', 'proxy-authorization'];
const OF_THE_BODY = ['encoding', 'language', 'length', 'location', 'type'];

/** A page or a worker in a browser is not told where a redirect leads. */
const CAN_FOLLOW = !('origin' in globalThis);

/** Wraps `send`, so that a redirected request goes without its `Payment-Authorization`. */
export function leavingPayment(send: typeof fetch): typeof fetch {
  return async (input, init = {}) => {
    const headers = init.headers instanceof Headers ? init.headers : new Headers(init.headers);
    const isFollowed = (init.redirect ?? 'follow') === 'follow';
    if (!CAN_FOLLOW || !isFollowed || !headers.has(PAYMENT)) return send(input, init);

    return follow(send, input, init, await send(input, { ...init, redirect: 'manual' }));
  };
}

/** Does what `init.redirect` asks with the answer to a request that was sent with `manual`. */
export async function follow(
  send: typeof fetch,
  input: RequestInfo | URL,
  init: RequestInit,
  response: Response,
): Promise<Response> {
  if (init.redirect === 'manual') return response;
  if (response.type === 'opaqueredirect')
    throw new TypeError('a browser cannot follow this redirect without passing the payment on');
  const [{ status }, location] = [response, response.headers.get('location')];
  if (location === null || ![301, 302, 303, 307, 308].includes(status)) return response;
  await response.body?.cancel();
  if (init.redirect === 'error') throw new TypeError('the answer is a redirect');

  const here = new URL(input instanceof Request ? input.url : input);
  const target = new URL(location, here);
  if (!['http:', 'https:'].includes(target.protocol))
    throw new TypeError(`a redirect leads to a URL of the scheme ${target.protocol}`);
  const headers = new Headers(init.headers);
  headers.delete(PAYMENT);
  if (target.origin !== here.origin) for (const name of OF_THE_ORIGIN) headers.delete(name);
  let { method, body } = init;
  if (status === 303 ? method !== 'HEAD' : status < 303 && method === 'POST') {
    [method, body] = ['GET', undefined];
    for (const name of OF_THE_BODY) headers.delete(`content-${name}`);
  }
  const followed = await send(target.href, { ...init, method, headers, body });
  return Object.defineProperty(followed, 'redirected', { value: true });
}
