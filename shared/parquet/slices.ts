import type { Batch } from '../columns/batch.js';
import type { Vector } from '../columns/vector.js';
import { holdsBytes } from './schema.js';

const MAX_SLICE_ROWS = 4096;
const MAX_VARIABLE_BYTES = 1024 * 1024;

/**
 * Cuts a batch into runs of rows of bounded size, of which only a single row may be larger. Pages, row
 * groups and spills close between slices, and so follow the bytes, however uneven the rows are.
 */
export function* cutSlices({ columns, rowCount }: Batch, memoryBytes: number): Generator<[number, number]> {
  const sliceBytes = memoryBytes / 32;
  const maxVariableBytes = Math.min(sliceBytes, MAX_VARIABLE_BYTES);
  const maxRows = Math.min(MAX_SLICE_ROWS, Math.ceil(sliceBytes / (columns.length * 8)));
  let rows = maxRows;
  for (let from = 0; from < rowCount;) {
    const to = Math.min(rowCount, from + rows);
    let sizeBytes = 1;
    for (const vector of columns) sizeBytes += variableBytesOf(vector, from, to);
    // Aims below the limit, so that the next try is likely to fit.
    rows = Math.min(maxRows, Math.max(1, Math.floor((0.8 * (to - from) * maxVariableBytes) / sizeBytes)));
    if (sizeBytes > maxVariableBytes && to - from > 1) continue;
    yield [from, to];
    from = to;
  }
}

/** What rows hold outside their own words: their bytes, or their elements with a word more for each. */
export function variableBytesOf(vector: Vector, from: number, to: number): number {
  const { words, present, elements } = vector;
  let sizeBytes = 0;
  if (elements) {
    for (let row = from; row < to; row++) {
      if (!present[row]) continue;
      const first = words[row * 2]!;
      const end = words[row * 2 + 1]!;
      sizeBytes += (end - first) * (elements.width + 1) * 4 + variableBytesOf(elements, first, end);
    }
  } else if (holdsBytes(vector.type)) {
    for (let row = from; row < to; row++) {
      sizeBytes += (words[(row << 1) + 1]! - words[row << 1]!) & (-present[row]! | 0);
    }
  }
  return sizeBytes;
}
