// The small things that several panels show.

/** @import { Child } from '../dom.js' */
/** @import { Answer } from '../queries.js' */
/** @import { Session } from '../session.js' */
/** @import { Scope } from '../state.js' */
/** @import { Address, ChannelId } from '../types.js' */

import { h } from '../dom.js';
import { notify } from '../notices.js';
import { hasEnded } from '../records.js';
import { percent } from '../units.js';

/** @type {Record<string, string>} */
const TONES = { Open: 'good', Proposed: 'busy', Closing: 'busy', Disputed: 'bad', Failed: 'bad' };
/** @type {[unit: string, seconds: number][]} */
const TIME_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
];

/** @param {string} id */
export function short(id) {
  return `${id.slice(0, 6)}…${id.slice(-4)}`;
}

/** @param {string} text */
export function shortened(text) {
  return text.replace(/\b0x[0-9a-f]{40,64}\b/gi, short);
}

/**
 * @param {string} name
 * @param {Child[]} tools
 * @param {(Child | Child[])[]} body
 */
export function panel(name, tools, ...body) {
  const id = name.toLowerCase().replaceAll(' ', '-');
  return h(
    'section.panel',
    { id, 'data-key': id, 'aria-labelledby': `${id}-title` },
    h('header', {}, h('h2', { id: `${id}-title` }, name), h('div.tools', {}, tools)),
    ...body,
  );
}

/**
 * The first line of a row.
 * @param {Child[]} tools They keep to its right.
 * @param {(Child | Child[])[]} lead
 */
export function heading(tools, ...lead) {
  return h('div.heading', {}, h('div.line', {}, ...lead), h('div.tools', {}, tools));
}

/** @param {Child[]} text */
export function empty(...text) {
  return h('p.empty', {}, text);
}

/**
 * A button for an action, if the token allows it.
 * @param {Session} session
 * @param {Scope} scope
 * @param {{ text: string, label?: string, style?: string }} look
 * @param {() => void} onclick
 */
export function action({ state }, scope, { text, label, style = 'small' }, onclick) {
  const attributes = { type: 'button', 'data-key': text, 'aria-label': label, onclick };
  return state.allows(scope) && h(`button.${style}`, attributes, text);
}

/**
 * Shows an id or address shortened. A click copies all of it.
 * @param {string} text
 * @param {string} [shown]
 * @param {string} [name] What the notice calls it.
 */
export function copyable(text, shown = short(text), name = text) {
  const onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      notify(`Copied ${name}`);
    } catch {
      prompt('Copy it from here:', text);
    }
  };
  return h(
    'button.id',
    { type: 'button', title: name, 'aria-label': `${shown}, copy`, onclick },
    shown,
  );
}

/**
 * @param {string} path Of a view.
 * @param {string} text
 */
export function link(path, text) {
  return h('a', { href: `#/${path}` }, text);
}

/**
 * An id, shortened, that leads to its page.
 * @param {'ledger' | 'channel'} kind
 * @param {ChannelId} id
 */
export function idLink(kind, id) {
  return h(
    'a.id',
    { href: `#/${kind}/${id}`, title: id, 'aria-label': `${kind} ${short(id)}` },
    short(id),
  );
}

/**
 * Draws an answer, or says why there is none. A missing figure must never read as zero.
 * @template T
 * @param {Answer<T>} answer
 * @param {(value: T) => Child | Child[]} draw
 * @returns {Child[]}
 */
export function answered({ value, problem }, draw) {
  if (value !== undefined) return [draw(value)].flat();
  return [
    problem
      ? h('p.empty.problem', {}, words(problem))
      : h('p.empty', { 'aria-busy': 'true' }, 'Reading…'),
  ];
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {string} timestamp */
export function when(timestamp) {
  return h('time', { datetime: timestamp, title: timestamp }, new Date(timestamp).toLocaleString());
}

/**
 * Named values, one below the other.
 * @param {([name: string, value: Child | Child[]] | false | undefined)[]} entries
 */
export function facts(entries) {
  return h(
    'dl.facts',
    {},
    entries.map((entry) => entry && h('div', {}, h('dt', {}, entry[0]), h('dd', {}, entry[1]))),
  );
}

/**
 * An address, with colours derived from it so that it is easy to recognise.
 * @param {Address} address
 */
export function party(address) {
  const mark = h(
    'svg.mark',
    { viewBox: '0 0 2 2', 'aria-hidden': 'true' },
    [0, 1, 2, 3].map((n) => {
      const hue = parseInt(address.slice(2 + 4 * n, 6 + 4 * n), 16) % 360;
      return h('rect', { x: n % 2, y: n >> 1, width: 1, height: 1, fill: `hsl(${hue} 58% 58%)` });
    }),
  );
  return h('span.party', {}, mark, copyable(address));
}

/**
 * An amount, without rounding. The decimals after the fourth are set smaller.
 * @param {Session} session
 * @param {bigint} value
 * @param {Address} asset
 */
export function amount({ state }, value, asset) {
  const [, main, fine, unit] =
    /^(−?\d+(?:\.\d{1,4})?)(\d*)(.*)$/s.exec(state.units.show(value, asset)) ?? [];
  return h(
    'span.amount',
    {},
    main,
    h('span.fine', {}, fine),
    h('bdi.unit', {}, unit?.replace(' ', '\u00a0')),
  );
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
export function badge(text, tone = TONES[text] ?? 'plain') {
  return h(`span.badge.${tone}`, { 'data-key': text }, text);
}

/**
 * In the largest unit that divides it.
 * @param {number} seconds
 */
function period(seconds) {
  if (seconds % 3600 === 0) return `${seconds / 3600} h`;
  return seconds % 60 === 0 ? `${seconds / 60} min` : `${seconds} s`;
}

/**
 * What a search finds an id or address by: whole, and as the page shows it.
 * @param {(string | undefined)[]} ids
 */
export function searchable(...ids) {
  return ids.map((id) => (id ? `${id} ${short(id)}` : '')).join(' ');
}

/** @param {{ status: string, enforceable: boolean, challengeDuration?: number }} channel */
export function statusBadges({ status, enforceable, challengeDuration }) {
  return [
    badge(status),
    status === 'Open' && !enforceable && badge('Not enforceable', 'busy'),
    !!challengeDuration &&
      !hasEnded({ status }) &&
      h('span.quiet', {}, `${period(challengeDuration)} challenge period`),
  ];
}

/**
 * Shares of a whole, side by side. Text beside it gives the figures.
 * @param {[kind: string, value: bigint][]} parts
 */
export function bar(parts) {
  const whole = parts.reduce((sum, [, value]) => sum + value, 0n);
  // A share above zero is always wide enough to see.
  const widths = parts.map(([, value]) => (value > 0n ? Math.max(percent(value, whole), 0.6) : 0));
  const total = widths.reduce((sum, width) => sum + width, 0) || 1;
  return h(
    'svg.bar',
    { viewBox: `0 0 ${total} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    parts.map(([kind], at) => {
      const x = widths.slice(0, at).reduce((sum, width) => sum + width, 0);
      return h(`rect.${kind}`, { x, width: widths[at], height: 1 });
    }),
  );
}

/** @param {([name: string, value: Child, kind?: string] | false)[]} entries */
export function figures(entries) {
  return h(
    'dl.figures',
    {},
    entries.map((entry) => {
      if (!entry) return false;
      const [name, value, kind] = entry;
      return h('div', {}, h(kind ? `dt.key.${kind}` : 'dt', {}, name), h('dd', {}, value));
    }),
  );
}

/**
 * The node's or a peer's words, with ids shortened. Their direction cannot turn the text around them.
 * @param {string} text
 */
export function words(text) {
  return h('bdi', { title: text }, shortened(text));
}

/**
 * In its two largest units, like `2 h 5 min`.
 * @param {number} ms
 */
export function duration(ms, unitCount = 2) {
  let left = Math.max(0, Math.floor(ms / 1000));
  const units = TIME_UNITS.filter(([, size]) => size <= Math.max(left, 1)).slice(0, unitCount);
  const parts = units.map(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return `${count} ${unit}`;
  });
  return parts.filter((part, at) => at === 0 || !part.startsWith('0')).join(' ');
}

/** @param {string} timestamp */
export function ago(timestamp) {
  const ms = Date.now() - Date.parse(timestamp);
  const text = ms < 5000 ? 'just now' : `${duration(ms, 1)} ago`;
  return h('time.quiet', { datetime: timestamp, title: timestamp }, text);
}

/**
 * Two columns of panels, which a narrow screen puts one below the other.
 * @param {Child[]} wide
 * @param {Child[]} narrow
 */
export function columns(wide, narrow) {
  return h('div.columns', { 'data-key': 'columns' }, h('div', {}, wide), h('div', {}, narrow));
}
