// Amounts as people type and read them, by the rules of the `nitro` command.

/** @import { Address, Token } from './types.js' */

export const ETH = `0x${'0'.repeat(40)}`;
const NATIVE_UNITS = new Map([
  ['eth', 18],
  ['ether', 18],
  ['gwei', 9],
  ['wei', 0],
]);
/** `0x` and four digits. */
const SHORTEST_PREFIX = 6;
const LIMIT = 1n << 256n;

export class Units {
  /** @param {Token[]} tokens */
  constructor(tokens) {
    this.tokens = tokens.filter((token) => token.address !== ETH);
    this.assets = [ETH, ...this.tokens.map((token) => token.address)];
  }

  /**
   * The asset's symbol. If another asset has the same one, the start of the address follows it.
   * @param {Address} asset
   */
  symbol(asset) {
    const symbol = this.#token(asset)?.symbol;
    if (symbol === undefined) return asset === ETH ? 'ETH' : asset;
    const rivals = this.#goingBy(symbol.toLowerCase());
    return rivals.length > 1 ? `${symbol}@${prefix(asset, rivals)}` : symbol;
  }

  /**
   * Formats an amount without rounding, in a form that can be typed back.
   * @param {bigint} amount
   * @param {Address} asset
   * @returns {string}
   */
  show(amount, asset) {
    if (amount < 0n) return `−${this.show(-amount, asset)}`;
    const digits = String(amount);
    const token = this.#token(asset);
    if (!token && asset !== ETH) return digits;
    const native = amount === 0n || digits.length > 14 ? 'ETH' : digits.length > 6 ? 'gwei' : 'wei';
    const unit = token ? this.symbol(asset) : native;
    const places = this.#decimals(asset, unit.toLowerCase()) ?? 0;
    const padded = digits.padStart(places + 1, '0');
    const point = padded.length - places;
    const fraction = padded.slice(point).replace(/0+$/, '');
    return `${padded.slice(0, point)}${fraction && '.'}${fraction} ${unit}`;
  }

  /**
   * Parses an amount. It throws on one that it would have to round or guess at.
   * @param {string} typed
   * @param {Address} [asset] Left out, the unit names it.
   * @returns {{ amount: bigint, asset: Address }}
   */
  read(typed, asset) {
    const text = typed.trim();
    const { whole, fraction, unit } = split(text);
    asset ??= unit ? this.#named(unit) : ETH;
    const places = unit ? this.#decimals(asset, unit) : 0;
    if (places === undefined) {
      const [meant, here] = [this.symbol(this.#named(unit)), this.symbol(asset)];
      throw new Error(`${text} is an amount of ${meant}, but the asset here is ${here}`);
    }
    if (fraction.length > places) {
      throw new Error(`${text} is too fine: that unit has ${places} decimals`);
    }
    const amount = BigInt(whole + fraction.padEnd(places, '0'));
    if (amount >= LIMIT) throw new Error('that is too large: an amount has at most 256 bits');
    return { amount, asset };
  }

  /** @param {string} unit */
  #named(unit) {
    const found = this.#goingBy(unit);
    if (found.length > 1) {
      const units = found.map((asset) => `${unit.split('@')[0]}@${prefix(asset, found)}`);
      throw new Error(`'${unit}' is a unit of two assets: write ${units.join(' or ')}`);
    }
    if (found[0]) return found[0];
    const symbols = this.tokens.map(({ address }) => this.symbol(address).toLowerCase());
    const known = ['eth', 'gwei', 'wei', ...symbols];
    throw new Error(`'${unit}' is not a unit that this node knows: ${known.join(', ')}`);
  }

  /**
   * An exact symbol wins over another token's ASCII spelling.
   * @param {string} unit
   */
  #goingBy(unit) {
    const found = this.assets.filter((asset) => this.#decimals(asset, unit) !== undefined);
    const exact = found.filter(
      (asset) => asset === ETH || this.#token(asset)?.symbol.toLowerCase() === unit.split('@')[0],
    );
    return exact.length > 0 ? exact : found;
  }

  /** @param {Address} asset */
  #token(asset) {
    return this.tokens.find((token) => token.address === asset);
  }

  /**
   * @param {Address} asset
   * @param {string} unit
   */
  #decimals(asset, unit) {
    const [, name = '', start = ''] = /^([^@]*)@?(.*)$/s.exec(unit) ?? [];
    if (!asset.toLowerCase().startsWith(start)) return undefined;
    if (asset === ETH) return NATIVE_UNITS.get(name);
    const token = this.#token(asset);
    const symbol = token?.symbol.toLowerCase() ?? '';
    // Few keyboards have the sign in USD₮0.
    const spellings = [symbol, symbol.replaceAll('₮', 't'), symbol.replace(/\P{ASCII}/gu, '')];
    return spellings.includes(name) ? token?.decimals : undefined;
  }
}

/**
 * Enough whole bytes of the asset's address to tell it from the others.
 * @param {Address} asset
 * @param {Address[]} among
 */
function prefix(asset, among) {
  const others = among.filter((other) => other !== asset).map((other) => other.toLowerCase());
  let length = SHORTEST_PREFIX;
  const start = () => asset.toLowerCase().slice(0, length);
  while (others.some((other) => other.startsWith(start()))) length += 2;
  return start();
}

/** @param {string} text */
function split(text) {
  if (/^0x[0-9a-f]+$/i.test(text)) return { whole: String(BigInt(text)), fraction: '', unit: '' };
  const [, digits = '', unit = ''] = /^([\d._,]*)\s*(.*)$/s.exec(text) ?? [];
  const number = digits.replaceAll('_', '');
  if (number.includes(',')) {
    throw new Error('a comma is ambiguous: write 1000 for a thousand and 0.5 for a half');
  }
  const [whole = '', fraction = '', extra] = number.split('.');
  if (extra !== undefined || !(whole + fraction)) {
    throw new Error('an amount is a number and a unit, like 0.01eth, 5gwei or 0.25usdc');
  }
  if (!unit && number.includes('.')) {
    throw new Error(`a bare number counts the smallest unit, so add a unit, like ${number}eth`);
  }
  return { whole, fraction: fraction.replace(/0+$/, ''), unit: unit.toLowerCase() };
}

/**
 * For drawing only.
 * @param {bigint} part
 * @param {bigint} whole
 */
export function percent(part, whole) {
  return whole > 0n ? Number((part * 10_000n) / whole) / 100 : 0;
}
