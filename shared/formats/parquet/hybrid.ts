import { writeVarint, type GrowingBuffer } from '../../columns/bytes.js';

/** A shorter run takes less room among its packed neighbours than under a header of its own. */
const MIN_RUN_BITS = 40;
/** parquetjs-lite misreads a run's value past its first byte. Packed, such runs are left to the codec. */
const MAX_RUN_VALUE = 0xff;

export function bitWidthOf(maxValue: number): number {
  return 32 - Math.clz32(maxValue | 1);
}

/**
 * Writes the first `count` 16-bit numbers of `source` in Parquet's hybrid of runs and bit packing, and
 * returns where they end in `target`.
 */
export function writeHybrid(
  source: GrowingBuffer,
  count: number,
  bitWidth: number,
  target: GrowingBuffer,
  at: number,
): number {
  source.reserve((count + 8) * 2).halves.fill(0, count, count + 8);
  // Everything goes by pairs of numbers, which halves the loads. A run that ends within a pair leaves one behind.
  const pairs = source.words;
  const pairCount = count >> 1;
  const { bytes } = target.reserve(at + count * 3 + 64);
  let packedFrom = 0;
  for (let i = 0; (i = findRun(pairs, i, pairCount)) < pairCount;) {
    const pair = pairs[i]!;
    let end = i + 4;
    while (end < pairCount && pairs[end] === pair) end++;
    if ((end - i) * 2 * bitWidth < MIN_RUN_BITS) {
      i += (end - i) & ~3;
      continue;
    }
    at = writePacked(pairs, packedFrom, i, bitWidth, target, at);
    at = writeRun(pair & 0xffff, (end - i) * 2, bitWidth, bytes, at);
    packedFrom = i = end;
  }
  return writePacked(pairs, packedFrom, (count + 1) >> 1, bitWidth, target, at);
}

/** The first group of eight equal numbers, or else `to`. Packed numbers come in whole groups. */
function findRun(pairs: Int32Array, from: number, to: number): number {
  for (let i = from; i + 4 <= to; i += 4) {
    const pair = Math.imul(pairs[i]! & MAX_RUN_VALUE, 0x10001);
    if (((pairs[i]! ^ pair) | (pairs[i + 1]! ^ pair) | (pairs[i + 2]! ^ pair) | (pairs[i + 3]! ^ pair)) === 0)
      return i;
  }
  return to;
}

export function writeRun(value: number, count: number, bitWidth: number, target: Buffer, at: number): number {
  at = writeVarint(target, at, count * 2);
  target[at++] = value;
  if (bitWidth > 8) target[at++] = value >>> 8;
  return at;
}

function writePacked(
  pairs: Int32Array,
  from: number,
  to: number,
  bitWidth: number,
  target: GrowingBuffer,
  at: number,
): number {
  if (from === to) return at;
  const groupCount = (to - from + 3) >>> 2;
  at = writeVarint(target.bytes, at, groupCount * 2 + 1);
  const end = from + groupCount * 4;
  if (bitWidth <= 4) packNarrow(pairs, from, end, bitWidth, target.view, at);
  else packWide(pairs, from, end, bitWidth, target.view, at);
  return at + groupCount * bitWidth;
}

/** A group fits one word. Each store reaches past its group, and the next one writes over that. */
function packNarrow(pairs: Int32Array, from: number, to: number, width: number, view: DataView, at: number) {
  const twice = width * 2;
  for (let i = from; i < to; i += 4, at += width) {
    const low = pairs[i]! | (pairs[i + 1]! << twice);
    const high = pairs[i + 2]! | (pairs[i + 3]! << twice);
    view.setInt32(at, squeeze(low, width) | (squeeze(high, width) << (twice * 2)), true);
  }
}

function packWide(pairs: Int32Array, from: number, to: number, width: number, view: DataView, at: number) {
  const twice = width * 2;
  let word = 0;
  let bitCount = 0;
  for (let i = from; i < to; i++) {
    const pair = squeeze(pairs[i]!, width);
    word |= pair << bitCount;
    bitCount += twice;
    if (bitCount >= 32) {
      view.setInt32(at, word, true);
      at += 4;
      bitCount -= 32;
      // Two shifts, since one of 32 would shift by nothing.
      word = (pair >>> 1) >> (twice - bitCount - 1);
    }
  }
  view.setInt32(at, word, true);
}

/** Moves a word's upper half down to bit `width`. */
function squeeze(pair: number, width: number): number {
  return (pair & 0xffff) | ((pair >>> 16) << width);
}
