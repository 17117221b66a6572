import { dateFromDays, MICROSECONDS_PER_DAY } from '../../columns/calendar.js';
import { findInvalidUtf8 } from '../../columns/utf8.js';
import type { Vector } from '../../columns/vector.js';
import { ANY_SIZE, corruptData, markNull, type Cells, type OnDirty } from './cells.js';

/** PostgreSQL counts from 2000, and the lake from 1970. */
const EPOCH_DAYS = 10_957;
const EPOCH_HIGH = Math.floor((EPOCH_DAYS * MICROSECONDS_PER_DAY) / 2 ** 32);
const EPOCH_LOW = (EPOCH_DAYS * MICROSECONDS_PER_DAY) % 2 ** 32;

/** The infinities are the extremes of the integer that holds a date or time. */
const INT_MAX = 0x7fffffff;
const INT_MIN = -0x80000000;

export function decodeBooleans(cells: Cells, vector: Vector): void {
  cells.advance(vector, 1);
  const { count, bytes, starts } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) {
    if (present[row] === 0) continue;
    const value = bytes[starts[row]!]!;
    if (value > 1) throw corruptData();
    words[row] = value;
  }
}

export function decode16Bits(cells: Cells, vector: Vector): void {
  cells.advance(vector, 2);
  const { count, view, starts } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) if (present[row] !== 0) words[row] = view.getInt16(starts[row]!);
}

export function decode32Bits(cells: Cells, vector: Vector): void {
  cells.advance(vector, 4);
  const { count, view, starts } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) if (present[row] !== 0) words[row] = view.getInt32(starts[row]!);
}

export function decode64Bits(cells: Cells, vector: Vector): void {
  cells.advance(vector, 8);
  const { count, view, starts } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) {
    if (present[row] === 0) continue;
    const start = starts[row]!;
    words[2 * row] = view.getInt32(start + 4);
    words[2 * row + 1] = view.getInt32(start);
  }
}

export function decodeDates(cells: Cells, vector: Vector, onDirty: OnDirty): void {
  decode32Bits(cells, vector);
  const { count } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) {
    if (present[row] === 0) continue;
    const days = words[row]!;
    if (days > INT_MIN && days <= INT_MAX - EPOCH_DAYS) {
      words[row] = days + EPOCH_DAYS;
    } else {
      if (days !== INT_MIN && days !== INT_MAX) throw corruptData();
      markNull(vector, row);
      onDirty(row, 'an infinite date', days > 0 ? 'infinity' : '-infinity');
    }
  }
}

export function decodeTimestamps(cells: Cells, vector: Vector, onDirty: OnDirty): void {
  decode64Bits(cells, vector);
  const { count, view, starts } = cells;
  const { present, words } = vector;
  for (let row = 0; row < count; row++) {
    if (present[row] === 0) continue;
    const low = (words[2 * row]! >>> 0) + EPOCH_LOW;
    const high = words[2 * row + 1]!;
    const shifted = high + EPOCH_HIGH + (low >= 2 ** 32 ? 1 : 0);
    if (high > INT_MIN && shifted <= INT_MAX) {
      words[2 * row] = low;
      words[2 * row + 1] = shifted;
    } else {
      markNull(vector, row);
      onDirty(row, ...timestampFault(view.getBigInt64(starts[row]!)));
    }
  }
}

function timestampFault(microseconds: bigint): [reason: string, value: string] {
  if (microseconds < 0n) return ['an infinite time', '-infinity'];
  if (microseconds === 2n ** 63n - 1n) return ['an infinite time', 'infinity'];
  const perDay = BigInt(MICROSECONDS_PER_DAY);
  const { year, month, day } = dateFromDays(Number(microseconds / perDay) + EPOCH_DAYS);
  const intoDay = Number(microseconds % perDay);
  const clock = new Date(intoDay / 1000).toISOString().slice(11, 19);
  const padded = (value: number, digits: number) => String(value).padStart(digits, '0');
  return [
    'a time too late for 64 bits of microseconds',
    `${year}-${padded(month, 2)}-${padded(day, 2)} ${clock}.${padded(intoDay % 1e6, 6)}`,
  ];
}

export function decodeBytes(cells: Cells, vector: Vector): void {
  cells.advance(vector, ANY_SIZE);
  const { count, starts, ends } = cells;
  const { words } = vector;
  vector.bytes = cells.bytes;
  for (let row = 0; row < count; row++) {
    words[2 * row] = starts[row]!;
    words[2 * row + 1] = ends[row]!;
  }
}

/** For a SQL_ASCII database, which stores whatever bytes it is given. */
export function decodeUncheckedText(cells: Cells, vector: Vector, onDirty: OnDirty): void {
  decodeBytes(cells, vector);
  for (const row of findInvalidUtf8(vector, cells.count)) {
    markNull(vector, row);
    onDirty(row, 'text that is not UTF-8', cells.bytes.toString('hex', cells.starts[row], cells.ends[row]));
  }
}
