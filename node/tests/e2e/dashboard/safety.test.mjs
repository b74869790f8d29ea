import assert from 'node:assert/strict';
import { test } from 'node:test';

import { button, devnet, nitro, panel, Relay, shows, submit, tab, visit } from './rig.mjs';

const MARKUP = `<img src=x onerror=document.title='ran'><b id=planted>&amp;</b>`;

test('text from a peer or a token stays text', async (t) => {
  const { alice, irene, bob } = await devnet(t);
  const page = await tab(t, bob);
  // No honest node says such things, and a node cleans a token's symbol, so they are put in here.
  const relay = await Relay.before(page);
  relay.rewrite = (text) =>
    text
      .replaceAll('"symbol":"USDC"', `"symbol":"${MARKUP}"`)
      .replaceAll('"reason":"', `"reason":"${MARKUP}`);
  await nitro(bob, 'ledger', 'open', irene.address, '5usdc');
  const response = await page.goto(bob.dashboard);
  await shows(panel(page, 'Ledgers'), `Mine 5 ${MARKUP}`);

  const { channelId } = await nitro(alice, 'channel', 'open', bob.address, '1eth');
  await nitro(alice, 'pay', channelId, '5gwei', '--reference', MARKUP);
  await shows(panel(page, 'Recent activity').locator('q'), MARKUP);

  await button(page, 'Open ledger').click();
  const values = { Peer: irene.address, 'Your deposit': '1eth', 'Their deposit': '5000eth' };
  const form = await submit(page, values, 'Deposit');
  await shows(
    panel(page, 'Recent activity').getByRole('listitem').filter({ hasText: 'Could not open' }),
    MARKUP,
  );
  await shows(
    form.getByRole('alert').or(page.locator('#notices')),
    /failed: <img|being opened/,
  );

  assert.equal(await page.locator('#planted, img[src=x]').count(), 0);
  assert.equal(await page.title(), 'nitro');
  const headers = response?.headers() ?? {};
  for (const rule of ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"]) {
    assert(headers['content-security-policy']?.includes(rule), rule);
  }
  assert.equal(headers['x-content-type-options'], 'nosniff');
  assert.equal(headers['referrer-policy'], 'no-referrer');
});

test('a wrong, a read-only and a revoked token each get what they should', async (t) => {
  const { alice, bob } = await devnet(t);
  await nitro(alice, 'channel', 'open', bob.address, '1eth');
  const reader = await nitro(alice, 'token', 'create', 'screen', '--scope', 'read');
  const page = await tab(t, { ...alice, token: reader.secret });
  /** @param {string} token */
  const signIn = async (token) => {
    await page.getByLabel('Token').fill(token);
    await button(page, 'Sign in').click();
  };
  await page.goto(new URL('/', alice.dashboard).href);
  await signIn('wröng');
  await shows(page.getByRole('alert'), 'The node refused');

  await signIn(` ${reader.secret} `);
  await shows(page.getByRole('banner'), 'Read-only');
  await shows(panel(page, 'Payment channels'), 'Remaining 1 ETH');
  assert.equal(await button(page, /^(Pay|Open|Close|Connect)/).count(), 0);

  await nitro(alice, 'token', 'revoke', 'screen');
  await shows(page.getByRole('alert'), 'The node refused');
  assert.equal(await panel(page, 'Ledgers').count(), 0);
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);

  await visit(page, alice.dashboard);
  assert(!page.url().includes('token'));
  await button(page, 'Sign out').click();
  await page.reload();
  await button(page, 'Sign in').waitFor();
});
