// Amounts are bigints here and decimal strings on the wire, and never pass through a float.

import { AMOUNT_FIELDS } from './api.js';

export function encode(message: object): string {
  return JSON.stringify(message, (name, value: unknown) => {
    if (typeof value === 'number' && !Number.isSafeInteger(value)) {
      throw new RangeError(`${name} is ${value}, not an exact integer: use a bigint or a string`);
    }
    return typeof value === 'bigint' ? value.toString() : value;
  });
}

/** It changes objects in place, so `value` must be fresh from `JSON.parse`. */
export function withAmounts(value: unknown, name = ''): unknown {
  if (typeof value === 'string') return AMOUNT_FIELDS.has(name) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map((item) => withAmounts(item, name));
  if (typeof value !== 'object' || value === null) return value;
  const fields = value as Record<string, unknown>;
  for (const name of Object.keys(fields)) fields[name] = withAmounts(fields[name], name);
  return fields;
}
