import { daysFromDate, isValidDate, writeTimestamp } from '../../columns/calendar.js';
import { writeDigits, writeField } from '../../columns/text.js';
import type { Vector } from '../../columns/vector.js';
import { SMALL_POWERS_OF_TEN } from '../../columns/wide.js';
import { corruptError } from '../sql/errors.js';
import { type Cells, setDirty, setNull } from './cells.js';

// A cell is a length and then fields. The server leaves out the last fields when they are all zero.
// Date: year (2 bytes), month, day | hour, minute, second | microsecond (4 bytes).
// Time: sign, days (4 bytes), hour, minute, second | microsecond (4 bytes).

const MINUS = 0x2d;
const POINT = 0x2e;
const COLON = 0x3a;
const SPACE = 0x20;
const MAX_TIME_TEXT_BYTES = '-838:59:59.000000'.length;

/** DATE, DATETIME and TIMESTAMP. */
export function decodeDates(cells: Cells, vector: Vector): void {
  const hasTime = vector.type.kind === 'timestamp';
  const { view, positions, rowCount } = cells;
  const { present, words } = vector;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const at = positions[row]!;
    const length = view.getUint8(at);
    positions[row] = at + 1 + length;
    const date = view.getInt32((at + 1) | 0, true);
    const year = date & 0xffff;
    const month = (date >> 16) & 0xff;
    const day = date >>> 24;
    let seconds = 0;
    let microseconds = 0;
    let isValid = length === 4;
    if (hasTime && (length === 7 || length === 11)) {
      const time = view.getInt32((at + 5) | 0, true);
      const hour = time & 0xff;
      const minute = (time >> 8) & 0xff;
      const second = (time >> 16) & 0xff;
      seconds = hour * 3600 + minute * 60 + second;
      if (length === 11) microseconds = view.getInt32(at + 8, true);
      isValid = hour < 24 && minute < 60 && second < 60 && microseconds >>> 0 < 1e6;
    }
    if (isValid && year > 0 && year <= 9999 && isValidDate(year, month, day)) {
      const days = daysFromDate(year, month, day);
      if (hasTime) writeTimestamp(words, 2 * row, days, seconds, microseconds);
      else words[row] = days;
    } else {
      takeOddDate(cells, vector, row, at);
    }
  }
}

function takeOddDate(cells: Cells, vector: Vector, row: number, at: number): void {
  const fields = cells.bytes.subarray(at + 1, cells.positions[row]);
  const text = dateText(fields, vector.type.kind === 'timestamp');
  if (fields.some((byte) => byte !== 0)) return setDirty(cells, vector, row, 'is not a real date', text);
  setNull(vector, row);
  cells.zeroDates++;
}

/** Any date that the server can hold, zero or impossible ones too, as it writes them. */
export function dateText(fields: Buffer, hasTime: boolean): string {
  if (![0, 4, 7, 11].includes(fields.length)) throw corruptError('a date has the wrong length');
  const all = Buffer.concat([fields], 11);
  const out = Buffer.alloc(26);
  let at = writeDigits(all.readUInt16LE(0), 4, out, 0);
  [MINUS, MINUS, ...(hasTime ? [SPACE, COLON, COLON] : [])].forEach((separator, index) => {
    at = writeField(separator, all[2 + index]!, 2, out, at);
  });
  if (all.readUInt32LE(7) > 0) at = writeField(POINT, all.readUInt32LE(7), 6, out, at);
  return out.toString('latin1', 0, at);
}

/** TIME is a duration of up to 839 hours either way, and becomes text with the column's own decimals. */
export function decodeTimes(cells: Cells, vector: Vector, decimals: number): void {
  const { bytes, positions, rowCount } = cells;
  const { present, words } = vector;
  if (vector.bytes.length < rowCount * MAX_TIME_TEXT_BYTES) {
    vector.bytes = Buffer.allocUnsafe(present.length * MAX_TIME_TEXT_BYTES);
  }
  let end = 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = positions[row]! + 1;
    const length = bytes[start - 1]!;
    positions[row] = start + length;
    words[2 * row] = end;
    words[2 * row + 1] = end = writeTime(bytes, start, length, decimals, vector.bytes, end);
  }
}

export function timeText(fields: Buffer): string {
  const out = Buffer.alloc(MAX_TIME_TEXT_BYTES);
  return out.toString('latin1', 0, writeTime(fields, 0, fields.length, 6, out, 0));
}

function writeTime(
  bytes: Buffer,
  start: number,
  length: number,
  decimals: number,
  out: Buffer,
  at: number,
): number {
  const isZero = length === 0;
  const hours = isZero ? 0 : bytes.readUInt32LE(start + 1) * 24 + bytes[start + 5]!;
  const minutes = isZero ? 0 : bytes[start + 6]!;
  const seconds = isZero ? 0 : bytes[start + 7]!;
  const microseconds = length === 12 ? bytes.readUInt32LE(start + 8) : 0;
  if (
    !(isZero || length === 8 || length === 12) ||
    hours > 999 ||
    minutes > 59 ||
    seconds > 59 ||
    microseconds >= 1e6
  ) {
    throw corruptError('a time is out of range');
  }
  if (!isZero && bytes[start] !== 0) out[at++] = MINUS;
  at = writeDigits(hours, hours < 100 ? 2 : 3, out, at);
  at = writeField(COLON, seconds, 2, out, writeField(COLON, minutes, 2, out, at));
  return decimals === 0
    ? at
    : writeField(POINT, microseconds / SMALL_POWERS_OF_TEN[6 - decimals]!, decimals, out, at);
}
