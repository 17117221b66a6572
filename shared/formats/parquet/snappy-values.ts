/**
 * Snappy blocks for pages of plain values. The library looks for a repeat at every byte. These loops know where
 * each value starts and look once, which is several times faster, and finds as much in ids, times and codes.
 */
import { writeVarint } from '../../columns/bytes.js';

export const MAX_INPUT_BYTES = 512 * 1024;
const BLOCK_BYTES = 32;
/** Constant, so that V8 compiles their lengths into the loops, which may read and write a block too far. */
const INPUT = new Uint8Array(MAX_INPUT_BYTES + 2 * BLOCK_BYTES);
const OUTPUT = new Uint8Array(MAX_INPUT_BYTES * 2);
const IN = new DataView(INPUT.buffer);
const OUT = new DataView(OUTPUT.buffer);

const SLOT_BITS = 12;
/** By the hash of a length and four bytes, where the latest value that starts with them lies. */
const LATEST = new Int32Array(1 << SLOT_BITS);

// The low two bits of a tag tell a literal (0) from the kinds of copy.
const NEAR_COPY = 1;
const FAR_COPY = 2;
const MAX_COPY_BYTES = 64;
const MAX_DISTANCE = 0xffff;
const MAX_SHORT_LITERAL_BYTES = 60;
/** Three bytes of length follow this tag. */
const LONG_LITERAL = 62 << 2;

/** Encodes `INPUT`, whose values lie from `first` up to `end`, at `to` in `OUTPUT`. Returns where it ends there. */
export type ValueEncoder = (first: number, end: number, to: number) => number;

/** The page's values start at `first`, after its levels. The block is valid until the next call. */
export function compressValues(page: Uint8Array, first: number, encode: ValueEncoder): Uint8Array {
  INPUT.set(page);
  return OUTPUT.subarray(0, encode(first, page.length, writeVarint(OUTPUT, 0, page.length)));
}

/** A 64-bit number copies the high bytes that it shares with the one before. An equal one lengthens that copy. */
export const encodePairs: ValueEncoder = (first, end, to) => {
  to = writeLiteral(0, first, to) | 0;
  let lastLow = 0;
  let lastHigh = ~IN.getInt32(first + 4, true);
  let copyAt = 0;
  let copyBytes = MAX_COPY_BYTES;
  for (let at = first | 0; at < end; at = (at + 8) | 0) {
    const low = IN.getInt32(at, true);
    const high = IN.getInt32((at + 4) | 0, true);
    if (high !== lastHigh) {
      OUT.setUint8(to, literalTag(8));
      OUT.setInt32((to + 1) | 0, low, true);
      OUT.setInt32((to + 5) | 0, high, true);
      to = (to + 9) | 0;
      copyBytes = MAX_COPY_BYTES;
    } else if (low !== lastLow) {
      const ownBytes = 4 - (Math.clz32(low ^ lastLow) >> 3);
      OUT.setUint8(to, literalTag(ownBytes));
      OUT.setInt32((to + 1) | 0, low, true);
      copyAt = (to + 1 + ownBytes) | 0;
      copyBytes = 8 - ownBytes;
      OUT.setUint16(copyAt, nearCopyOf(copyBytes, 8), true);
      to = (copyAt + 2) | 0;
    } else {
      if (copyBytes > MAX_COPY_BYTES - 8) {
        copyAt = to;
        copyBytes = 0;
      }
      copyBytes = (copyBytes + 8) | 0;
      OUT.setInt32(copyAt, farCopyOf(copyBytes, 8), true);
      to = (copyAt + 3) | 0;
    }
    lastLow = low;
    lastHigh = high;
  }
  return to;
};

/** A byte string copies its start from the latest one of the same length that starts in the same way. */
export const encodeByteStrings: ValueEncoder = (first, end, to) => {
  LATEST.fill(0);
  let written = 0;
  to |= 0;
  end |= 0;
  for (let at = first | 0, next; at < end; at = next) {
    const length = IN.getInt32(at, true);
    const head = IN.getInt32((at + 4) | 0, true);
    next = (at + 4 + length) | 0;
    const slot = Math.imul(head ^ (length << 11), 0x9e3779b1 | 0) >>> (32 - SLOT_BITS);
    const earlier = LATEST[slot]!;
    LATEST[slot] = at;
    const distance = (at - earlier) | 0;
    const differences = (IN.getInt32(earlier, true) ^ length) | (IN.getInt32((earlier + 4) | 0, true) ^ head);
    if (differences !== 0 || distance > MAX_DISTANCE) continue;

    const limit = Math.min(next, (at + MAX_COPY_BYTES) | 0);
    let same = (at + 8) | 0;
    for (let count = 8; count === 8 && same < limit; same = (same + count) | 0) {
      count = countSameBytes(same, distance);
      count += countSameBytes((same + 4) | 0, distance) & -(count >> 2);
    }
    to = writeLiteral(written, at, to);
    written = Math.min(same, limit);
    to = writeShorterCopy((written - at) | 0, distance, to);
  }
  return writeLiteral(written, end, to);
};

/** How many of the four bytes from `at` on repeat those at `distance` before them, up to the first that does not. */
function countSameBytes(at: number, distance: number): number {
  const differences = IN.getInt32(at, true) ^ IN.getInt32((at - distance) | 0, true);
  return (32 - Math.clz32((differences - 1) & ~differences)) >> 3;
}

function writeLiteral(start: number, end: number, to: number): number {
  const length = (end - start) | 0;
  if (length === 0) return to;
  if (length > MAX_SHORT_LITERAL_BYTES) {
    OUT.setInt32(to, LONG_LITERAL | ((length - 1) << 8), true);
    OUTPUT.set(INPUT.subarray(start, end), to + 4);
    return (to + 4 + length) | 0;
  }
  OUT.setUint8(to, literalTag(length));
  copyBlock(start, (to + 1) | 0);
  if (length > BLOCK_BYTES) copyBlock((start + BLOCK_BYTES) | 0, (to + 1 + BLOCK_BYTES) | 0);
  return (to + 1 + length) | 0;
}

function literalTag(length: number): number {
  return (length - 1) << 2;
}

function copyBlock(start: number, to: number): void {
  for (let offset = 0; offset < BLOCK_BYTES; offset += 16) {
    const a = IN.getInt32((start + offset) | 0, true);
    const b = IN.getInt32((start + offset + 4) | 0, true);
    const c = IN.getInt32((start + offset + 8) | 0, true);
    const d = IN.getInt32((start + offset + 12) | 0, true);
    OUT.setInt32((to + offset) | 0, a, true);
    OUT.setInt32((to + offset + 4) | 0, b, true);
    OUT.setInt32((to + offset + 8) | 0, c, true);
    OUT.setInt32((to + offset + 12) | 0, d, true);
  }
}

/** For 4 to 11 bytes, from less than 2,048 bytes before. */
function nearCopyOf(length: number, distance: number): number {
  return NEAR_COPY | ((length - 4) << 2) | ((distance >> 8) << 5) | (distance << 8);
}

function farCopyOf(length: number, distance: number): number {
  return FAR_COPY | ((length - 1) << 2) | (distance << 8);
}

/** It chooses by a mask, since a branch could not be predicted. */
function writeShorterCopy(length: number, distance: number, to: number): number {
  const near = ((length - 12) & (distance - 2048)) >> 31;
  OUT.setInt32(to, (nearCopyOf(length, distance) & near) | (farCopyOf(length, distance) & ~near), true);
  return (to + 3 + near) | 0;
}
