import { sumOf } from '../../../base/collections.js';
import type { Batch } from '../../../columns/batch.js';
import { takeRows } from '../../../columns/take.js';
import { Vector } from '../../../columns/vector.js';
import { holdsBytes } from '../schema.js';

const MAX_BATCH_BYTES = 4 * 1024 * 1024;

/** Cuts up a batch whose values would be too much to copy at once: a dictionary holds a long value only once. */
export function* lightBatches(batch: Batch): Iterable<Batch> {
  const heavy = batch.columns.filter(({ type }) => holdsBytes(type));
  if (bytesOf(heavy, 0, batch.rowCount) <= MAX_BATCH_BYTES) return void (yield batch);

  const columns = batch.columns.map(({ type }) => new Vector(type));
  for (let from = 0, to = 0; from < batch.rowCount; from = to) {
    for (let sizeBytes = 0; to < batch.rowCount && sizeBytes < MAX_BATCH_BYTES; to++) {
      sizeBytes += bytesOf(heavy, to, to + 1);
    }
    const rows = Int32Array.from({ length: to - from }, (_, index) => from + index);
    columns.forEach((column, index) => takeRows(batch.columns[index]!, rows, rows.length, column));
    const dirty = batch.dirty.flatMap((cell) =>
      cell.row >= from && cell.row < to ? { ...cell, row: cell.row - from } : [],
    );
    yield { rowCount: rows.length, columns, dirty };
  }
}

/** The reader gives a NULL an empty range, or a short one. */
function bytesOf(vectors: readonly Vector[], from: number, to: number): number {
  let sizeBytes = 0;
  for (const { words } of vectors) {
    for (let word = 2 * from; word < 2 * to; word += 2) sizeBytes += words[word + 1]! - words[word]!;
  }
  return sizeBytes;
}

/** The bytes of its values, leaving out those in arrays. */
export function sizeOfBatch({ columns, rowCount }: Batch): number {
  const wordCount = sumOf(columns, ({ type, width }) => (holdsBytes(type) ? 0 : width));
  return (
    wordCount * 4 * rowCount +
    bytesOf(
      columns.filter(({ type }) => holdsBytes(type)),
      0,
      rowCount,
    )
  );
}
