import type { DirtyCell } from '../../columns/batch.js';
import type { Vector } from '../../columns/vector.js';

/**
 * A batch's rows while they are decoded, one column after another. A decoder reads each present row's cell
 * at `positions[row]` and moves that past it. A position that runs over its row is caught after the last column.
 */
export interface Cells {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly rowCount: number;
  readonly positions: Int32Array;
  readonly ends: Int32Array;
  readonly dirty: DirtyCell[];
  /** The batch's column that is being decoded. */
  column: number;
  zeroDates: number;
}

/** The vector comes with `present` filled in. */
export type CellDecoder = (cells: Cells, vector: Vector) => void;

export function setNull(vector: Vector, row: number): void {
  vector.present[row] = 0;
  vector.nullCount++;
}

export function setDirty(cells: Cells, vector: Vector, row: number, reason: string, value: string): void {
  setNull(vector, row);
  cells.dirty.push({ row, column: cells.column, reason, value });
}
