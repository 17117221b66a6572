import { COPY_BLOCK_BYTES, copyBlocks, GrowingBuffer, viewOf } from '../../columns/bytes.js';
import type { Values } from './levels.js';
import type { Leaf } from './schema.js';
import { sumLengths } from './slices.js';

/** Loops may read or write a block that starts in the last value and ends past it. */
const SLACK_BYTES = COPY_BLOCK_BYTES;
/** Values that are this long on average repay a native copy each. */
const LONG_BYTES = 160;

/** What `values` take in a `ValueList`. */
export function listBytesOf({ words, from, count }: Values, leaf: Leaf): number {
  return leaf.isBytes ? count * 4 + sumLengths(words, from, from + count) : count * leaf.width * 4;
}

/**
 * The values of a page or of a dictionary, one after another: words as they are, and bytes behind their
 * length. That is Parquet's plain encoding already, except for booleans and the widest decimals.
 */
export class ValueList {
  readonly buffer = new GrowingBuffer();
  count = 0;
  sizeBytes = 0;

  constructor(readonly leaf: Leaf) {}

  /** Makes room for `sizeBytes` more. */
  reserve(sizeBytes: number): GrowingBuffer {
    return this.buffer.reserve(this.sizeBytes + sizeBytes + SLACK_BYTES);
  }

  append({ words, from, count, bytes }: Values, sizeBytes: number): void {
    const buffer = this.reserve(sizeBytes);
    const { width, isBytes } = this.leaf;
    const to = from + count;
    if (!isBytes) buffer.words.set(words.subarray(from * width, to * width), this.sizeBytes >> 2);
    else if (sizeBytes > count * LONG_BYTES) copyLongRanges(words, from, to, bytes, buffer, this.sizeBytes);
    else copyRanges(words, from, to, viewOf(bytes), buffer.view, this.sizeBytes);
    this.count += count;
    this.sizeBytes += sizeBytes;
  }

  clear(): void {
    this.count = this.sizeBytes = 0;
  }

  /** Writes the values in the plain encoding, and returns where they end. */
  writePlain(target: GrowingBuffer, at: number): number {
    const { count, sizeBytes, buffer } = this;
    const { type, type_length: length } = this.leaf.element;
    target.reserve(at + sizeBytes + SLACK_BYTES);
    if (type === 'BOOLEAN') return writeBits(buffer.words, count, target.bytes, at);
    if (length !== undefined) return writeBigEndian(buffer.words, count, length, target.view, at);
    return at + buffer.bytes.copy(target.bytes, at, 0, sizeBytes);
  }
}

function copyRanges(
  ranges: Int32Array,
  from: number,
  to: number,
  source: DataView,
  target: DataView,
  at: number,
) {
  const sourceBytes = source.byteLength;
  for (let i = from * 2; i < to * 2; i += 2) {
    const start = ranges[i]!;
    const length = (ranges[i | 1]! - start) | 0;
    target.setInt32(at, length, true);
    copyBlocks(source, sourceBytes, start, length, target, (at + 4) | 0);
    at = (at + length + 4) | 0;
  }
}

function copyLongRanges(
  ranges: Int32Array,
  from: number,
  to: number,
  { buffer, byteOffset }: Buffer,
  { bytes, view }: GrowingBuffer,
  at: number,
) {
  for (let i = from * 2; i < to * 2; i += 2) {
    const length = ranges[i | 1]! - ranges[i]!;
    view.setInt32(at, length, true);
    bytes.set(new Uint8Array(buffer, byteOffset + ranges[i]!, length), at + 4);
    at += length + 4;
  }
}

function writeBits(words: Int32Array, count: number, target: Buffer, at: number): number {
  const end = at + ((count + 7) >>> 3);
  target.fill(0, at, end);
  for (let i = 0; i < count; i++) target[at + (i >>> 3)]! |= words[i]! << (i & 7);
  return end;
}

/** The low `length` bytes (9 to 16) of each 128-bit number, most significant first. */
function writeBigEndian(
  words: Int32Array,
  count: number,
  length: number,
  target: DataView,
  at: number,
): number {
  const topWord = (length - 1) >>> 2;
  const topShift = (-length & 3) * 8;
  for (let i = 0; i < count * 4; i += 4) {
    target.setInt32(at, words[i + topWord]! << topShift);
    at += length;
    if (topWord === 3) target.setInt32(at - 12, words[i + 2]!);
    target.setInt32(at - 8, words[i + 1]!);
    target.setInt32(at - 4, words[i]!);
  }
  return at;
}
