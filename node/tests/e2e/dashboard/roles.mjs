// The views of a seller, a buyer and a hub, and those that all of them have.

/** @import { TestContext } from 'node:test' */
/** @import { Net } from './market.mjs' */

import assert from 'node:assert/strict';

import { buy, complete, eth, fund, go, GWEI, open, withToken } from './market.mjs';
import { button, nitro, panel, rpc, shows, submit, textOf, until } from './rig.mjs';

/**
 * @param {TestContext} t
 * @param {Net} net
 */
export async function roles(t, { alice, irene, bob, look }) {
  await rpc(irene, 'nitro_setTerms', { peer: alice.address, channelFee: String(10n ** 16n) });
  await rpc(irene, 'nitro_setTerms', {
    peer: bob.address,
    capacityFeePpm: 2500,
    maxDeposit: String(15n * 10n ** 18n),
  });
  const size = { amount: String(4n * 10n ** 17n), maxFee: String(10n ** 16n) };
  const channelId = await complete(alice, 'nitro_createPaymentChannel', {
    payee: bob.address,
    ...size,
  });
  const limits = [{ amount: String(100n * GWEI), period: 'Day', askAbove: String(20n * GWEI) }];
  const agent = await withToken(alice, { name: 'agent', scopes: ['read', 'pay'], limits });
  for (let n = 0; n < 11; n++)
    await buy(agent, bob, { channelId, path: '/v1/chat', price: 3n * GWEI });
  const requestId = await buy(alice, bob, { channelId, path: '/v1/image', price: 50n * GWEI });

  await t.test('a seller pages and searches its sales, refunds one and buys capacity', async () => {
    const page = await look(bob, 'selling');
    const [sales, capacity] = [panel(page, 'Sales'), panel(page, 'Receiving capacity')];
    await shows(sales, 'Page 1');
    assert.equal(await sales.getByRole('listitem').count(), 10);
    await button(sales, 'Next').click();
    await shows(sales, /GET \/v1\/image Kept 50 gwei .* Page 2/);
    for (const [text, count] of /** @type {const} */ ([
      ['/v1/ima', 1],
      [alice.address, 10],
      [requestId, 1],
    ])) {
      await sales.getByRole('searchbox').fill(text);
      await until(
        () => sales.getByRole('listitem').count(),
        (shown) => shown === count,
      );
    }

    await sales.getByRole('searchbox').fill(irene.address);
    await shows(sales, 'Nothing matches');
    await sales.getByRole('searchbox').fill('/v1/image');
    await button(sales, /^Refund sale/).click();
    await shows(await submit(page, { Amount: '51gwei' }, 'Refund'), 'kept only 50 gwei');
    await submit(page, { Amount: '15gwei' }, 'Refund');
    await shows(sales, 'Kept 35 gwei Refunded 15 gwei');
    await button(sales, /^Refund sale/).click();
    await submit(page, { Amount: '5gwei' }, 'Refund');
    await shows(sales, 'Kept 30 gwei Refunded 20 gwei');

    await page.reload();
    const sold = '12 sales 83 gwei Refunded 20 gwei';
    await shows(panel(page, 'Revenue'), `After refunds 63 gwei ${sold}`);
    await shows(panel(page, 'By customer'), `${alice.address.slice(-4)} ${sold}`);
    await shows(
      panel(page, 'By path'),
      '/v1/image 1 sale 50 gwei Refunded 20 gwei /v1/chat 11 sales 33 gwei',
    );

    await shows(capacity, 'Left in ETH 9.6 ETH');
    await button(capacity, /^Buy capacity/).click();
    await shows(await submit(page, { Amount: '2eth' }, 'Get the price'), 'for 0.005 ETH?');
    await submit(page, {}, 'Buy');
    await shows(capacity, 'Left in ETH 11.605 ETH');
    assert.equal(eth((await rpc(bob, 'nitro_getBalance')).assets[0].receivable), '11.605 ETH');
  });

  await t.test(
    'a buyer sees its spending by seller and token, its budgets and approvals',
    async () => {
      await assert.rejects(
        nitro(alice, 'pay', channelId, '21gwei', '--token', agent.token),
        /needs approval/,
      );
      const page = await look(alice);
      await shows(panel(page, 'Status'), '1 payment to approve');
      await go(page, 'buying');
      await shows(panel(page, 'Approvals'), /agent asks to pay .* up to 21 gwei/);
      await shows(
        panel(page, 'Purchases'),
        'GET https://shop.example/v1/chat Cost 3 gwei Fee 0.01 ETH',
      );
      await shows(panel(page, 'Budgets'), 'agent Spent 33 gwei Left 67 gwei 100 gwei each day');
      await shows(panel(page, 'By token'), 'agent 11 purchases 33 gwei Fees 0.01 ETH');
      const [{ amount }] = await nitro(alice, 'spending', '--by', 'seller');
      await shows(panel(page, 'By seller'), `${bob.address.slice(-4)} 12 purchases ${eth(amount)}`);
      await shows(
        panel(page, 'Spending'),
        `Spent ${eth(amount)} Purchases 12 Fees to hubs 0.01 ETH`,
      );
    },
  );

  await t.test("a hub sees the node's own balances, its earnings and its customers", async () => {
    const page = await look(irene);
    const [{ spendable, locked, receivable }] = (await rpc(irene, 'nitro_getBalance')).assets;
    /** @type {{ myBalance: string }[]} */
    const ledgers = (await rpc(irene, 'nitro_listLedgerChannels')).items;
    const inLedgers = ledgers.reduce((sum, { myBalance }) => sum + BigInt(myBalance), 0n);
    assert.equal(
      inLedgers - BigInt(spendable),
      10n ** 16n,
      "an open channel's fee cannot be spent",
    );
    for (const [name, sum] of [
      ['Can send', spendable],
      ['Locked', locked],
      ['Can receive', receivable],
    ]) {
      await shows(panel(page, 'Summary'), `${name} ${eth(sum)}`);
    }
    await shows(panel(page, 'Status'), 'All is well');

    await complete(bob, 'nitro_createLedgerChannel', { counterparty: irene.address, amount: '5' });
    await go(page, 'hub');
    const { net, gasSpent } = await rpc(irene, 'nitro_getEarnings');
    await shows(
      panel(page, 'Earnings'),
      `Capacity fees 0.005 ETH Gas ${eth(gasSpent)} Net ${eth(net)}`,
    );
    const customers = panel(page, 'Customers');
    const first = customers.getByRole('listitem').first();
    await shows(first, /1 channel Mine 11.605 ETH In channels 0.4 ETH/);
    await button(customers, 'Longest idle').click();
    await shows(first, /Idle for \d+ s Mine 0 ETH In channels 0 ETH Theirs 5 wei/);
  });

  await t.test('a token is sent from the wallet, and followed until it is confirmed', async () => {
    const page = await look(alice, 'wallet');
    const [wallet, transfers] = [panel(page, 'Wallet'), panel(page, 'Transfers')];
    await button(wallet, 'Send USDC').click();
    await shows(await submit(page, { To: bob.address, Amount: '2.5usdc' }, 'Review'), bob.address);
    await submit(page, {}, 'Send');
    await shows(transfers, /2.5 USDC to .* Confirmed Transaction 0x/);
    await fund(alice, irene.address, 3n * GWEI);
    await page.evaluate(() => sessionStorage.removeItem('nitro transfers'));
    // The reserve moves with the price of gas, so it is compared with the page's own last answer.
    let reserve = '';
    page.on('websocket', (socket) =>
      socket.on('framereceived', ({ payload }) => {
        reserve = JSON.parse(String(payload)).result?.assets?.[0]?.gasReserve ?? reserve;
      }),
    );
    await page.reload();
    await shows(transfers, /3 gwei to .* Confirmed .* 2.5 USDC to .* Confirmed/);
    assert.equal(await transfers.getByRole('listitem').count(), 2);
    await shows(wallet, '999997.5 USDC on chain');
    const [{ onChain }] = (await rpc(alice, 'nitro_getBalance')).assets;
    await until(
      () => textOf(wallet),
      (text) => text.includes(`${eth(onChain)} on chain Send… Gas reserve ${eth(reserve)}`),
    );
  });

  await t.test('an access token is created, shown once and revoked', async () => {
    const page = await look(alice, 'security');
    const row = panel(page, 'Access tokens').getByRole('listitem').filter({ hasText: 'crawler' });
    await button(page, 'Create token').click();
    await page.getByLabel('It may').selectOption('pay');
    await page.getByLabel('The limit renews').selectOption('Week');
    const form = await submit(page, { Name: 'crawler' }, 'Create');
    await shows(form, 'An amount is a number and a unit');
    await submit(page, { 'Spending limit': '5usdc' }, 'Create');
    const secret = await form.locator('code').innerText();
    await submit(page, {}, 'Done');
    await shows(row, 'Left 5 USDC 5 USDC each week');
    const { token } = await rpc({ ...alice, token: secret }, 'nitro_getAccess');
    assert.deepEqual([token.name, token.scopes], ['crawler', ['pay']]);
    const kept = await page.evaluate(
      () => JSON.stringify(sessionStorage) + document.body.innerHTML,
    );
    assert(!kept.includes(secret));

    await button(row, 'Revoke crawler').click();
    await submit(page, {}, 'Revoke');
    await row.waitFor({ state: 'detached' });
    await assert.rejects(rpc({ ...alice, token: secret }, 'nitro_getAccess'));
  });

  await t.test('a channel and its ledger each have a page', async () => {
    const page = await look(bob);
    await panel(page, 'Payment channels').getByRole('link').click();
    await shows(panel(page, 'Details'), 'Paid for requests 83 gwei Unspent credit 20 gwei');
    await shows(panel(page, 'History'), 'Opened channel');
    await shows(panel(page, 'Movements'), /Received \d+ gwei/);
    await panel(page, 'Details').getByRole('link').click();
    await page.reload();
    await shows(panel(page, 'History'), /Added to ledger .* Opened ledger/);
    await shows(
      panel(page, 'Movements'),
      /Paid a capacity fee of 0.005 ETH .* Deposited 10 ETH Transaction 0x/,
    );
    await shows(panel(page, 'Payment channels'), 'Received 83 gwei');
    await go(page, `ledger/0x${'1'.repeat(64)}`);
    await shows(panel(page, 'Ledger'), '0x1111…1111');
  });

  await t.test('a limited token sees what is left, and only what it may do', async (t) => {
    const limits = [{ amount: String(5n * GWEI) }];
    const token = { name: 'small', scopes: ['read', 'pay'], limits, payees: [bob.address] };
    const page = await open(t, await withToken(alice, token));
    await shows(page.getByRole('banner'), 'This token has 5 gwei left.');
    await shows(panel(page, 'Peers'), 'Channel…');
    assert.equal(await button(page, /^Open a channel to/).count(), 1);
    assert.equal(await button(page, /^(Open ledger|Deposit|Withdraw|Connect)/).count(), 0);
    await button(page, /^Pay over/).click();
    assert.match(await page.getByRole('dialog').innerText(), /^(?!.*Up to).*has 5 gwei left/s);
    await submit(page, { Amount: '5gwei' }, 'Pay');
    await shows(page.locator('#notices'), 'Paid 5 gwei');
    await shows(page.getByRole('banner'), 'This token has 0 ETH left.');
    assert.equal(await button(page, /^(Pay over|Open)/).count(), 0);
  });
}
