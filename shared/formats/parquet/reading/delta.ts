import { readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js';
import { viewOf } from '../../../columns/bytes.js';
import type { Vector } from '../../../columns/vector.js';
import { writeBigInt, WORD } from '../../../columns/wide.js';
import { readBits } from './hybrid-reader.js';

const LEAST_DELTA = new Int32Array(2);

/** Decodes DELTA_BINARY_PACKED numbers of `width` words each, and returns the bytes that follow them. */
export function readDeltas(bytes: Buffer, count: number, words: Int32Array, width: number): Buffer {
  const reader = { view: viewOf(bytes), offset: 0 };
  const blockSize = readVarInt(reader);
  const partCount = readVarInt(reader);
  if (readVarInt(reader) !== count || !(blockSize > 0 && partCount > 0)) throw new Error('a page is damaged');
  const partSize = blockSize / partCount;
  writeBigInt(words, 0, width, readZigZagBigInt(reader));
  let low = words[0]!;
  let high = width === 2 ? words[1]! : 0;

  for (let index = 1; index < count;) {
    writeBigInt(LEAST_DELTA, 0, 2, readZigZagBigInt(reader));
    const leastLow = LEAST_DELTA[0]! >>> 0;
    const leastHigh = LEAST_DELTA[1]!;
    const bitWidthsAt = reader.offset;
    reader.offset += partCount;
    for (let part = 0; part < partCount && index < count; part++) {
      const bitWidth = bytes[bitWidthsAt + part]!;
      const end = Math.min(count, index + partSize);
      let bit = reader.offset * 8;
      if (!(bit + (end - index) * bitWidth <= bytes.length * 8)) throw new Error('a page is cut short');
      for (; index < end; index++, bit += bitWidth) {
        const sum = (low >>> 0) + leastLow + (readBits(bytes, bit, Math.min(bitWidth, 32)) >>> 0);
        words[index * width] = low = sum | 0;
        if (width === 1) continue;
        const deltaHigh = bitWidth > 32 ? readBits(bytes, bit + 32, bitWidth - 32) : 0;
        words[index * 2 + 1] = high = (high + leastHigh + deltaHigh + Math.floor(sum / WORD)) | 0;
      }
      reader.offset += (partSize * bitWidth) / 8;
    }
  }
  return bytes.subarray(reader.offset);
}

/** DELTA_LENGTH_BYTE_ARRAY: all the lengths, and then all the bytes. */
export function readDeltaLengths(bytes: Buffer, count: number, into: Vector): void {
  const lengths = new Int32Array(count);
  into.bytes = readDeltas(bytes, count, lengths, 1);
  let at = 0;
  for (let index = 0; index < count; index++) {
    into.words[2 * index] = at;
    into.words[2 * index + 1] = at += lengths[index]! >>> 0;
  }
  if (at > into.bytes.length) throw new Error('a page is cut short');
}

/** DELTA_BYTE_ARRAY: each value is a start of the one before it, and then bytes of its own. */
export function readDeltaStrings(bytes: Buffer, count: number, into: Vector, maxBytes: number): void {
  const shared = new Int32Array(count);
  readDeltaLengths(readDeltas(bytes, count, shared, 1), count, into);
  const { words, bytes: endings } = into;
  const sizeBytes = shared.reduce((sum, length) => sum + (length >>> 0), words[2 * count - 1]!);
  if (sizeBytes > maxBytes) throw new Error('a page is too large to hold. Write it with smaller pages');
  const whole = Buffer.allocUnsafe(sizeBytes);
  for (let index = 0, at = 0, previous = 0; index < count; index++) {
    const start = at;
    const sharedEnd = previous + shared[index]!;
    if (sharedEnd > start) throw new Error('a page is damaged');
    for (let from = previous; from < sharedEnd; from++) whole[at++] = whole[from]!;
    for (let from = words[2 * index]!; from < words[2 * index + 1]!; from++) whole[at++] = endings[from]!;
    words[2 * index] = previous = start;
    words[2 * index + 1] = at;
  }
  into.bytes = whole;
}
