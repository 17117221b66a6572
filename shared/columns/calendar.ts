import { WORD } from './wide.js';

/** Proleptic Gregorian dates, in which the year before 1 is 0. Months and days count from 1. */
export interface CalendarDate {
  readonly year: number;
  readonly month: number;
  readonly day: number;
}

export const SECONDS_PER_DAY = 86_400;
export const MICROSECONDS_PER_DAY = 86_400_000_000;

// The calendar repeats every 400 years, so one era's table serves all years.
const ERA_YEARS = 400;
const ERA_DAYS = 146_097;
const DAYS_BEFORE_1970 = 719_528;
const MONTH_DAYS = Uint8Array.of(0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31);

function daysInMonth(year: number, month: number): number {
  const isLeapMonth = month === 2 && (year & 3) === 0 && (year % 100 !== 0 || year % 400 === 0);
  return isLeapMonth ? 29 : MONTH_DAYS[month]!;
}

/** The day of its era on which each month starts, and then the era's length. */
const MONTH_STARTS = new Int32Array(ERA_YEARS * 12 + 1);
for (let index = 0; index < ERA_YEARS * 12; index++) {
  MONTH_STARTS[index + 1] = MONTH_STARTS[index]! + daysInMonth((index / 12) | 0, (index % 12) + 1);
}

// The next two functions avoid rarely taken branches, which would make V8 deoptimize the loops that call them.

export function isValidDate(year: number, month: number, day: number): boolean {
  if (!(month >= 1 && month <= 12 && day >= 1)) return false;
  const index = monthOfEra(year, month);
  return day <= MONTH_STARTS[index + 1]! - MONTH_STARTS[index]!;
}

/** Days since 1970 of a valid date. */
export function daysFromDate(year: number, month: number, day: number): number {
  return eraOf(year) * ERA_DAYS + MONTH_STARTS[monthOfEra(year, month)]! + day - 1 - DAYS_BEFORE_1970;
}

function eraOf(year: number): number {
  return (((year - ((year >> 31) & (ERA_YEARS - 1))) | 0) / ERA_YEARS) | 0;
}

function monthOfEra(year: number, month: number): number {
  return (Math.imul(year - Math.imul(eraOf(year), ERA_YEARS), 12) + month - 1) | 0;
}

/** Months since January of year 0, for a count of days since 1970. */
export function monthsFromDays(days: number): number {
  const era = Math.floor((days + DAYS_BEFORE_1970) / ERA_DAYS);
  const dayOfEra = (days + DAYS_BEFORE_1970 - era * ERA_DAYS) | 0;
  // Months of average length put the guess within one of the truth.
  let month = ((dayOfEra * ERA_YEARS * 12) / ERA_DAYS) | 0;
  if (MONTH_STARTS[month]! > dayOfEra) month--;
  else if (MONTH_STARTS[month + 1]! <= dayOfEra) month++;
  return era * ERA_YEARS * 12 + month;
}

export function dateFromDays(days: number): CalendarDate {
  const months = monthsFromDays(days);
  const year = Math.floor(months / 12);
  const month = months - year * 12 + 1;
  return { year, month, day: days - daysFromDate(year, month, 1) + 1 };
}

/**
 * Puts microseconds since 1970 in `words[at]` and `words[at + 1]`. Exact wherever the result fits 64 bits,
 * which is 292,000 years either way. `seconds` and `microseconds` may be any 32-bit integers.
 */
export function writeTimestamp(
  words: Int32Array,
  at: number,
  days: number,
  seconds: number,
  microseconds: number,
): void {
  const low = (Math.imul((Math.imul(days, SECONDS_PER_DAY) + seconds) | 0, 1e6) + microseconds) | 0;
  // `rough` is off by far less than 2^31, so subtracting the exact low word and rounding gives the exact high word.
  const rough = (days * SECONDS_PER_DAY + seconds) * 1e6 + microseconds;
  words[at] = low;
  words[at + 1] = Math.floor((rough - (low >>> 0)) / WORD + 0.5);
}

/** How many microseconds the timestamp at `words[at]` lies after the start of a day near it. */
export function microsecondsIntoDay(words: Int32Array, at: number, days: number): number {
  // Both products are exact: a day has 2^13 times a 24-bit number of microseconds.
  return words[at + 1]! * WORD - days * MICROSECONDS_PER_DAY + (words[at]! >>> 0);
}

/** The day, since 1970, in which the timestamp at `words[at]` falls. */
export function daysFromTimestamp(words: Int32Array, at: number): number {
  const days = Math.floor((words[at + 1]! * WORD + (words[at]! >>> 0)) / MICROSECONDS_PER_DAY) | 0;
  // Rounding can carry a day's last microseconds into the next day, but never the other way.
  return microsecondsIntoDay(words, at, days) < 0 ? days - 1 : days;
}
