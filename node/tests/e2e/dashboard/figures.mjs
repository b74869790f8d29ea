// What the page says of money when something is refused, replaced, away or in dispute.

/** @import { TestContext } from 'node:test' */
/** @import { Net } from './market.mjs' */

import assert from 'node:assert/strict';

import { buy, complete, eth, fund, go, newcomer, open } from './market.mjs';
import { button, panel, rpc, shows, submit, textOf, until } from './rig.mjs';

const ETHER = 10n ** 18n;
/** @param {string} id */
const short = (id) => `${id.slice(0, 6)}…${id.slice(-4)}`;

/**
 * @param {TestContext} t
 * @param {Net} net
 */
export async function figures(t, net) {
  const { alice, irene, bob, look } = net;
  const carol = await newcomer(t, net);
  const page = await open(t, carol);
  const [status, ledgers] = [panel(page, 'Status'), panel(page, 'Ledgers')];
  const onChain = async () => BigInt((await rpc(carol, 'nitro_getBalance')).assets[0].onChain);

  await t.test('a complaint about gas goes once the wallet is funded', async () => {
    await shows(status, /of gas: .* Send ETH to the account/);
    await button(page, 'Open ledger').click();
    const form = await submit(page, { Peer: irene.address, 'Your deposit': '1eth' }, 'Deposit');
    await shows(form.getByRole('alert'), /ETH/);
    await fund(alice, carol.address, 10n * ETHER);
    await shows(status, 'All is well');
    await shows(panel(page, 'Summary'), '10 ETH for gas');
    await form.getByLabel('Your deposit').fill('2eth');
    assert.equal(await form.getByRole('alert').innerText(), '');
    await page.keyboard.press('Escape');
  });

  await t.test('a dispute shows what is at stake, and then what was paid out', async () => {
    const terms = { counterparty: irene.address, amount: String(ETHER), challengeDuration: 3 };
    const channelId = await complete(carol, 'nitro_createLedgerChannel', terms);
    const before = await onChain();
    await withoutBlocks(async () => {
      await rpc(carol, 'nitro_closeLedgerChannel', { channelId, force: true });
      await shows(status, '1 dispute on chain');
      await shows(panel(page, 'Disputes'), 'Mine 1 ETH');
      await shows(panel(page, 'Summary'), 'In dispute 1 ETH');
    });
    const ended = /No ledger is open.* Complete .* Paid out to you 1 ETH/;
    await shows(ledgers, ended);
    assert((await onChain()) - before > (99n * ETHER) / 100n);
    await page.reload();
    await shows(ledgers, ended);
  });

  await t.test(
    'a refused ledger holds no money, and a replaced one shows the withdrawal',
    async () => {
      const terms = { counterparty: irene.address, amount: String(2n * ETHER) };
      await rpc(carol, 'nitro_createLedgerChannel', {
        ...terms,
        theirAmount: String(5000n * ETHER),
      });
      await shows(
        ledgers.getByRole('listitem').filter({ hasText: 'Failed' }),
        /^(?!.*ETH).*never opened/,
      );

      const channelId = await complete(carol, 'nitro_createLedgerChannel', {
        ...terms,
        theirAmount: String(ETHER),
      });
      await shows(ledgers, 'Mine 2 ETH');
      const counts = await ledgers.evaluateHandle((panel) => {
        /** How many rows showed a balance, whenever a withdrawal was under way. @type {Set<number>} */
        const counts = new Set();
        new MutationObserver(() => {
          const text = panel.textContent ?? '';
          if (text.includes('being replaced')) counts.add(text.split('Mine').length - 1);
        }).observe(panel, { subtree: true, childList: true, characterData: true });
        return counts;
      });
      await withoutBlocks(async () => {
        await rpc(carol, 'nitro_withdrawFromLedger', { channelId, amount: String(ETHER / 2n) });
        await shows(ledgers, 'being replaced');
      });
      await shows(ledgers, /^(?!.*being replaced).*Mine 1.5 ETH/);
      assert.equal(await counts.evaluate((counts) => Math.max(...counts)), 1);

      await page.reload();
      for (const text of [
        'Replaced',
        `${short(channelId)} replaced`,
        `replaced ${short(irene.address)}`,
      ]) {
        await ledgers.getByRole('searchbox').fill('nothing');
        await shows(ledgers, 'Nothing matches');
        await ledgers.getByRole('searchbox').fill(text);
        await shows(ledgers, /^(?!.*Mine).*Replaced .* Withdrawn to your wallet 0.5 ETH$/);
      }
      await ledgers.getByRole('searchbox').fill('');
    },
  );

  await t.test(
    'Back from a fee keeps the form, and a seller that has sold out is told',
    async () => {
      const buyer = await look(alice);
      await button(buyer, 'Open channel').click();
      await buyer.getByText('More options').click();
      const values = { Payee: carol.multiaddr, Amount: '1eth', Hubs: irene.address };
      const form = await submit(buyer, values, 'Open');
      await shows(form, 'Pay a fee of 0.01 ETH?');
      await submit(buyer, {}, 'Back');
      for (const [label, value] of Object.entries(values)) {
        assert.equal(await form.getByLabel(label, { exact: true }).inputValue(), value);
      }
      await submit(buyer, {}, 'Open');
      await submit(buyer, {}, 'Pay and open');
      await buyer.getByRole('dialog').waitFor({ state: 'detached' });
      const [{ channelId }] = await until(
        async () => (await rpc(carol, 'nitro_listPaymentChannels', { status: 'Open' })).items,
        (open) => open.length > 0,
      );
      await buy(alice, carol, { channelId, path: '/', price: (95n * ETHER) / 100n });
      await shows(status, /can receive only 0.05 ETH more/);
    },
  );

  await t.test('a payment to a payee that is offline is not called paid', async () => {
    const buyer = await look(alice);
    await page.close();
    await carol.stop();
    const row = panel(buyer, 'Payment channels')
      .getByRole('listitem')
      .filter({ hasText: short(carol.address) });
    await button(row, /^Pay over/).click();
    await submit(buyer, { Amount: '7wei' }, 'Pay');
    await shows(buyer.locator('#notices'), /Sent 7 wei .* waiting for the payee/);
    await buyer.reload();
    await shows(row, /Waiting for the payee.* Paid 0.950000000000000007 ETH/);
  });

  await t.test('a cancelled deposit that still blocks a ledger is shown', async () => {
    const hub = await look(irene);
    const row = panel(hub, 'Ledgers')
      .getByRole('listitem')
      .filter({ hasText: short(carol.address) });
    await shows(row, 'The peer is offline');
    /** @type {{ channelId: string, counterparty: string }[]} */
    const all = (await rpc(irene, 'nitro_listLedgerChannels', { status: 'Open' })).items;
    const channelId = all.find(({ counterparty }) => counterparty === carol.address)?.channelId;
    await rpc(irene, 'nitro_depositToLedger', { channelId, amount: '5' });
    await shows(row, 'A top-up is under way');
    await button(panel(hub, 'In progress'), /^Cancel/).click();
    await submit(hub, {}, 'Give up');
    await shows(row, 'Your last top-up was given up');
    await assert.rejects(
      rpc(irene, 'nitro_withdrawFromLedger', { channelId, amount: '1' }),
      /under way/,
    );
    await hub.reload();
    await shows(row, 'Your last top-up was given up');
  });

  await t.test('closing a ledger that has channels offers to drain it', async () => {
    const [{ channelId, ledgerIds }] = (await rpc(bob, 'nitro_listPaymentChannels')).items;
    const seller = await look(bob);
    await go(seller, `ledger/${ledgerIds[0]}`);
    await button(panel(seller, 'Ledger'), /^Close/).click();
    await submit(seller, {}, 'Drain and close');
    const { myBalance } = await until(
      () => rpc(bob, 'nitro_getLedgerChannel', { channelId: ledgerIds[0] }),
      ({ status }) => status === 'Complete',
    );
    await shows(panel(seller, 'Ledger'), `Paid out to you ${eth(myBalance)}`);
    assert.equal((await rpc(bob, 'nitro_getPaymentChannel', { channelId })).status, 'Complete');
  });

  await t.test('the hub earns the fee of a channel that has ended', async () => {
    const hub = await look(irene, 'hub');
    await shows(panel(hub, 'Earnings'), 'Channel fees 0.01 ETH');
    await hub.reload();
    // The gas of the ledger's close may still be on its way into the books.
    await until(
      async () => ({
        ...(await rpc(irene, 'nitro_getEarnings')),
        text: await textOf(panel(hub, 'Earnings')),
      }),
      ({ assets: [{ channelFees, capacityFees }], gasSpent, net, text }) =>
        text.includes(
          `Channel fees ${eth(channelFees)} Capacity fees ${eth(capacityFees)} Gas ${eth(gasSpent)} Net ${eth(net)}`,
        ),
    );
  });

  await t.test('a transfer shows while it waits for a block, and once afterwards', async () => {
    const wallet = await look(irene, 'wallet');
    const transfers = panel(wallet, 'Transfers');
    await withoutBlocks(async () => {
      await button(wallet, 'Send ETH').click();
      await submit(wallet, { To: bob.address, Amount: '9wei' }, 'Review');
      await submit(wallet, {}, 'Send');
      await shows(transfers, /9 wei to .* Pending/);
    });
    await shows(transfers, /9 wei to .* Confirmed/);
    assert.equal(await transfers.getByRole('listitem').count(), 1);
  });

  /**
   * Stops the chain during `work`, so that a passing state lasts until the page has shown it.
   * @param {() => Promise<void>} work
   */
  async function withoutBlocks(work) {
    await anvil('evm_setAutomine', false);
    await anvil('evm_setIntervalMining', 0);
    await work().finally(() => anvil('evm_setIntervalMining', 1));
  }

  /**
   * @param {string} method
   * @param {unknown[]} params
   */
  async function anvil(method, ...params) {
    const response = await fetch(net.chain.url.replace(/^ws/, 'http'), {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    });
    assert.equal((await response.json()).error, undefined);
  }
}
