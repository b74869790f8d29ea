// The period that totals and lists cover. All views share the choice.

const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];

export const PERIODS = /** @type {const} */ ([
  { name: '1 h', partSeconds: MINUTE, parts: 60 },
  { name: '24 h', partSeconds: HOUR, parts: 24 },
  { name: '30 d', partSeconds: DAY, parts: 30 },
  { name: '1 y', partSeconds: 7 * DAY, parts: 53 },
]);

/** @typedef {(typeof PERIODS)[number]} Period */

/** @type {{ period: Period }} */
export const chosen = { period: PERIODS[1] };

/**
 * The period's last part is the current minute, hour, day or week by the local clock.
 * @param {Period} period
 */
export function bounds({ partSeconds, parts }) {
  const end = new Date();
  if (partSeconds === MINUTE) end.setSeconds(60, 0);
  else if (partSeconds === HOUR) end.setMinutes(60, 0, 0);
  else end.setHours(24, 0, 0, 0);
  const since = new Date(end.getTime() - 1000 * partSeconds * parts);
  return { since: since.toISOString(), until: end.toISOString() };
}
