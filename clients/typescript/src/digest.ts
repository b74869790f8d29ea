/** Most requests have no body, and hashing waits for another thread. */
const OF_NOTHING = 'sha-256=:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=:';

/** The hash of a request's body, in the form that a payment signs. */
export async function digestOf(body?: ArrayBuffer): Promise<string> {
  if (!body?.byteLength) return OF_NOTHING;
  const hash = new Uint8Array(await crypto.subtle.digest('SHA-256', body));
  return `sha-256=:${btoa(String.fromCharCode(...hash))}:`;
}
