// Quick ways to the text of the usual numbers and times. `writeScalarText` defines it, and prints all others.
import { COLON, MINUS, POINT, SPACE, ZERO } from '../../columns/ascii.js';
import { type TextBuffer, viewOf } from '../../columns/bytes.js';
import { daysFromDate, daysFromTimestamp, microsecondsIntoDay } from '../../columns/calendar.js';
import { readFloat } from '../../columns/floats.js';
import { MAX_SCALAR_TEXT_BYTES, writeDigits, writeScalarText } from '../../columns/text.js';
import type { ColumnType } from '../../columns/types.js';
import { oneRow, Vector } from '../../columns/vector.js';
import { EXACT_DIGITS, EXACT_POWERS_OF_TEN, WORD } from '../../columns/wide.js';

/** Appends one cell, which is not NULL. */
export type CellPrinter = (vector: Vector, row: number, out: TextBuffer) => void;

/** Below 2^50, a double's quotient by a power of ten never rounds up to the next whole number. */
const HIGH_WORD_LIMIT = 2 ** 18;

/** The four digits of each number below 10,000, the first in the lowest byte. */
const QUADS = new Int32Array(10_000);
{
  const digits = new Uint8Array(QUADS.buffer);
  for (let value = 0; value < QUADS.length; value++) writeDigits(value, 4, digits, 4 * value);
}

export function scalarPrinter(type: ColumnType): CellPrinter {
  switch (type.kind) {
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint':
      return decimalPrinter(0);
    case 'decimal':
      return type.scale < EXACT_DIGITS ? decimalPrinter(type.scale) : printAny;
    case 'double':
      return printDouble;
    case 'date':
      return printDate;
    case 'timestamp':
      return printTimestamp;
    default:
      return printAny;
  }
}

function printAny(vector: Vector, row: number, out: TextBuffer): void {
  out.length = writeScalarText(vector, row, out.reserve(MAX_SCALAR_TEXT_BYTES), out.length);
}

/** The integer in a row's words, or NaN if it is as large as 2^50. */
function smallInteger({ words, width }: Vector, row: number): number {
  const at = row * width;
  if (width === 1) return words[at]!;
  const high = words[at + 1]!;
  if (high >= HIGH_WORD_LIMIT || high < -HIGH_WORD_LIMIT) return NaN;
  if (width === 4 && (words[at + 2] !== high >> 31 || words[at + 3] !== high >> 31)) return NaN;
  return high * WORD + (words[at]! >>> 0);
}

function decimalPrinter(scale: number): CellPrinter {
  return (vector, row, out) => {
    const unscaled = smallInteger(vector, row);
    if (Number.isNaN(unscaled)) return printAny(vector, row, out);
    out.reserve(MAX_SCALAR_TEXT_BYTES);
    out.length = writeScaled(unscaled, scale, out.view, out.length);
  };
}

const SHORT_DOUBLE_SCALE = 6;

/** A text of at most 15 digits that reads back as the same double is its shortest, but for trailing zeros. */
function printDouble(vector: Vector, row: number, out: TextBuffer): void {
  const value = readFloat(vector, row);
  const unscaled = Math.round(value * 1e6);
  if (!(Math.abs(value) < 1e9 && unscaled / 1e6 === value) || Object.is(value, -0))
    return printAny(vector, row, out);
  const bytes = out.reserve(MAX_SCALAR_TEXT_BYTES);
  let end = writeScaled(unscaled, SHORT_DOUBLE_SCALE, out.view, out.length);
  while (bytes[end - 1] === ZERO) end--;
  out.length = bytes[end - 1] === POINT ? end - 1 : end;
}

function writeScaled(unscaled: number, scale: number, view: DataView, at: number): number {
  if (unscaled < 0) view.setUint8(at++, MINUS);
  const size = Math.abs(unscaled);
  if (scale === 0) return writeWhole(size, view, at);
  const unit = EXACT_POWERS_OF_TEN[scale]!;
  const whole = Math.floor(size / unit);
  const point = writeWhole(whole, view, at);
  // A leading 1 keeps the fraction's zeros, and the point takes its place.
  const end = writeWhole(unit + (size - whole * unit), view, point);
  view.setUint8(point, POINT);
  return end;
}

/** Writes a number from 0 to 2^50 and returns where it ends. It may spoil the three bytes after that. */
export function writeWhole(value: number, view: DataView, at: number): number {
  if (value < 1e8) return writeSmall(value | 0, view, at);
  const high = Math.floor(value / 1e8);
  const low = (value - high * 1e8) | 0;
  return writeQuad(low % 1e4, view, writeQuad((low / 1e4) | 0, view, writeSmall(high | 0, view, at)));
}

function writeSmall(value: number, view: DataView, at: number): number {
  const high = (value / 1e4) | 0;
  const first = high === 0 ? value : high;
  // Counted without a branch, since the lengths of values follow no pattern.
  const zeroCount = ((first - 10) >>> 31) + ((first - 100) >>> 31) + ((first - 1000) >>> 31);
  view.setInt32(at, QUADS[first]! >> (8 * zeroCount), true);
  at += 4 - zeroCount;
  return high === 0 ? at : writeQuad(value - high * 1e4, view, at);
}

function writeQuad(value: number, view: DataView, at: number): number {
  view.setInt32(at, QUADS[value]!, true);
  return at + 4;
}

const DATE_BYTES = 'yyyy-MM-dd'.length;
const FIRST_DAY = daysFromDate(0, 1, 1);
const LAST_DAY = daysFromDate(9999, 12, 31);
/** Dates that were printed before. Each of any 22 years of days has a place of its own. */
const KNOWN_COUNT = 8192;
const KNOWN_DAYS = new Int32Array(KNOWN_COUNT).fill(LAST_DAY + 1);
const KNOWN_STRIDE_BYTES = 12;
const KNOWN_TEXTS = Buffer.alloc(KNOWN_COUNT * KNOWN_STRIDE_BYTES);
const KNOWN_VIEW = viewOf(KNOWN_TEXTS);
const NEW_DATE = oneRow({ kind: 'date' });

function printDate(vector: Vector, row: number, out: TextBuffer): void {
  if (!appendDate(vector.words[row]!, out)) printAny(vector, row, out);
}

/** False, with nothing appended, for a year that is not four digits. It leaves room for a time. */
function appendDate(days: number, out: TextBuffer): boolean {
  if (days < FIRST_DAY || days > LAST_DAY) return false;
  const place = days & (KNOWN_COUNT - 1);
  const start = place * KNOWN_STRIDE_BYTES;
  if (KNOWN_DAYS[place] !== days) {
    KNOWN_DAYS[place] = NEW_DATE.words[0] = days;
    writeScalarText(NEW_DATE, 0, KNOWN_TEXTS, start);
  }
  out.reserve(MAX_SCALAR_TEXT_BYTES);
  const { view, length } = out;
  view.setInt32(length, KNOWN_VIEW.getInt32(start, true), true);
  view.setInt32(length + 4, KNOWN_VIEW.getInt32(start + 4, true), true);
  view.setInt32(length + 8, KNOWN_VIEW.getInt32(start + 8, true), true);
  out.length = length + DATE_BYTES;
  return true;
}

function printTimestamp(vector: Vector, row: number, out: TextBuffer): void {
  const { words } = vector;
  const days = daysFromTimestamp(words, 2 * row);
  if (!appendDate(days, out)) return printAny(vector, row, out);
  const microseconds = microsecondsIntoDay(words, 2 * row, days);
  const seconds = (microseconds / 1e6) | 0;
  const fraction = (microseconds - seconds * 1e6) | 0;
  const { view } = out;
  let at = writePair(SPACE, (seconds / 3600) | 0, view, out.length);
  at = writePair(COLON, ((seconds / 60) | 0) % 60, view, at);
  at = writePair(COLON, seconds % 60, view, at);
  if (fraction !== 0) at = writeQuad(fraction % 1e4, view, writePair(POINT, (fraction / 1e4) | 0, view, at));
  out.length = at;
}

function writePair(separator: number, value: number, view: DataView, at: number): number {
  view.setInt32(at, separator | ((QUADS[value]! >> 16) << 8), true);
  return at + 3;
}
