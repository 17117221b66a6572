import { COLON, MINUS, POINT, SPACE, ZERO } from './ascii.js';
import { TextBuffer } from './bytes.js';
import { dateFromDays, daysFromTimestamp, microsecondsIntoDay } from './calendar.js';
import { floatText, readFloat } from './floats.js';
import type { ColumnType } from './types.js';
import type { Vector } from './vector.js';
import { DIGITS_PER_CHUNK, divide, isNegative, isZero, negate, resize } from './wide.js';

/** No number, boolean, date or timestamp has a longer text. */
export const MAX_SCALAR_TEXT_BYTES = 48;

const TEXT = Buffer.alloc(MAX_SCALAR_TEXT_BYTES);
const DIGITS = new Uint8Array(5 * DIGITS_PER_CHUNK);
const MAGNITUDE = new Int32Array(4);

/**
 * A whole value as text: `true`, `-12.50`, `1e+21`, `2027-01-03`, `2027-01-03 05:00:00`, with six more
 * digits if there is a fraction, and in UTC for an instant. Binary is hex, and an array is JSON.
 */
export function cellText(vector: Vector, row: number): string | null {
  if (vector.present[row] === 0) return null;
  const { kind } = vector.type;
  if (kind === 'array') return arrayText(vector, row);
  if (kind !== 'string' && kind !== 'binary') {
    return TEXT.toString('latin1', 0, writeScalarText(vector, row, TEXT, 0));
  }
  return vector.bytes.toString(
    kind === 'string' ? 'utf8' : 'hex',
    vector.words[2 * row],
    vector.words[2 * row + 1],
  );
}

/** An element's text as it stands in an array's JSON. */
export function elementJson({ kind }: ColumnType, text: string | null): string {
  const isQuoted = kind === 'string' || kind === 'binary' || kind === 'date' || kind === 'timestamp';
  // JSON has no bare word for a number that is not finite.
  return text === null || isQuoted || /^-?[IN]/.test(text) ? JSON.stringify(text) : text;
}

function arrayText(vector: Vector, row: number): string {
  const elements = vector.elements!;
  // Millions of elements would take far more memory as strings than their text does.
  const texts = new TextBuffer();
  for (let element = vector.words[2 * row]!; element < vector.words[2 * row + 1]!; element++) {
    if (texts.length > 0) texts.append(',');
    texts.append(elementJson(elements.type, cellText(elements, element)));
  }
  return `[${texts.bytes.toString('utf8', 0, texts.length)}]`;
}

/** Writes the `cellText` of a number, boolean, date or timestamp at `out[at]`, and returns where it ends. */
export function writeScalarText(vector: Vector, row: number, out: Buffer, at: number): number {
  const { type, words, width } = vector;
  switch (type.kind) {
    case 'boolean':
      return at + out.write(words[row] === 0 ? 'false' : 'true', at, 'latin1');
    case 'float':
    case 'double':
      return at + out.write(floatText(readFloat(vector, row), width), at, 'latin1');
    case 'date':
      return writeDate(words[row]!, out, at);
    case 'timestamp': {
      const days = daysFromTimestamp(words, 2 * row);
      return writeTime(microsecondsIntoDay(words, 2 * row, days), out, writeDate(days, out, at));
    }
    default:
      return writeDecimal(vector, row, type.kind === 'decimal' ? type.scale : 0, out, at);
  }
}

function writeDecimal({ words, width }: Vector, row: number, scale: number, out: Buffer, at: number): number {
  resize(words, row * width, width, MAGNITUDE, 0, width);
  if (isNegative(MAGNITUDE, 0, width)) {
    out[at++] = MINUS;
    negate(MAGNITUDE, 0, width);
  }
  let first = DIGITS.length;
  const units = DIGITS.length - scale - 1;
  do {
    first -= DIGITS_PER_CHUNK;
    writeDigits(divide(MAGNITUDE, 0, width, 1e9), DIGITS_PER_CHUNK, DIGITS, first);
  } while (first > units || !isZero(MAGNITUDE, 0, width));
  while (first < units && DIGITS[first] === ZERO) first++;

  for (let index = first; index < DIGITS.length; index++) {
    if (index === units + 1) out[at++] = POINT;
    out[at++] = DIGITS[index]!;
  }
  return at;
}

function writeDate(days: number, out: Buffer, at: number): number {
  const { year, month, day } = dateFromDays(days);
  if (year < 0) out[at++] = MINUS;
  const size = Math.abs(year);
  at = writeDigits(size, size < 10_000 ? 4 : String(size).length, out, at);
  return writeField(MINUS, day, 2, out, writeField(MINUS, month, 2, out, at));
}

function writeTime(microseconds: number, out: Buffer, at: number): number {
  const seconds = (microseconds / 1e6) | 0;
  const fraction = (microseconds - seconds * 1e6) | 0;
  at = writeField(SPACE, (seconds / 3600) | 0, 2, out, at);
  at = writeField(COLON, ((seconds / 60) | 0) % 60, 2, out, at);
  at = writeField(COLON, seconds % 60, 2, out, at);
  return fraction === 0 ? at : writeField(POINT, fraction, 6, out, at);
}

export function writeField(separator: number, value: number, count: number, out: Buffer, at: number): number {
  out[at] = separator;
  return writeDigits(value, count, out, at + 1);
}

export function writeDigits(value: number, count: number, out: Uint8Array, at: number): number {
  let rest = value | 0;
  for (let index = at + count - 1; index >= at; index--) {
    const tens = (rest / 10) | 0;
    out[index] = ZERO + rest - tens * 10;
    rest = tens;
  }
  return at + count;
}
