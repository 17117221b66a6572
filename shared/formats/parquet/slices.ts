import { sumOf } from '../../base/collections.js';
import type { Batch } from '../../columns/batch.js';
import type { Vector } from '../../columns/vector.js';
import { holdsBytes } from './schema.js';

export const MAX_SLICE_ROWS = 8192;
const MAX_VARIABLE_BYTES = 1024 * 1024;
/** Each column has a fixed cost for each slice, so a very wide table gets larger slices. */
const MIN_COLUMN_BYTES = 512;
/** Small enough to stay in the processor's cache from encoding to compression. No column of a slice has more. */
export const MAX_PAGE_BYTES = 256 * 1024;

export interface Slice {
  readonly from: number;
  readonly to: number;
  /** By column. */
  readonly variableBytes: readonly number[];
}

/**
 * Cuts a batch into runs of rows of bounded size, of which only a single row may be larger. Pages, row
 * groups and spills close between slices, and so follow the bytes, however uneven the rows are.
 */
export function* cutSlices({ columns, rowCount }: Batch, memoryBytes: number): Generator<Slice> {
  const sliceBytes = memoryBytes / 32;
  const maxVariableBytes = Math.min(
    sliceBytes,
    Math.max(MAX_VARIABLE_BYTES, columns.length * MIN_COLUMN_BYTES),
  );
  const maxRows = Math.min(MAX_SLICE_ROWS, Math.ceil(sliceBytes / (columns.length * 8)));
  let rows = maxRows;
  for (let from = 0; from < rowCount;) {
    const to = Math.min(rowCount, from + rows);
    const variableBytes = columns.map((vector) => variableBytesOf(vector, from, to));
    const sizeBytes = variableBytes.reduce((sum, own) => sum + own, 1);
    const fullness = Math.max(sizeBytes / maxVariableBytes, Math.max(...variableBytes) / MAX_PAGE_BYTES);
    // Aims below the limit, so that the next try is likely to fit.
    rows = Math.min(maxRows, Math.max(1, Math.floor((0.8 * (to - from)) / fullness)));
    if (fullness > 1 && to - from > 1) continue;
    yield { from, to, variableBytes };
    from = to;
  }
}

/** What rows hold outside their own words: their bytes, or their elements with a word more for each. */
export function variableBytesOf(vector: Vector, from: number, to: number): number {
  const { words, present, elements } = vector;
  if (!elements) {
    if (!holdsBytes(vector.type)) return 0;
    return vector.nullCount === 0 ? sumLengths(words, from, to) : sumPresentLengths(words, present, from, to);
  }
  let sizeBytes = 0;
  for (let row = from; row < to; row++) {
    if (!present[row]) continue;
    const first = words[row * 2]!;
    const end = words[row * 2 + 1]!;
    sizeBytes += (end - first) * (elements.width + 1) * 4 + variableBytesOf(elements, first, end);
  }
  return sizeBytes;
}

export function sumLengths(ranges: Int32Array, from: number, to: number): number {
  let sum = 0;
  for (let at = from * 2; at < to * 2; at += 2) sum += (ranges[at | 1]! - ranges[at]!) | 0;
  return sum;
}

function sumPresentLengths(ranges: Int32Array, present: Uint8Array, from: number, to: number): number {
  let sum = 0;
  for (let row = from; row < to; row++) sum += lengthOf(ranges, present, row);
  return sum;
}

/** Of bytes or of an array. A NULL has none. */
export function lengthOf(ranges: Int32Array, present: Uint8Array, row: number): number {
  return Math.imul(ranges[(row << 1) | 1]! - ranges[row << 1]!, present[row]!);
}

/** What rows take in memory, which stands for what they take on the way to a server. */
export function plainBytesOf({ columns, rowCount }: Batch): number {
  return sumOf(columns, (vector) => 4 * vector.width * rowCount + variableBytesOf(vector, 0, rowCount));
}
