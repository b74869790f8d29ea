// Signs in, and draws the page whenever something has changed.

import { closeDialog } from './dialog.js';
import { h, patch } from './dom.js';
import { resume } from './orders.js';
import { Session } from './session.js';
import * as token from './token.js';
import { redrawOrders } from './views/orders.js';
import { page } from './views/page.js';
import { signIn } from './views/sign-in.js';

/** However many events arrive, the page is drawn no more often than this. */
const FRAME_MS = 100;

/** @type {Session | undefined} */
let session;
/** Why the last session ended. */
let problem = '';
let isDrawDue = false;
let nextDrawAt = 0;
/** The user has gone to another view, so the keyboard starts at its top. */
let hasMoved = false;

function draw() {
  const began = performance.now();
  isDrawDue = false;
  const view = session ? page(session, () => stop('')) : signIn(problem, start);
  const root = /** @type {HTMLElement} */ (document.getElementById('page'));
  patch(root, h('div', { id: 'page' }, view));
  redrawOrders();
  session?.queries.sweep();
  if (hasMoved) document.querySelector('main')?.focus({ preventScroll: true });
  hasMoved = false;
  // On a slow machine, drawing still leaves most of the time to the user.
  nextDrawAt = began + Math.max(FRAME_MS, 5 * (performance.now() - began));
}

function changed() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => requestAnimationFrame(draw), nextDrawAt - performance.now());
}

/** @param {string} secret */
async function start(secret) {
  stop('');
  token.remember(secret);
  session = new Session(secret, changed);
  const refusal = await session.run();
  if (refusal) stop(`The node refused this sign-in: ${refusal.message}.`);
}

/** @param {string} why */
function stop(why) {
  session?.end();
  session = undefined;
  problem = why;
  token.forget();
  closeDialog();
  changed();
}

addEventListener('hashchange', () => {
  const secret = token.fromLink();
  if (secret) return void start(secret);
  hasMoved = true;
  scrollTo(0, 0);
  closeDialog();
  changed();
});
// Deadlines move with the clock, and a view reads again what is due.
setInterval(changed, 1000);

const recalled = token.recall();
const secret = token.fromLink() ?? recalled;
if (secret) start(secret);
else changed();
resume(secret === recalled ? session : undefined);
