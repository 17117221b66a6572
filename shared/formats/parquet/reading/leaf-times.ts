import type { TimeUnit } from 'hyparquet';
import { writeTimestamp } from '../../../columns/calendar.js';
import { cellFunction, relabelFunction } from '../../../columns/column-function.js';
import { cellText } from '../../../columns/text.js';
import type { ColumnType } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import { divide, multiplyAdd, negate, readBigInt, WORD } from '../../../columns/wide.js';
import type { LeafType } from './leaf-types.js';

/** Writes a value's whole microseconds at `words[at]`. Returns the nanoseconds left over, or -1 if it does not fit. */
type ToMicroseconds = (stored: Vector, row: number, words: Int32Array, at: number) => number;

/** A little under what 64 bits of microseconds hold. */
const MAX_DAYS = 106_751_000;
const JULIAN_DAY_OF_1970 = 2_440_588;
const DIGITS_OF_UNIT: Record<TimeUnit, number> = { MILLIS: 3, MICROS: 6, NANOS: 9 };

const TO_MICROSECONDS: Record<'MILLIS' | 'NANOS' | 'INT96', ToMicroseconds> = {
  MILLIS(stored, row, words, at) {
    words[at] = stored.words[2 * row]!;
    const high = (words[at + 1] = stored.words[2 * row + 1]!);
    multiplyAdd(words, at, 2, 1000, 0);
    return Math.abs(high * WORD) < MAX_DAYS * 86_400_000 ? 0 : -1;
  },
  NANOS(stored, row, words, at) {
    words[at] = stored.words[2 * row]!;
    if ((words[at + 1] = stored.words[2 * row + 1]!) >= 0) return divide(words, at, 2, 1000);
    // Rounding the magnitude up leaves a remainder that counts forwards.
    negate(words, at, 2);
    multiplyAdd(words, at, 2, 1, 999);
    const remainder = divide(words, at, 2, 1000);
    negate(words, at, 2);
    return 999 - remainder;
  },
  INT96({ bytes, words: ranges }, row, words, at) {
    const start = ranges[2 * row]!;
    const nanoseconds = bytes.readInt32LE(start + 4) * WORD + bytes.readUInt32LE(start);
    const days = bytes.readInt32LE(start + 8) - JULIAN_DAY_OF_1970;
    if (Math.abs(days) >= MAX_DAYS || Math.abs(nanoseconds) > 86_400e9) return -1;
    const seconds = Math.floor(nanoseconds / 1e9);
    const fraction = (nanoseconds - seconds * 1e9) | 0;
    writeTimestamp(words, at, days, seconds, (fraction / 1000) | 0);
    return fraction % 1000;
  },
};

export function timestamps(unit: TimeUnit | 'INT96', utc: boolean): LeafType {
  const type: ColumnType = { kind: 'timestamp', utc };
  if (unit === 'MICROS') return { type, createDecoder: () => relabelFunction(type) };
  const toMicroseconds = TO_MICROSECONDS[unit];
  const createDecoder = () =>
    cellFunction(type, (stored, row, output) => {
      const nanoseconds = toMicroseconds(stored, row, output.words, 2 * row);
      if (nanoseconds === 0) return undefined;
      return nanoseconds < 0
        ? 'out of range for timestamp'
        : 'finer than a microsecond; list the column with "type": "string" to keep every digit';
    });
  if (unit === 'MILLIS') return { type, createDecoder };

  const whole = new Vector(type);
  whole.reserve(1);
  whole.present[0] = 1;
  function textOf(stored: Vector, row: number): string {
    const nanoseconds = toMicroseconds(stored, row, whole.words, 0);
    if (nanoseconds < 0) return cellText(stored, row)!;
    const text = cellText(whole, 0)!;
    if (nanoseconds === 0) return text;
    return `${text}${text.includes('.') ? '' : '.000000'}${String(nanoseconds).padStart(3, '0')}`;
  }
  return { type, createDecoder, textOf };
}

/** As in `13:00:00`, with all of the unit's digits if there is a fraction. */
export function timeOfDay(unit: TimeUnit): (stored: Vector, row: number) => string {
  const digits = DIGITS_OF_UNIT[unit];
  return ({ words, width }, row) => {
    const count = Number(readBigInt(words, row * width, width));
    const seconds = Math.floor(count / 10 ** digits);
    const fraction = count % 10 ** digits;
    const clock = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
    const text = clock.map((part) => String(part).padStart(2, '0')).join(':');
    return fraction === 0 ? text : `${text}.${String(fraction).padStart(digits, '0')}`;
  };
}
