import type { Vector } from '../../columns/vector.js';
import {
  DIGITS_PER_STEP,
  EXACT_DIGITS,
  EXACT_POWERS_OF_TEN,
  fitsPrecision,
  multiplyAdd,
  negate,
  SMALL_POWERS_OF_TEN,
} from '../../columns/wide.js';
import { corruptError } from '../sql/errors.js';
import { type Cells, setDirty } from './cells.js';

const ZERO = 0x30;
const MINUS = 0x2d;
const POINT = 0x2e;
const WORD = 2 ** 32;

/** Integers of up to 4 bytes, and floats, into one word. */
export function decodeOneWord(cells: Cells, vector: Vector, sizeBytes: number, isUnsigned: boolean): void {
  const { view, positions, rowCount } = cells;
  const { present, words } = vector;
  const shift = 32 - 8 * sizeBytes;
  const mask = isUnsigned ? (-1 >>> shift) | 0 : -1;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const at = positions[row]!;
    words[row] = ((view.getInt32(at, true) << shift) >> shift) & mask;
    positions[row] = at + sizeBytes;
  }
}

/** BIGINT and DOUBLE. */
export function decodeTwoWords(cells: Cells, vector: Vector): void {
  const { view, positions, rowCount } = cells;
  const { present, words } = vector;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const at = positions[row]!;
    words[2 * row] = view.getInt32(at, true);
    words[2 * row + 1] = view.getInt32(at + 4, true);
    positions[row] = at + 8;
  }
}

/** Integers of any size into any width. Returns the bits that are set in any value's low and high word. */
export function decodeIntegers(cells: Cells, vector: Vector, sizeBytes: number, isUnsigned: boolean): bigint {
  const { view, positions, rowCount } = cells;
  const { present, words, width } = vector;
  const shift = Math.max(0, 32 - 8 * sizeBytes);
  const signMask = isUnsigned ? 0 : -1;
  let lows = 0;
  let highs = 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const at = positions[row]!;
    const raised = view.getInt32(at, true) << shift;
    const low = isUnsigned ? (raised >>> shift) | 0 : raised >> shift;
    const high = sizeBytes === 8 ? view.getInt32(at + 4, true) : (low >> 31) & signMask;
    words[row * width] = low;
    if (width > 1) words[row * width + 1] = high;
    if (width > 2) words[row * 4 + 2] = words[row * 4 + 3] = (high >> 31) & signMask;
    lows |= low;
    highs |= high;
    positions[row] = at + sizeBytes;
  }
  return (BigInt(highs >>> 0) << 32n) | BigInt(lows >>> 0);
}

/** The number that the `count` digits (1 to 4) before `end` make, or -1 if any is not a digit. It has no loop. */
function digitsBefore(view: DataView, end: number, count: number): number {
  const digits = (view.getInt32((end - 4) | 0, true) ^ 0x30303030) & (-1 << (32 - (count << 3)));
  const pairs = (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
  const isInvalid = ((digits + 0x76767676) | digits) & 0x80808080;
  return isInvalid === 0 ? Math.imul(pairs, 100 * 0x10000 + 1) >> 16 : -1;
}

/** Decimals come as text. This loop takes the usual form: few digits, and the point where the scale puts it. */
export function decodeDecimals(cells: Cells, vector: Vector, precision: number, scale: number): void {
  const { bytes, view, positions, rowCount } = cells;
  const { present, words, width } = vector;
  const limit = EXACT_POWERS_OF_TEN[Math.min(precision, EXACT_DIGITS)]!;
  const afterWhole = scale === 0 ? 0 : scale + 1;
  // Digits are taken four at a time, after the odd ones.
  const oddDecimals = scale & 3;
  const oddFactor = SMALL_POWERS_OF_TEN[oddDecimals]!;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = positions[row]! + 1;
    const end = start + bytes[start - 1]!;
    positions[row] = end;
    const first = bytes[start] === MINUS ? start + 1 : start;
    const point = end - afterWhole;
    if (point <= first || (scale > 0 && bytes[point] !== POINT)) {
      decodeAnyDecimal(cells, vector, row, start, precision, scale);
      continue;
    }

    let at = (first + ((point - first - 1) & 3) + 1) | 0;
    let group = digitsBefore(view, at, (at - first) | 0);
    let faults = group;
    let value = group;
    // Eight digits need no inner loop, and V8 compiles a loop far better while it has met none.
    if (at < point) {
      faults |= group = digitsBefore(view, (at = (at + 4) | 0), 4);
      value = value * 1e4 + group;
    }
    while (at < point) {
      faults |= group = digitsBefore(view, (at += 4), 4);
      value = value * 1e4 + group;
    }
    at = (at + 1 + oddDecimals) | 0;
    if (oddDecimals > 0) {
      faults |= group = digitsBefore(view, at, oddDecimals);
      value = value * oddFactor + group;
    }
    while (at < end) {
      faults |= group = digitsBefore(view, (at += 4), 4);
      value = value * 1e4 + group;
    }
    if (faults < 0 || value >= limit) {
      decodeAnyDecimal(cells, vector, row, start, precision, scale);
      continue;
    }

    if (first > start) value = 0 - value;
    words[row * width] = value;
    if (width === 1) continue;
    const high = Math.floor(value * (1 / WORD)) | 0;
    words[row * width + 1] = high;
    if (width === 4) words[row * 4 + 2] = words[row * 4 + 3] = high >> 31;
  }
}

function decodeAnyDecimal(
  cells: Cells,
  vector: Vector,
  row: number,
  start: number,
  precision: number,
  scale: number,
): void {
  const { bytes } = cells;
  const { words, width } = vector;
  const end = cells.positions[row]!;
  const first = bytes[start] === MINUS ? start + 1 : start;
  const to = row * width;
  let point = first;
  while (point < end && bytes[point] !== POINT) point++;
  if (point === first || end > cells.ends[row]!) throw notDecimal();

  for (let index = 0; index < width; index++) words[to + index] = 0;
  // An expression's value may have fewer decimals than its type, which are zeros, or more, which must be.
  const last = point + scale;
  let lost = 0;
  let group = 0;
  let groupDigits = 0;
  for (let at = first; at < end || at <= last; at++) {
    if (at === point) continue;
    const digit = at < end ? bytes[at]! - ZERO : 0;
    if (digit >>> 0 > 9) throw notDecimal();
    if (at > last) {
      lost |= digit;
      continue;
    }
    group = group * 10 + digit;
    if (++groupDigits < DIGITS_PER_STEP) continue;
    lost |= multiplyAdd(words, to, width, 1e9, group);
    group = groupDigits = 0;
  }
  lost |= multiplyAdd(words, to, width, SMALL_POWERS_OF_TEN[groupDigits]!, group);

  if (lost !== 0 || words[to + width - 1]! < 0 || !fitsPrecision(words, to, width, precision)) {
    setDirty(cells, vector, row, 'has more digits than its type', bytes.toString('latin1', start, end));
  } else if (first > start) {
    negate(words, to, width);
  }
}

function notDecimal(): Error {
  return corruptError('a decimal is not a number');
}
