import { writeVarint, type GrowingBuffer } from './bytes.js';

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
  const values = source.reserve((count + 8) * 2).halves.fill(0, count, count + 8);
  const { bytes } = target.reserve(at + count * 3 + 64);
  let packedFrom = 0;
  let i = 0;
  while (i + 8 <= count) {
    const value = values[i]!;
    const difference =
      (value ^ values[i + 1]!) |
      (value ^ values[i + 2]!) |
      (value ^ values[i + 3]!) |
      (value ^ values[i + 4]!) |
      (value ^ values[i + 5]!) |
      (value ^ values[i + 6]!) |
      (value ^ values[i + 7]!);
    let end = i + 8;
    if (difference !== 0 || value > MAX_RUN_VALUE) {
      i = end;
      continue;
    }
    while (end < count && values[end] === value) end++;
    if ((end - i) * bitWidth < MIN_RUN_BITS) {
      i += (end - i) & ~7;
      continue;
    }
    at = writeRun(value, end - i, bitWidth, bytes, writePacked(values, packedFrom, i, bitWidth, target, at));
    packedFrom = i = end;
  }
  return writePacked(values, packedFrom, count, bitWidth, target, at);
}

export function writeRun(value: number, count: number, bitWidth: number, target: Buffer, at: number): number {
  at = writeVarint(target, at, count * 2);
  target[at++] = value;
  if (bitWidth > 8) target[at++] = value >>> 8;
  return at;
}

function writePacked(
  values: Uint16Array,
  from: number,
  to: number,
  bitWidth: number,
  target: GrowingBuffer,
  at: number,
): number {
  if (from === to) return at;
  const groupCount = (to - from + 7) >>> 3;
  at = writeVarint(target.bytes, at, groupCount * 2 + 1);
  (bitWidth <= 4 ? packNarrow : packWide)(values, from, from + groupCount * 8, bitWidth, target.view, at);
  return at + groupCount * bitWidth;
}

/** Eight values fit one word. Each store reaches past its group, and the next one writes over that. */
function packNarrow(
  values: Uint16Array,
  from: number,
  to: number,
  width: number,
  view: DataView,
  at: number,
) {
  const twice = width * 2;
  for (let i = from; i < to; i += 8, at += width) {
    const low =
      values[i]! | (values[i + 1]! << width) | ((values[i + 2]! | (values[i + 3]! << width)) << twice);
    const high =
      values[i + 4]! | (values[i + 5]! << width) | ((values[i + 6]! | (values[i + 7]! << width)) << twice);
    view.setInt32(at, low | (high << (twice * 2)), true);
  }
}

function packWide(values: Uint16Array, from: number, to: number, width: number, view: DataView, at: number) {
  const twice = width * 2;
  let word = 0;
  let bitCount = 0;
  for (let i = from; i < to; i += 2) {
    const pair = values[i]! | (values[i + 1]! << width);
    word |= pair << bitCount;
    bitCount += twice;
    if (bitCount >= 32) {
      view.setInt32(at, word, true);
      at += 4;
      bitCount -= 32;
      word = bitCount === 0 ? 0 : (pair >>> (twice - bitCount)) | 0;
    }
  }
  view.setInt32(at, word, true);
}
