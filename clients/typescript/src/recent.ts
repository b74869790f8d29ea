// Remembers the challenges that have just been paid, so that a repeat need not wait for its 402.

/** Short, because a payment at an old price or to an old payee must come back as credit. */
const LIFETIME_MS = 10_000;
const MAX_REQUESTS = 1000;

/** Any part of a request may decide its terms. One with a body is never remembered. */
function keyOf({ method, url, headers }: Request): string {
  const lines = [method, url];
  headers.forEach((value, name) => lines.push(name, value));
  return lines.join('\n');
}

export class RecentChallenges {
  /** Oldest first. */
  readonly #byRequest = new Map<string, { challenge: string; until: number }>();

  of(request: Request): string | undefined {
    const known = request.body ? undefined : this.#byRequest.get(keyOf(request));
    return known && Date.now() < known.until ? known.challenge : undefined;
  }

  /** Without a challenge, forgets the request. */
  note(request: Request, challenge?: string): void {
    const key = keyOf(request);
    this.#byRequest.delete(key);
    if (!challenge || request.body) return;
    const [oldest] = this.#byRequest.keys();
    if (this.#byRequest.size === MAX_REQUESTS) this.#byRequest.delete(oldest!);
    this.#byRequest.set(key, { challenge, until: Date.now() + LIFETIME_MS });
  }
}
