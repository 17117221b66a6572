import type { Batch } from './batch.js';
import type { Vector } from './vector.js';

/**
 * Fills `into`, a vector of the same type, with the first `count` of `rows` of `from`. Bytes and array
 * elements are shared, not copied, so the result is valid only as long as `from` is.
 */
export function takeRows(from: Vector, rows: Int32Array, count: number, into: Vector): void {
  into.reserve(count);
  into.bytes = from.bytes;
  into.elements = from.elements;
  into.nullCount = takePresence(from, rows, count, into.present);
  takeWords(from, rows, count, into.words);
}

export function takeWords(from: Vector, rows: Int32Array, count: number, target: Int32Array): void {
  const source = from.words;
  if (from.width === 1) {
    for (let index = 0; index < count; index++) target[index] = source[rows[index]!]!;
  } else if (from.width === 2) {
    for (let index = 0; index < count; index++) {
      const at = 2 * rows[index]!;
      target[2 * index] = source[at]!;
      target[2 * index + 1] = source[at + 1]!;
    }
  } else {
    for (let index = 0; index < count; index++) {
      const at = 4 * rows[index]!;
      for (let word = 0; word < 4; word++) target[4 * index + word] = source[at + word]!;
    }
  }
}

/** Returns how many of the rows are NULL. */
function takePresence(from: Vector, rows: Int32Array, count: number, into: Uint8Array): number {
  if (from.nullCount === 0) {
    into.fill(1, 0, count);
    return 0;
  }
  const { present } = from;
  let presentCount = 0;
  for (let index = 0; index < count; index++) presentCount += into[index] = present[rows[index]!]!;
  return count - presentCount;
}

/** These rows of a batch, with their dirty cells. `into` has a vector for each column. */
export function someRows({ columns, dirty }: Batch, rows: Int32Array, into: readonly Vector[]): Batch {
  columns.forEach((column, place) => takeRows(column, rows, rows.length, into[place]!));
  const places = new Map(dirty.length > 0 ? Array.from(rows, (row, place) => [row, place]) : []);
  return {
    rowCount: rows.length,
    columns: into,
    dirty: dirty.flatMap((cell) => (places.has(cell.row) ? { ...cell, row: places.get(cell.row)! } : [])),
  };
}
