// A DECIMAL is stored as big-endian groups of up to 9 digits, counted outwards from the point. Its first bit is flipped,
// and a negative one then has all its bits flipped.
import {
  DIGITS_PER_CHUNK,
  EXACT_DIGITS,
  multiplyAdd,
  negate,
  SMALL_POWERS_OF_TEN,
  WORD,
} from '../../../columns/wide.js';
import { corruptError } from '../../../net/errors.js';

const BYTES_FOR_DIGITS = Int32Array.of(0, 1, 1, 2, 2, 3, 3, 4, 4, 4);

/** How many digits each group has. */
function groupsOf(precision: number, scale: number): number[] {
  if (precision < 1 || scale > precision) throw corruptError('a decimal has no valid precision');
  const split = (digits: number) => [
    ...Array<number>(Math.floor(digits / DIGITS_PER_CHUNK)).fill(DIGITS_PER_CHUNK),
    digits % DIGITS_PER_CHUNK,
  ];
  return [...split(precision - scale).reverse(), ...split(scale)].filter((digits) => digits > 0);
}

export function decimalBytes(precision: number, scale: number): number {
  return groupsOf(precision, scale).reduce((sum, digits) => sum + BYTES_FOR_DIGITS[digits]!, 0);
}

/** Reads the decimals of one precision and scale. */
export class DecimalReader {
  private readonly digits: Int32Array;
  private readonly groups: Int32Array;

  constructor(
    private readonly precision: number,
    private readonly scale: number,
  ) {
    this.digits = Int32Array.from(groupsOf(precision, scale));
    this.groups = new Int32Array(this.digits.length);
  }

  toWords(view: DataView, start: number, words: Int32Array, at: number, width: number): void {
    const { digits, groups } = this;
    const value = this.read(view, start);
    if (this.precision <= EXACT_DIGITS) {
      words[at] = value | 0;
      if (width === 2) words[at + 1] = Math.floor(value / WORD) | 0;
      return;
    }
    for (let word = 0; word < width; word++) words[at + word] = 0;
    for (let group = 0; group < groups.length; group++)
      multiplyAdd(words, at, width, SMALL_POWERS_OF_TEN[digits[group]!]!, groups[group]!);
    if (value < 0) negate(words, at, width);
  }

  toText(view: DataView, start: number): string {
    const sign = this.read(view, start) < 0 ? '-' : '';
    const all = Array.from(this.groups, (value, group) =>
      String(value).padStart(this.digits[group]!, '0'),
    ).join('');
    const point = this.precision - this.scale;
    const whole = all.slice(0, point).replace(/^0+/, '') || '0';
    return sign + whole + (this.scale > 0 ? `.${all.slice(point)}` : '');
  }

  /** Fills `groups`, and gives the unscaled number as nearly as a double can. */
  private read(view: DataView, at: number): number {
    const { digits, groups } = this;
    const flip = ~view.getInt8(at) >> 7;
    let signBit = 1 << 31;
    let value = 0;
    for (let group = 0; group < groups.length; group++) {
      const size = BYTES_FOR_DIGITS[digits[group]!]!;
      const limit = SMALL_POWERS_OF_TEN[digits[group]!]!;
      // The group's bytes, at the top of a word.
      const raised =
        size === 4
          ? view.getInt32(at)
          : size === 1
            ? view.getUint8(at) << 24
            : (view.getUint16(at) << 16) | (size === 3 ? view.getUint8(at + 2) << 8 : 0);
      const part = (raised ^ flip ^ signBit) >> (32 - 8 * size);
      if (part < 0 || part >= limit) throw corruptError('a decimal is not a number');
      value = value * limit + (groups[group] = part);
      at += size;
      signBit = 0;
    }
    return flip === 0 ? value : -value;
  }
}
