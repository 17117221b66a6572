import {
  fitsPrecision,
  isNegative,
  multiplyAdd,
  negate,
  resize,
  SMALL_POWERS_OF_TEN,
} from '../../columns/wide.js';
import { ANY_SIZE, corruptData, markNull, type Decoder } from './cells.js';

// A numeric is four 16-bit fields (count of groups, weight of the first, sign, display scale), and then
// groups of four decimal digits, with none for leading or trailing zeros.
const HEADER_BYTES = 8;
const GROUP_DIGITS = 4;
const GROUP = 10_000;
const POSITIVE = 0;
const NEGATIVE = 0x4000;
const NOT_A_NUMBER = 0xc000;

const WORD = 2 ** 32;
const POWERS_OF_TEN = Float64Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));
const WIDE = new Int32Array(4);

/** The column's type rules out a value with more digits, so one that has them is corrupt. */
export function numericDecoder(precision: number, scale: number): Decoder {
  const exactLimit = POWERS_OF_TEN[Math.min(precision, POWERS_OF_TEN.length - 1)]!;

  return (cells, vector, onDirty) => {
    cells.advance(vector, ANY_SIZE);
    const { count, view, starts, ends } = cells;
    const { present, words, width } = vector;
    for (let row = 0; row < count; row++) {
      if (present[row] === 0) continue;
      const start = starts[row]!;
      const end = ends[row]!;
      const first = start + HEADER_BYTES;
      if (first > end || first + 2 * view.getUint16(start) !== end) throw corruptData();
      const sign = view.getUint16(start + 4);
      if (sign !== POSITIVE && sign !== NEGATIVE) {
        if (sign !== NOT_A_NUMBER) throw corruptData();
        markNull(vector, row);
        onDirty(row, 'NaN, which a decimal cannot hold', 'NaN');
        continue;
      }

      const digitCount = GROUP_DIGITS * (view.getInt16(start + 2) + 1) + scale;
      const magnitude = roughMagnitude(view, first, end, digitCount);
      const at = row * width;
      if (magnitude < exactLimit) {
        words[at] = magnitude;
        if (width > 1) words[at + 1] = magnitude / WORD;
        if (width > 2) words[at + 2] = words[at + 3] = 0;
      } else {
        readWideMagnitude(view, first, end, digitCount, precision);
        resize(WIDE, 0, 4, words, at, width);
      }
      if (sign === NEGATIVE) negate(words, at, width);
    }
  };
}

/** The first `digitCount` digits of the groups as a whole number, which is exact below 2^53. */
function roughMagnitude(view: DataView, first: number, end: number, digitCount: number): number {
  let magnitude = 0;
  let left = digitCount;
  for (let at = first; at < end; at += 2) {
    const group = view.getUint16(at);
    if (group >= GROUP || left <= 0) throw corruptData();
    if (left >= GROUP_DIGITS) {
      magnitude = magnitude * GROUP + group;
      left -= GROUP_DIGITS;
    } else {
      const kept = group / POWERS_OF_TEN[GROUP_DIGITS - left]!;
      if (kept !== Math.floor(kept)) throw corruptData();
      magnitude = magnitude * POWERS_OF_TEN[left]! + kept;
      left = 0;
    }
  }
  if (left <= 0 || magnitude === 0) return magnitude;
  return left < POWERS_OF_TEN.length ? magnitude * POWERS_OF_TEN[left]! : Infinity;
}

/** The same number in `WIDE`, from groups that `roughMagnitude` has checked. */
function readWideMagnitude(
  view: DataView,
  first: number,
  end: number,
  digitCount: number,
  precision: number,
) {
  WIDE.fill(0);
  for (let at = first, left = digitCount; left > 0; at += 2, left -= GROUP_DIGITS) {
    const digits = Math.min(left, GROUP_DIGITS);
    const group = at < end ? view.getUint16(at) / SMALL_POWERS_OF_TEN[GROUP_DIGITS - digits]! : 0;
    if (multiplyAdd(WIDE, 0, 4, SMALL_POWERS_OF_TEN[digits]!, group) !== 0) throw corruptData();
  }
  if (isNegative(WIDE, 0, 4) || !fitsPrecision(WIDE, 0, 4, precision)) throw corruptData();
}
