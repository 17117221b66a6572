import type { Vector } from '../../columns/vector.js';
import {
  DIGITS_PER_STEP,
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
/** A double holds any integer of this many digits. */
const EXACT_DIGITS = 15;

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

/** Decimals come as text. This loop takes the usual form: few digits, and the point where the scale puts it. */
export function decodeDecimals(cells: Cells, vector: Vector, precision: number, scale: number): void {
  const { bytes, positions, rowCount } = cells;
  const { present, words, width } = vector;
  const limit = 10 ** Math.min(precision, EXACT_DIGITS);
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = positions[row]! + 1;
    const end = start + bytes[start - 1]!;
    positions[row] = end;
    const isNegative = bytes[start] === MINUS;
    const point = scale === 0 ? end : end - scale - 1;
    let at = isNegative ? start + 1 : start;
    let isUsual = point > at && (scale === 0 || bytes[point] === POINT);
    let value = 0;
    for (; at < end; at++) {
      if (at === point) continue;
      const digit = bytes[at]! - ZERO;
      if (digit >>> 0 > 9) isUsual = false;
      value = value * 10 + digit;
    }
    if (!isUsual || value >= limit) {
      decodeAnyDecimal(cells, vector, row, start, precision, scale);
      continue;
    }
    if (isNegative) value = 0 - value;
    words[row * width] = value;
    if (width === 1) continue;
    const high = Math.floor(value / WORD) | 0;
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
