import assert from 'node:assert/strict';
import { test } from 'node:test';

import { ETH, Units } from '../../../src/dashboard/web/units.js';

const USDC = `0x${'1'.repeat(40)}`;
const units = new Units([{ address: USDC, symbol: 'USDC', decimals: 6 }]);

test('amounts are read as people type them', () => {
  for (const text of [
    '0.01eth',
    '\ufeff .01 ETH\r\n',
    '0.0100Ether',
    '10_000_000gwei',
    '0x2386F26FC10000',
  ]) {
    assert.deepEqual(units.read(text), { amount: 10n ** 16n, asset: ETH }, text);
  }
  for (const text of ['0.25usdc', '0.25\u00a0USDC', '250000', '0.2500000000usdc']) {
    assert.equal(units.read(text, USDC).amount, 250_000n, text);
  }
});

test('a doubtful amount is refused with its fault', () => {
  for (const [text, fault] of Object.entries({
    0.5: 'add a unit',
    '1,000eth': 'comma',
    '1.5wei': 'too fine',
    '1usdc': 'an amount of USDC, but the asset here is ETH',
    '1dai': 'eth, gwei, wei, usdc',
    '1e18': 'not a unit',
    '1 000': 'not a unit',
    '-1eth': 'a number and a unit',
    '1.2.3eth': 'a number and a unit',
    '': 'a number and a unit',
    [`${2n ** 256n}`]: '256 bits',
  })) {
    assert.throws(() => units.read(text, ETH), { message: new RegExp(fault) }, text);
  }
});

test('what is shown reads back exactly', () => {
  const powers = Array.from({ length: 20 }, (_, n) => 10n ** BigInt(n));
  for (const amount of [...powers.flatMap((n) => [n - 1n, n, n + 1n]), 2n ** 256n - 1n]) {
    for (const asset of [ETH, USDC, `0x${'2'.repeat(40)}`]) {
      assert.equal(units.read(units.show(amount, asset), asset).amount, amount);
    }
  }
});

test('a token cannot pass for another asset by its symbol', () => {
  const twins = new Units([{ address: USDC, symbol: 'ETH', decimals: 6 }]);
  assert.throws(() => twins.read('1eth'), /two assets/);
  assert.equal(twins.read('1eth', USDC).amount, 1_000_000n);
});

test('tokens with one symbol, or a currency sign in it, can be told apart and typed', () => {
  const [twin, tether] = [`0x1111Ab${'1'.repeat(34)}`, `0x${'2'.repeat(40)}`];
  const all = new Units([
    { address: USDC, symbol: 'USDC', decimals: 6 },
    { address: twin, symbol: 'USDC', decimals: 2 },
    { address: tether, symbol: 'USD₮0', decimals: 2 },
  ]);
  assert.equal(all.show(150n, twin), '1.5 USDC@0x1111ab');
  assert.deepEqual(all.read('1.5 USDC@0x1111AB'), { amount: 150n, asset: twin });
  assert.throws(() => all.read('1usdc'), /usdc@0x111111 or usdc@0x1111ab/);
  assert.throws(() => all.read('1usdc@0x1111ab', USDC), /the asset here is USDC@0x111111/);
  for (const text of ['1.5 USD₮0', '1.5usdt0', '1.5usd0']) {
    assert.deepEqual(all.read(text), { amount: 150n, asset: tether }, text);
  }
});
