import type { DirtyCell } from '../../columns/batch.js';
import type { Vector } from '../../columns/vector.js';
import { BATCH_ROWS } from '../sql/result-buffer.js';

/**
 * A batch is decoded in one go, so all can share these. V8 compiles a constant array's address and length into
 * a loop, if it is named before the loop, where it would load and check those of any other at every turn.
 */
export const SCRATCH = {
  /** By row, where its next cell starts. */
  positions: new Int32Array(BATCH_ROWS),
  /** The rows that have a value in the column that is being decoded. */
  rows: new Int32Array(BATCH_ROWS),
  /** That column's words, until `keepWords`. */
  words: new Int32Array(BATCH_ROWS * 4),
};

/**
 * A batch's rows while they are decoded, one column after another. A decoder reads a cell for each of `rows`
 * and moves its position past it. A position that runs over its row is caught after the last column.
 */
export interface Cells {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly rowCount: number;
  readonly ends: Int32Array;
  readonly dirty: DirtyCell[];
  /** The batch's column that is being decoded. */
  column: number;
  /** How many `rows` there are. */
  valueCount: number;
  zeroDates: number;
}

/** What decoding a batch finds besides its values. */
export type Findings = Pick<Cells, 'rowCount' | 'dirty' | 'column' | 'zeroDates'>;

/** The vector comes with `present` filled in. */
export type CellDecoder = (cells: Cells, vector: Vector) => void;

export function keepWords({ rowCount }: Cells, vector: Vector): void {
  vector.words.set(SCRATCH.words.subarray(0, rowCount * vector.width));
}

export function setNull(vector: Vector, row: number): void {
  vector.present[row] = 0;
  vector.nullCount++;
}

export function setDirty(
  cells: Findings,
  vector: Vector,
  row: number,
  reason: string,
  value: string,
  text?: string,
): void {
  setNull(vector, row);
  cells.dirty.push({ row, column: cells.column, reason, value, ...(text && { text }) });
}
