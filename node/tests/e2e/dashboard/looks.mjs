// Every view at two widths and in both themes, by axe's rules and by keyboard.
// With SCREENSHOTS set to a directory, it saves a picture of each there.

/** @import { TestContext } from 'node:test' */
/** @import { Page } from 'playwright-core' */
/** @import { Net } from './market.mjs' */

import assert from 'node:assert/strict';
import path from 'node:path';

import axe from 'axe-core';

import { go } from './market.mjs';
import { button, panel, rpc, settled, shows } from './rig.mjs';

const [DESKTOP, PHONE] = [1280, 360];

/**
 * @param {TestContext} t
 * @param {Net} net
 */
export async function looks(t, { alice, irene, bob, look }) {
  const [{ channelId, ledgerIds }] = (await rpc(alice, 'nitro_listPaymentChannels')).items;
  // The longest amounts are the hardest to lay out.
  await rpc(alice, 'nitro_pay', { channelId, amount: '100000000000000001' });
  const views = /** @type {const} */ ([
    [
      alice,
      {
        '': 'Ledgers',
        buying: 'Budgets',
        wallet: 'Transfers',
        security: 'Guardians',
        [`ledger/${ledgerIds[0]}`]: 'Ledger',
        [`channel/${channelId}`]: 'Payment channel',
      },
    ],
    [bob, { selling: 'Sales' }],
    [irene, { hub: 'Customers' }],
  ]);

  await t.test('each view fits, passes axe and can be used by keyboard', async () => {
    for (const [node, panels] of views) {
      const page = await look(node);
      await page.evaluate(axe.source);
      for (const [view, name] of Object.entries(panels)) {
        await go(page, view);
        await settled(page, name);
        await inspect(page, view.split('/')[0] || 'overview');
        assert.deepEqual(await missedByTab(page), [], view);
      }
    }
  });

  await t.test('the keyboard moves between views, and through a form that fits too', async () => {
    const page = await look(alice);
    await page.evaluate(axe.source);
    await page.getByRole('link', { name: 'Security' }).press('Enter');
    await shows(page.locator('[aria-current=page]'), 'Security');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows(page.getByRole('dialog'), 'Create an access token');
    await inspect(page, 'form');
    await page.keyboard.press('Escape');
    await button(page, 'Create token').and(page.locator(':focus')).waitFor();
    await page.goBack();
    await panel(page, 'Status').waitFor();
  });
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  for (const width of [PHONE, DESKTOP]) {
    await page.setViewportSize({ width, height: 900 });
    for (const colorScheme of /** @type {const} */ (['dark', 'light'])) {
      await page.emulateMedia({ colorScheme });
      const label = `${name}-${width}-${colorScheme}`;
      const { SCREENSHOTS } = process.env;
      if (SCREENSHOTS)
        await page.screenshot({ path: path.join(SCREENSHOTS, `${label}.png`), fullPage: true });
      // A theme changes only colours.
      const rules =
        colorScheme === 'dark' ? { runOnly: ['color-contrast', 'link-in-text-block'] } : {};
      const violations = await page.evaluate(async (rules) => {
        /** @type {axe.AxeResults} */
        const { violations } = await Reflect.get(window, 'axe').run({
          ...rules,
          preload: false,
          resultTypes: ['violations'],
        });
        return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
      }, rules);
      assert.deepEqual(violations, [], label);
    }
    assert.deepEqual(await page.evaluate(layoutFaults, width === PHONE), [], `${name} at ${width}`);
  }
}

/**
 * Runs in the page.
 * @param {boolean} isPhone
 */
function layoutFaults(isPhone) {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push('it scrolls sideways');
  for (const element of document.querySelectorAll('#page *, dialog *')) {
    const { width, height, right } = element.getBoundingClientRect();
    if (width === 0) continue;
    const fault = (/** @type {string} */ what) => faults.push(`${what}: ${element.outerHTML}`);
    const fontSize = parseFloat(getComputedStyle(element).fontSize);
    if (element.textContent && fontSize < 12) fault(`text of ${fontSize} px`);
    if (element.matches('.amount')) {
      if (height > 2 * fontSize) fault('a broken amount');
      const box = element.closest('.panel, .tile')?.getBoundingClientRect();
      if (box && right > box.right) fault('an amount that sticks out');
    }
    const isTarget = element.matches('button, input, select, summary, a.id, nav a');
    if (isPhone && isTarget && Math.min(width, height) < 44)
      fault(`a target of ${width}×${height}`);
  }
  return faults;
}

/**
 * Tabs through the view, and gives the controls that never had a visible focus.
 * @param {Page} page
 */
async function missedByTab(page) {
  const unseen = await page.evaluateHandle(() => {
    const main = /** @type {HTMLElement} */ (document.querySelector('main'));
    const controls = new Set(main.querySelectorAll('a, button, input, select'));
    main.addEventListener('focusin', ({ target }) => {
      const isVisible =
        target instanceof Element && getComputedStyle(target).outlineStyle !== 'none';
      if (isVisible) controls.delete(target);
    });
    main.focus();
    return controls;
  });
  const count = await unseen.evaluate((controls) => controls.size);
  assert(count > 0);
  for (let n = 0; n < count; n++) await page.keyboard.press('Tab');
  return unseen.evaluate((controls) => [...controls].map((control) => control.outerHTML));
}
