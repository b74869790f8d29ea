// Short messages that say how an action ended. A screen reader reads them out.

import { h } from './dom.js';

const SHOWN_MS = 6000;
const MOST_SHOWN = 3;

/** @param {string} text */
export function notify(text) {
  const notices = /** @type {HTMLElement} */ (document.getElementById('notices'));
  const notice = h('p', {}, text);
  notices.append(notice);
  if (notices.childElementCount > MOST_SHOWN) notices.firstElementChild?.remove();
  setTimeout(() => notice.remove(), SHOWN_MS);
}
