import {
  dateFromDays,
  daysFromDate,
  daysFromTimestamp,
  microsecondsIntoDay,
  monthsFromDays,
} from '../columns/calendar.js';
import { columnFunction, type ColumnFunction } from '../columns/column-function.js';
import { familyOf } from '../columns/convert.js';
import { cellText } from '../columns/text.js';
import type { ColumnType } from '../columns/types.js';
import { oneRow, oneText, type Vector } from '../columns/vector.js';
import { readBigInt, writeBigInt } from '../columns/wide.js';
import type { PartitionBy } from '../contracts/job.js';
import { hashBytes, hashLong } from './murmur3.js';

// Iceberg's partition transforms, as its spec defines them.

export type Transform = Pick<PartitionBy, 'unit' | 'bucket' | 'truncate'>;

/**
 * A value for each level: text as it is, `true` or `false`, and else the decimal digits of a whole number. That is
 * days for a date, microseconds for a timestamp, and the unscaled value for a decimal.
 */
export type PartitionTuple = readonly (string | null)[];

export const MICROSECONDS_PER_HOUR = 3_600_000_000;
const MONTHS_BEFORE_1970 = 1970 * 12;
const INT: ColumnType = { kind: 'int' };

/** Iceberg's name for it, as in `bucket[16]`. */
export function transformOf({ unit, bucket, truncate }: Transform): string {
  return unit ?? (bucket ? `bucket[${bucket}]` : truncate ? `truncate[${truncate}]` : 'identity');
}

export function isIdentity(level: Transform): boolean {
  return transformOf(level) === 'identity';
}

/** The type of a level's values. Undefined if the level cannot take a column of this type. */
export function resultTypeOf(
  { unit, bucket, truncate }: Transform,
  type: ColumnType,
): ColumnType | undefined {
  const family = familyOf(type);
  if (unit) {
    const hasUnit = family === 'timestamp' || (family === 'date' && unit !== 'hour');
    return hasUnit ? { kind: unit === 'day' ? 'date' : 'int' } : undefined;
  }
  if (family === 'float' || family === 'array') return undefined;
  if (bucket) return type.kind === 'boolean' ? undefined : INT;
  if (family === 'binary') return undefined;
  if (truncate && ['boolean', 'date', 'timestamp'].includes(type.kind)) return undefined;
  return type.kind === 'tinyint' || type.kind === 'smallint' ? INT : type;
}

/** Makes a level's values from a column of a type that it takes. It rejects none. */
export function transformFunction(level: Transform, type: ColumnType): ColumnFunction {
  const { unit, bucket, truncate } = level;
  if (unit) return timeFunction(unit, resultTypeOf(level, type)!);
  if (bucket) return bucketFunction(bucket, type);
  if (!truncate) return (input) => input;
  return type.kind === 'string'
    ? prefixFunction(truncate, type)
    : floorFunction(truncate, resultTypeOf(level, type)!);
}

function timeFunction(unit: NonNullable<Transform['unit']>, type: ColumnType): ColumnFunction {
  return columnFunction(type, ({ present, words, width }, rowCount, { words: results }) => {
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const days = width === 1 ? words[row]! : daysFromTimestamp(words, 2 * row);
      if (unit === 'day') results[row] = days;
      else if (unit === 'month') results[row] = monthsFromDays(days) - MONTHS_BEFORE_1970;
      else if (unit === 'year') results[row] = Math.floor((monthsFromDays(days) - MONTHS_BEFORE_1970) / 12);
      else
        results[row] =
          days * 24 + Math.floor(microsecondsIntoDay(words, 2 * row, days) / MICROSECONDS_PER_HOUR);
    }
  });
}

function bucketFunction(count: number, { kind }: ColumnType): ColumnFunction {
  const isBytes = kind === 'string' || kind === 'binary';
  return columnFunction(INT, ({ present, words, width, bytes }, rowCount, { words: results }) => {
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const at = row * width;
      const low = words[at]!;
      let hash: number;
      if (isBytes) hash = hashBytes(bytes, low, words[at + 1]!);
      else if (kind === 'decimal') hash = hashDecimal(words, at, width);
      else hash = hashLong(low, width === 1 ? low >> 31 : words[at + 1]!);
      results[row] = (hash & 0x7fffffff) % count;
    }
  });
}

const BIG_ENDIAN = Buffer.alloc(16);

/** A decimal is hashed as the fewest big-endian bytes that hold it with its sign. */
function hashDecimal(words: Int32Array, at: number, width: number): number {
  const end = 4 * width;
  for (let word = 0; word < width; word++) BIG_ENDIAN.writeInt32BE(words[at + word]!, end - 4 * word - 4);
  let start = 0;
  while (start < end - 1 && BIG_ENDIAN[start] === (BIG_ENDIAN[start + 1]! < 0x80 ? 0 : 0xff)) start++;
  return hashBytes(BIG_ENDIAN, start, end);
}

/** The first `length` code points. */
function prefixFunction(length: number, type: ColumnType): ColumnFunction {
  return columnFunction(type, ({ present, words, bytes }, rowCount, output) => {
    output.bytes = bytes;
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      let at = (output.words[2 * row] = words[2 * row]!);
      const end = words[2 * row + 1]!;
      for (let left = length; at < end; at++) if ((bytes[at]! & 0xc0) !== 0x80 && left-- === 0) break;
      output.words[2 * row + 1] = at;
    }
  });
}

/** Rounds down to a multiple of `step`. Below the type's least value it wraps round, as Iceberg's Java does. */
function floorFunction(step: number, type: ColumnType): ColumnFunction {
  return columnFunction(type, ({ present, words, width }, rowCount, { words: results }) => {
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const first = row * width;
      const last = first + width - 1;
      let excess = ((words[last]! % step) + step) % step;
      // Half a word at a time, so that a double holds each product.
      for (let at = last - 1; at >= first; at--)
        excess = (((excess * 0x10000 + (words[at]! >>> 16)) % step) * 0x10000 + (words[at]! & 0xffff)) % step;
      for (let at = first; at <= last; at++) {
        const difference = (words[at]! >>> 0) - excess;
        results[at] = difference;
        excess = difference < 0 ? 1 : 0;
      }
    }
  });
}

/** One cell of a level's values, as a `PartitionTuple` holds it. */
export function tupleValueOf(values: Vector, row: number): string | null {
  const { present, words, width, type } = values;
  if (present[row] === 0) return null;
  if (type.kind === 'string') return values.bytes.toString('utf8', words[2 * row], words[2 * row + 1]);
  return String(type.kind === 'boolean' ? words[row] !== 0 : readBigInt(words, row * width, width));
}

/** A vector of one row with a tuple's value. `type` is the level's result type. */
export function tupleValueVector(value: string, type: ColumnType): Vector {
  if (type.kind === 'string') return oneText(value);
  const vector = oneRow(type);
  writeBigInt(vector.words, 0, vector.width, BigInt(type.kind === 'boolean' ? value === 'true' : value));
  return vector;
}

/** A tuple's value as people write it: `2027-01` for a month, `2027-01-03-05` for an hour. */
export function tupleValueText({ unit }: Transform, type: ColumnType, value: string | null): string | null {
  if (value === null) return null;
  if (!unit || unit === 'day') return cellText(tupleValueVector(value, type), 0);
  const count = Number(value);
  if (unit === 'year') return String(1970 + count);
  const days = unit === 'hour' ? Math.floor(count / 24) : firstDayOfMonth(count);
  const { year, month, day } = dateFromDays(days);
  const parts = unit === 'hour' ? [month, day, count - days * 24] : [month];
  return [year, ...parts.map((part) => String(part).padStart(2, '0'))].join('-');
}

/** The day after the last that a tuple's value covers, for a level of a time unit or of a date's own value. */
export function endDayOf({ unit }: Transform, value: string): number {
  const count = Number(value);
  if (unit === 'year') return firstDayOfMonth(12 * (count + 1));
  if (unit === 'month') return firstDayOfMonth(count + 1);
  return (unit === 'hour' ? Math.floor(count / 24) : count) + 1;
}

function firstDayOfMonth(monthsSince1970: number): number {
  const years = Math.floor(monthsSince1970 / 12);
  return daysFromDate(1970 + years, monthsSince1970 - 12 * years + 1, 1);
}
