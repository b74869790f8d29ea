// The parts of the `Payment` scheme's wire format that the x402 and mppx adapters read and write.

import type { Address } from './api.js';

export const NATIVE: Address = `0x${'0'.repeat(40)}`;

/** What a credential carries. Amounts are decimal strings. */
export interface Payload {
  channelId: string;
  voucher: { total: string; signature: string };
  requestId: string;
  limit: string;
  signature: string;
  digest?: string;
  issuedAt?: string;
}

/** How a channel stands at the seller, after its node has refused a charge there. */
export interface Standing {
  channelId: string;
  closed?: boolean;
  spent?: string;
  total?: string;
}

export function encode(value: unknown): string {
  const bytes = new TextEncoder().encode(JSON.stringify(value));
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

export function payloadOf(authorization: string): Payload {
  const base64 = authorization.slice('Payment '.length).replaceAll('-', '+').replaceAll('_', '/');
  return (JSON.parse(atob(base64)) as { payload: Payload }).payload;
}

/** The path and query, which a payer signs. */
export function targetOf(url: string | URL): string {
  const { href, origin, hash } = new URL(url);
  return href.slice(origin.length, href.length - hash.length);
}
