import { COLON, MINUS, POINT, ZERO } from '../../columns/ascii.js';
import { daysFromDate, isValidDate, writeTimestamp } from '../../columns/calendar.js';
import { columnFunction, type ColumnFunction } from '../../columns/column-function.js';
import { STRING } from '../../columns/convert.js';
import { exactRangeOf } from '../../columns/exact-number.js';
import type { ColumnType } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import { WORD } from '../../columns/wide.js';

// Nearly every number and time in a file is spelled in one plain way. These loops read that way alone. The
// general conversions, which are far slower, get every other cell and decide what is dirty.

/** Fills `output` where it can. Elsewhere it sets `left[row]`, and it returns how often it did. */
type PlainReader = (input: Vector, rowCount: number, output: Vector, left: Uint8Array) => number;

/** A double holds any number of this many digits, and gives it back. */
const SAFE_DIGITS = 15;
const POWERS_OF_TEN = Float64Array.from({ length: SAFE_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

/** Gives the same results as `general`, but calls it only for the cells that the fast reader cannot parse. */
export function plainFirst(type: ColumnType, general: ColumnFunction, decimalMark = POINT): ColumnFunction {
  const read = plainReaderOf(type, decimalMark);
  if (!read) return general;
  const others = new Vector(STRING);
  return columnFunction(type, (input, rowCount, output, reject) => {
    if (others.present.length < input.present.length) others.present = new Uint8Array(input.present.length);
    const left = others.present.fill(0, 0, rowCount);
    const leftCount = read(input, rowCount, output, left);
    if (leftCount === 0) return;
    others.nullCount = rowCount - leftCount;
    others.words = input.words;
    others.bytes = input.bytes;
    const { words, width } = general(others, rowCount, reject);
    for (let row = 0; row < rowCount; row++) {
      if (left[row] === 0) continue;
      for (let at = row * width; at < (row + 1) * width; at++) output.words[at] = words[at]!;
    }
  });
}

function plainReaderOf(type: ColumnType, mark: number): PlainReader | undefined {
  if (type.kind === 'date') return readDates;
  if (type.kind === 'timestamp') return readTimestamps;
  if (type.kind === 'double') return (...given) => readNumbers(...given, mark, -1, Infinity);
  const range = exactRangeOf(type);
  if (!range || range.scale > SAFE_DIGITS) return undefined;
  const most = Math.min(Number(range.max), Number.MAX_SAFE_INTEGER);
  return (...given) => readNumbers(...given, mark, range.scale, most);
}

/** Reads `-12.50`, as a double if `scale` is negative, and else as a count of that scale's units. */
function readNumbers(
  { bytes, words: places, present }: Vector,
  rowCount: number,
  { words, width }: Vector,
  left: Uint8Array,
  mark: number,
  scale: number,
  most: number,
): number {
  const doubles = new Float64Array(words.buffer, words.byteOffset, words.length >> 1);
  let leftCount = 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const end = places[2 * row + 1]!;
    const isNegative = bytes[places[2 * row]!] === MINUS;
    const start = places[2 * row]! + (isNegative ? 1 : 0);
    let digits = 0;
    let markAt = -1;
    let at = start;
    for (; at < end; at++) {
      const digit = bytes[at]! - ZERO;
      if (digit >>> 0 <= 9) digits = digits * 10 + digit;
      else if (digit + ZERO === mark && markAt < 0 && at > start) markAt = at;
      else break;
    }
    const fractionDigits = markAt < 0 ? 0 : end - markAt - 1;
    const isPlain = at === end && end > start && end - start <= SAFE_DIGITS;
    if (isPlain && scale < 0) {
      doubles[row] = (isNegative ? -digits : digits) / POWERS_OF_TEN[fractionDigits]!;
      continue;
    }
    // Computed doubles have 16 or 17 digits. Only V8's own parser rounds those rightly.
    if (scale < 0 && at === end && mark === POINT) {
      const text = bytes.toString('latin1', places[2 * row], end);
      if (String((doubles[row] = Number(text))) === text) continue;
    }
    const size = isPlain && fractionDigits <= scale ? digits * POWERS_OF_TEN[scale - fractionDigits]! : NaN;
    if (size <= most) {
      const value = isNegative ? -size : size;
      words[row * width] = value;
      if (width === 1) continue;
      const high = (words[row * width + 1] = Math.floor(value / WORD));
      if (width === 4) words[row * width + 2] = words[row * width + 3] = high >> 31;
    } else {
      leftCount += left[row] = 1;
    }
  }
  return leftCount;
}

/** Two digits, or a number so far below zero that any sum with it is negative too. */
function pairAt(bytes: Buffer, at: number): number {
  const tens = bytes[at]! - ZERO;
  const ones = bytes[at + 1]! - ZERO;
  return tens >>> 0 <= 9 && ones >>> 0 <= 9 ? tens * 10 + ones : -100_000;
}

const NO_DATE = -(2 ** 30);

/** The days since 1970 of `2027-01-03`, or `NO_DATE`. */
function dateAt(bytes: Buffer, at: number): number {
  const year = pairAt(bytes, at) * 100 + pairAt(bytes, at + 2);
  const month = pairAt(bytes, at + 5);
  const day = pairAt(bytes, at + 8);
  const isDate =
    bytes[at + 4] === MINUS && bytes[at + 7] === MINUS && year >= 0 && isValidDate(year, month, day);
  return isDate ? daysFromDate(year, month, day) : NO_DATE;
}

const readDates: PlainReader = ({ bytes, words: places, present }, rowCount, { words }, left) => {
  let leftCount = 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = places[2 * row]!;
    const days = (words[row] = places[2 * row + 1]! - start === 10 ? dateAt(bytes, start) : NO_DATE);
    if (days === NO_DATE) leftCount += left[row] = 1;
  }
  return leftCount;
};

/** Reads `2027-01-03 05:00:00[.123456][Z]`, also with a T. */
const readTimestamps: PlainReader = ({ bytes, words: places, present }, rowCount, { words }, left) => {
  let leftCount = 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = places[2 * row]!;
    let end = places[2 * row + 1]!;
    if (end > start && bytes[end - 1] === 0x5a) end--;
    const length = end - start;
    const hasShape =
      (length === 19 || (length > 20 && length <= 26 && bytes[start + 19] === POINT)) &&
      (bytes[start + 10] === 0x20 || bytes[start + 10] === 0x54) &&
      bytes[start + 13] === COLON &&
      bytes[start + 16] === COLON;
    if (hasShape) {
      const days = dateAt(bytes, start);
      const hour = pairAt(bytes, start + 11);
      const minute = pairAt(bytes, start + 14);
      const second = pairAt(bytes, start + 17);
      let isTime = days !== NO_DATE && hour >>> 0 < 24 && minute >>> 0 < 60 && second >>> 0 < 60;
      let microseconds = 0;
      for (let at = start + 20; at < start + 26; at++) {
        const digit = at < end ? bytes[at]! - ZERO : 0;
        if (digit >>> 0 > 9) isTime = false;
        microseconds = microseconds * 10 + digit;
      }
      writeTimestamp(words, 2 * row, days, (hour * 60 + minute) * 60 + second, microseconds);
      if (isTime) continue;
    }
    leftCount += left[row] = 1;
  }
  return leftCount;
};
