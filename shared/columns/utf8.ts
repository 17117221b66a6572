import { isUtf8 } from 'node:buffer';
import type { Vector } from './vector.js';
import { firstWordOf, lastWordOf } from './words.js';

/** From this length on, the native check repays the cost of calling it. */
const NATIVE_BYTES = 192;
const HIGH_BITS = 0x80808080 | 0;

export function isValidUtf8(bytes: Uint8Array, start: number, end: number): boolean {
  if (end - start >= NATIVE_BYTES) return isUtf8(bytes.subarray(start, end));
  let at = start;
  while (at < end) {
    const lead = bytes[at++]!;
    if (lead < 0x80) continue;
    const following = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    if (lead < 0xc2 || lead > 0xf4 || at + following > end) return false;
    // The second byte's range rules out overlong forms, surrogates and anything past U+10FFFF.
    const second = bytes[at]!;
    if (second < (lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80)) return false;
    if (second > (lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf)) return false;
    for (let index = 1; index < following; index++) if (!isContinuation(bytes[at + index]!)) return false;
    at += following;
  }
  return true;
}

/** The rows of a string or binary vector whose values are not UTF-8, in order. */
export function findInvalidUtf8(vector: Vector, rowCount: number): number[] {
  const { bytes, words, present } = vector;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const invalid: number[] = [];
  for (let row = countShortAscii(vector, view, rowCount); row < rowCount; row++) {
    if (present[row] === 0) continue;
    let start = words[2 * row]!;
    let end = words[2 * row + 1]!;
    if (end - start < NATIVE_BYTES) {
      let bits = 0;
      if (end - start < 4) {
        for (let at = start; at < end; at++) bits |= bytes[at]!;
      } else {
        // The last word may overlap the one before it, which spares a loop over the odd bytes.
        bits = view.getInt32(end - 4, true);
        for (let at = start; at < end - 4; at += 4) bits |= view.getInt32(at, true);
      }
      if ((bits & HIGH_BITS) === 0) continue;
      // ASCII at either end is no part of any longer character.
      while (end - start > 4 && (view.getInt32(start, true) & HIGH_BITS) === 0) start += 4;
      while (end - start > 4 && (view.getInt32(end - 4, true) & HIGH_BITS) === 0) end -= 4;
    }
    if (!isValidUtf8(bytes, start, end)) invalid.push(row);
  }
  return invalid;
}

/** How many rows from the first are NULL or up to 8 bytes of ASCII. Columns of codes pass with no branch to mispredict. */
function countShortAscii({ bytes, words, present }: Vector, view: DataView, rowCount: number): number {
  const lastStart = bytes.length - 4;
  if (lastStart < 0) return 0;
  for (let row = 0; row < rowCount; row++) {
    if (present[row] === 0) continue;
    const start = words[row << 1]!;
    const length = (words[(row << 1) | 1]! - start) | 0;
    const bits = firstWordOf(view, lastStart, start, length) | lastWordOf(view, start, length);
    if (length > 8 || (bits & HIGH_BITS) !== 0) return row;
  }
  return rowCount;
}

/** Whether a byte of UTF-8 is any but the first of its character. */
export function isContinuation(byte: number): boolean {
  return (byte & 0xc0) === 0x80;
}

/** Where the last `count` characters (code points) of valid UTF-8 begin: `start` if it has no more than that. */
export function startOfLastCharacters(bytes: Uint8Array, start: number, end: number, count: number): number {
  let at = end;
  for (let left = count; left > 0 && at > start;) if (!isContinuation(bytes[--at]!)) left--;
  return at;
}
