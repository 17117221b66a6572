// Arithmetic in place on integers of `width` 32-bit words from `words[at]`, least significant first.
import { MAX_DECIMAL_PRECISION } from './types.js';

/** 2^32, the unit of a number's second word. As a literal, the bundler can write it into the loops that use it. */
export const WORD = 0x1_0000_0000;
/** The most decimal digits that one `multiplyAdd` or `divide` can move. */
export const DIGITS_PER_CHUNK = 9;
export const SMALL_POWERS_OF_TEN = Int32Array.of(1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9);
/** A double holds any integer of this many digits. */
export const EXACT_DIGITS = 15;
/** A table, since V8 may move a `**` into the loop that uses its result. */
export const EXACT_POWERS_OF_TEN = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) =>
  Number(`1e${power}`),
);

/**
 * Unsigned `value * factor + addend`, both from 0 to 10^9. Returns what overflowed the last word.
 * The words are also right for a negative value whose result fits.
 */
export function multiplyAdd(
  words: Int32Array,
  at: number,
  width: number,
  factor: number,
  addend: number,
): number {
  let carry = addend;
  for (let index = at; index < at + width; index++) {
    const word = words[index]!;
    if (word === 0) {
      words[index] = carry;
      carry = 0;
      continue;
    }
    const low = Math.imul(word, factor);
    const high = carryOf((word >>> 0) * factor, low);
    // The carry stays out of the doubles, so that no word waits for the slow part of the one before.
    const sum = (low + carry) | 0;
    carry = (high + ((low & ~sum) >>> 31)) | 0;
    words[index] = sum;
  }
  return carry;
}

/** `rough` is off by far less than 2^31, so subtracting the exact low word and rounding gives the exact high word. */
function carryOf(rough: number, low: number): number {
  return ((rough - (low >>> 0)) / WORD + 0.5) | 0;
}

/** Unsigned division by 1 to 10^9. Returns the remainder. */
export function divide(words: Int32Array, at: number, width: number, divisor: number): number {
  let remainder = 0;
  for (let index = at + width - 1; index >= at; index--) {
    const word = words[index]!;
    if (word === 0 && remainder === 0) continue;
    // The rounded quotient may be one off, which the exact remainder shows.
    let quotient = ((remainder * WORD + (word >>> 0)) / divisor) | 0;
    remainder = (word - Math.imul(quotient, divisor)) | 0;
    if (remainder < 0) {
      quotient--;
      remainder += divisor;
    } else if (remainder >= divisor) {
      quotient++;
      remainder -= divisor;
    }
    words[index] = quotient;
  }
  return remainder;
}

export function negate(words: Int32Array, at: number, width: number): void {
  let carry = 1;
  for (let index = at; index < at + width; index++) {
    const word = words[index]!;
    words[index] = ~word + carry;
    if (word !== 0) carry = 0;
  }
}

export function isNegative(words: Int32Array, at: number, width: number): boolean {
  return words[at + width - 1]! < 0;
}

export function isZero(words: Int32Array, at: number, width: number): boolean {
  for (let index = at; index < at + width; index++) if (words[index] !== 0) return false;
  return true;
}

/** Signed comparison: -1, 0 or 1 as the left is below, equal to or above the right. */
export function compare(
  left: Int32Array,
  leftAt: number,
  right: Int32Array,
  rightAt: number,
  width: number,
): number {
  let index = width - 1;
  const leftTop = left[leftAt + index]!;
  const rightTop = right[rightAt + index]!;
  if (leftTop !== rightTop) return leftTop < rightTop ? -1 : 1;
  while (--index >= 0) {
    const leftWord = left[leftAt + index]! >>> 0;
    const rightWord = right[rightAt + index]! >>> 0;
    if (leftWord !== rightWord) return leftWord < rightWord ? -1 : 1;
  }
  return 0;
}

/** Copies a signed value to another width. A narrower one must be able to hold it. */
export function resize(
  from: Int32Array,
  fromAt: number,
  fromWidth: number,
  to: Int32Array,
  toAt: number,
  toWidth: number,
): void {
  const sign = from[fromAt + fromWidth - 1]! >> 31;
  for (let index = 0; index < toWidth; index++)
    to[toAt + index] = index < fromWidth ? from[fromAt + index]! : sign;
}

/** For each precision, 10 to that power and then its negative, in four words each. */
const DECIMAL_BOUNDS = new Int32Array((MAX_DECIMAL_PRECISION + 1) * 8);
for (let precision = 0, power = Int32Array.of(1, 0, 0, 0); precision <= MAX_DECIMAL_PRECISION; precision++) {
  DECIMAL_BOUNDS.set(power, precision * 8);
  DECIMAL_BOUNDS.set(power, precision * 8 + 4);
  negate(DECIMAL_BOUNDS, precision * 8 + 4, 4);
  multiplyAdd(power, 0, 4, 10, 0);
}

/** The terms of `sumTerms`: each a number below 10^8, and the power of ten that it is multiplied by. */
export const TERMS = new Int32Array(2 * (MAX_DECIMAL_PRECISION + 1));

/** Stores the sum of the first `count` `TERMS`, which must fit. It is twice as fast as a `multiplyAdd` for each. */
export function sumTerms(count: number, words: Int32Array, at: number, width: number): void {
  // Each word is summed twice: exactly in its low 32 bits, and roughly as a double, which gives its carry.
  let a = 0;
  let b = 0;
  let c = 0;
  let d = 0;
  let roughA = 0;
  let roughB = 0;
  let roughC = 0;
  for (let index = 0; index < count; index++) {
    const term = TERMS[index << 1]!;
    const power = TERMS[(index << 1) | 1]! << 3;
    const powerA = DECIMAL_BOUNDS[power]!;
    const powerB = DECIMAL_BOUNDS[power | 1]!;
    const powerC = DECIMAL_BOUNDS[power | 2]!;
    a = (a + Math.imul(term, powerA)) | 0;
    b = (b + Math.imul(term, powerB)) | 0;
    c = (c + Math.imul(term, powerC)) | 0;
    d = (d + Math.imul(term, DECIMAL_BOUNDS[power | 3]!)) | 0;
    roughA += term * (powerA >>> 0);
    roughB += term * (powerB >>> 0);
    roughC += term * (powerC >>> 0);
  }
  words[at] = a;
  if (width === 1) return;
  const carryA = carryOf(roughA, a);
  words[at + 1] = b = (b + carryA) | 0;
  if (width === 2) return;
  const carryB = carryOf(roughB + carryA, b);
  words[at + 2] = c = (c + carryB) | 0;
  words[at + 3] = d + carryOf(roughC + carryB, c);
}

/** Whether a signed value has at most `precision` digits. */
export function fitsPrecision(words: Int32Array, at: number, width: number, precision: number): boolean {
  if (width < 4 && precision > width * 9) return true;
  return isNegative(words, at, width)
    ? compare(words, at, DECIMAL_BOUNDS, precision * 8 + 4, width) > 0
    : compare(words, at, DECIMAL_BOUNDS, precision * 8, width) < 0;
}

/** Stores a value that fits. It is for constants: a BigInt for each cell is too slow. */
export function writeBigInt(words: Int32Array, at: number, width: number, value: bigint): void {
  for (let index = 0; index < width; index++) {
    words[at + index] = Number(BigInt.asIntN(32, value >> BigInt(32 * index)));
  }
}

export function readBigInt(words: Int32Array, at: number, width: number): bigint {
  let value = BigInt(words[at + width - 1]!);
  for (let index = width - 2; index >= 0; index--) value = (value << 32n) | BigInt(words[at + index]! >>> 0);
  return value;
}
