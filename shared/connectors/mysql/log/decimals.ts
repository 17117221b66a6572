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

  toWords(bytes: Buffer, start: number, words: Int32Array, at: number, width: number): void {
    const { digits, groups } = this;
    const isNegative = this.read(bytes, start);
    if (this.precision <= EXACT_DIGITS && width <= 2) {
      let value = 0;
      for (let group = 0; group < groups.length; group++)
        value = value * SMALL_POWERS_OF_TEN[digits[group]!]! + groups[group]!;
      if (isNegative) value = -value;
      words[at] = value;
      if (width === 2) words[at + 1] = Math.floor(value / WORD);
      return;
    }
    for (let word = 0; word < width; word++) words[at + word] = 0;
    for (let group = 0; group < groups.length; group++)
      multiplyAdd(words, at, width, SMALL_POWERS_OF_TEN[digits[group]!]!, groups[group]!);
    if (isNegative) negate(words, at, width);
  }

  toText(bytes: Buffer, start: number): string {
    const sign = this.read(bytes, start) ? '-' : '';
    const all = Array.from(this.groups, (value, group) =>
      String(value).padStart(this.digits[group]!, '0'),
    ).join('');
    const point = this.precision - this.scale;
    const whole = all.slice(0, point).replace(/^0+/, '') || '0';
    return sign + whole + (this.scale > 0 ? `.${all.slice(point)}` : '');
  }

  /** Fills `groups`, and tells whether the number is negative. */
  private read(bytes: Buffer, at: number): boolean {
    const { digits, groups } = this;
    const flip = bytes[at]! & 0x80 ? 0 : 0xff;
    let mask = flip ^ 0x80;
    for (let group = 0; group < groups.length; group++) {
      let value = 0;
      for (const end = at + BYTES_FOR_DIGITS[digits[group]!]!; at < end; mask = flip)
        value = (value << 8) | (bytes[at++]! ^ mask);
      if (value < 0 || value >= SMALL_POWERS_OF_TEN[digits[group]!]!)
        throw corruptError('a decimal is not a number');
      groups[group] = value;
    }
    return flip !== 0;
  }
}
