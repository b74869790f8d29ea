// The token, kept for this tab alone.

const KEY = 'nitro token';

/** Takes the token from a link's fragment, which no server sees, and out of the address bar. */
export function fromLink() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token');
  if (token !== null) history.replaceState(null, '', location.pathname);
  return token?.trim() || undefined;
}

export function recall() {
  return storage()?.getItem(KEY) ?? undefined;
}

/** @param {string} token */
export function remember(token) {
  storage()?.setItem(KEY, token);
}

export function forget() {
  storage()?.removeItem(KEY);
}

/** The tab's storage. A browser that blocks cookies has none, so a reload asks for the token. */
export function storage() {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}
