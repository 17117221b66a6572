import {
  daysFromDate,
  daysFromTimestamp,
  isValidDate,
  MICROSECONDS_PER_DAY,
  microsecondsIntoDay,
  writeTimestamp,
} from './calendar.js';
import { cellFunction, type ColumnFunction } from './column-function.js';
import { ExactNumber, exactRangeOf, ExactTarget, outOfRange, wouldRound } from './exact-number.js';
import { TextCursor } from './text-cursor.js';
import type { ColumnType } from './types.js';
import type { Vector } from './vector.js';

export type DatePrecision = 'second' | 'millisecond';

const TIMESTAMP: ColumnType = { kind: 'timestamp', utc: false };
const NOT_A_TIME = 'not a date or time';
const OUT_OF_RANGE = outOfRange(TIMESTAMP);
const WOULD_ROUND = wouldRound(TIMESTAMP);
/** The days, either side of 1970, whose every microsecond fits 64 bits with a zone's offset to spare. */
const MAX_DAYS = 106_751_989;
const MICROSECOND_DIGITS = { second: 6, millisecond: 3 };

const number = new ExactNumber();
const cursor = new TextCursor();

export function dateToTimestamp(to: ColumnType = TIMESTAMP): ColumnFunction {
  return cellFunction(to, ({ words }, row, output) => {
    if (Math.abs(words[row]!) > MAX_DAYS) return OUT_OF_RANGE;
    writeTimestamp(output.words, 2 * row, words[row]!, 0, 0);
    return undefined;
  });
}

export function timestampToDate(): ColumnFunction {
  return cellFunction({ kind: 'date' }, ({ words }, row, output) => {
    const days = (output.words[row] = daysFromTimestamp(words, 2 * row));
    return microsecondsIntoDay(words, 2 * row, days) === 0 ? undefined : 'date would drop its time of day';
  });
}

export function timestampToExact(to: ColumnType, unit: DatePrecision): ColumnFunction {
  const target = new ExactTarget(to);
  const scale = MICROSECOND_DIGITS[unit];
  return cellFunction(to, ({ words }, row, output) =>
    number.load(words, 2 * row, 2, scale).store(target, output.words, row),
  );
}

/** Stores a count of some unit since 1970 as a timestamp. */
export function epochTarget(to: ColumnType, unit: DatePrecision): ExactTarget {
  const startOfYear = (year: number) => BigInt(daysFromDate(year, 1, 1)) * BigInt(MICROSECONDS_PER_DAY);
  // Refuse a count past the year 9999: it is most likely in another unit, such as milliseconds read as seconds.
  const range = { scale: MICROSECOND_DIGITS[unit], min: startOfYear(0), max: startOfYear(10_000) - 1n };
  return new ExactTarget(to, range);
}

export function exactToTimestamp(
  from: ColumnType,
  unit: DatePrecision,
  to: ColumnType = TIMESTAMP,
): ColumnFunction {
  const { scale } = exactRangeOf(from)!;
  const target = epochTarget(to, unit);
  return cellFunction(to, ({ words, width }, row, output) =>
    number.load(words, row * width, width, scale).store(target, output.words, row),
  );
}

export function textToTimestamp(to: ColumnType = TIMESTAMP): ColumnFunction {
  return cellFunction(to, ({ bytes, words }: Vector, row, output) =>
    parseTimestamp(cursor.open(bytes, words[2 * row]!, words[2 * row + 1]!), output.words, 2 * row),
  );
}

/** Reads `2027-01-03[ 05:00[:00[.123456]][Z|+08[:00]]]` into `words[at]`, or returns why it cannot. */
export function parseTimestamp(text: TextCursor, words: Int32Array, at: number): string | undefined {
  const yearSign = text.takeSign() || 1;
  const year = text.takeNumber(4, 6);
  const month = text.take('-') ? text.takeNumber(2, 2) : -1;
  const day = text.take('-') ? text.takeNumber(2, 2) : -1;
  if (year < 0 || !isValidDate(yearSign * year, month, day)) return NOT_A_TIME;

  let seconds = 0;
  let microseconds = 0;
  let isTooFine = false;
  if (text.take(' ') || text.take('T')) {
    const hour = text.takeNumber(2, 2);
    const minute = text.take(':') ? text.takeNumber(2, 2) : -1;
    const hasSeconds = text.take(':');
    const second = hasSeconds ? text.takeNumber(2, 2) : 0;
    if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 59) return NOT_A_TIME;
    if (hasSeconds && text.take('.')) {
      let digit = text.takeDigit();
      if (digit < 0) return NOT_A_TIME;
      for (let worth = 100_000; digit >= 0; digit = text.takeDigit(), worth = (worth / 10) | 0) {
        microseconds += digit * worth;
        if (worth === 0 && digit !== 0) isTooFine = true;
      }
    }
    const offsetMinutes = takeOffset(text);
    if (offsetMinutes === undefined) return NOT_A_TIME;
    seconds = (hour * 60 + minute - offsetMinutes) * 60 + second;
  }
  if (!text.isDone) return NOT_A_TIME;

  const days = daysFromDate(yearSign * year, month, day);
  if (Math.abs(days) > MAX_DAYS) return OUT_OF_RANGE;
  writeTimestamp(words, at, days, seconds, microseconds);
  return isTooFine ? WOULD_ROUND : undefined;
}

/** Minutes ahead of UTC, or undefined for a malformed offset. */
function takeOffset(text: TextCursor): number | undefined {
  text.take(' ');
  if (text.takeLastWord('z') || text.takeLastWord('utc') || text.takeLastWord('gmt')) return 0;
  const sign = text.takeSign();
  if (sign === 0) return 0;
  const hours = text.takeNumber(2, 2);
  const minutes = text.take(':') || !text.isDone ? text.takeNumber(2, 2) : 0;
  return hours < 0 || hours > 23 || minutes < 0 || minutes > 59 ? undefined : sign * (hours * 60 + minutes);
}
