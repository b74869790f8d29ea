// The method `nitro` with intent `session`, as both halves declare it to mppx.

import { Method, z } from 'mppx';

const amount = z
  .string()
  .check(z.regex(/^\d{1,78}$/, 'an amount is a whole number of the smallest unit'));

const request = z.pipe(
  z.object({
    amount,
    currency: z.string(),
    recipient: z.string(),
    unitType: z.string(),
    methodDetails: z.record(z.string(), z.unknown()),
    /** `amount` is the most that the request can cost. */
    upTo: z.optional(z.boolean()),
  }),
  z.transform(({ upTo, ...terms }) =>
    upTo ? { ...terms, methodDetails: { ...terms.methodDetails, upTo } } : terms,
  ),
);

const payload = z.object({
  channelId: z.string(),
  voucher: z.object({ total: amount, signature: z.string() }),
  requestId: z.string(),
  limit: amount,
  digest: z.optional(z.string()),
  issuedAt: z.string(),
  signature: z.string(),
});

export const session = Method.from({
  name: 'nitro',
  intent: 'session',
  schema: { request, credential: { payload } },
});
