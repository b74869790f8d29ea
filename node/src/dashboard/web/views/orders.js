/** @import { Order } from '../orders.js' */

import { h, patch } from '../dom.js';
import { dismiss, leftBehind } from '../orders.js';
import { shortened } from './parts.js';

const OUTCOMES = {
  waiting: 'no answer yet, so it may still happen. The page keeps asking, and it is done only once.',
  accepted: 'the node accepted it.',
  refused: 'the node refused it: ',
  unknown: 'never answered, so it may have happened. Check that before you repeat it.',
};

/** The orders whose forms were closed early. The page shows them, and so does any form over it. */
export function earlierOrders() {
  const rows = leftBehind().map(row);
  const named = rows.length > 0 && { 'aria-label': 'Earlier orders' };
  return h('section.orders', { 'data-key': 'orders', 'aria-live': 'polite', ...named }, rows);
}

export function redrawOrders() {
  document.querySelectorAll('.orders').forEach((shown) => patch(shown, earlierOrders()));
}

/** @param {Order} order */
function row(order) {
  const { what, status, reason = '', sentAt } = order;
  const outcome = OUTCOMES[status] + (status === 'refused' ? shortened(reason) : '');
  const onclick = () => {
    dismiss(order);
    redrawOrders();
  };
  return h(
    'p',
    { 'data-key': sentAt },
    h('span', {}, h('strong', {}, what), ` (${new Date(sentAt).toLocaleTimeString()}): ${outcome}`),
    status !== 'waiting' && h('button.small', { type: 'button', onclick }, 'Dismiss'),
  );
}
