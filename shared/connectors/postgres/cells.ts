import type { Vector } from '../../columns/vector.js';
import type { TransientError } from '../../errors.js';
import { corruptError } from '../sql/errors.js';

const LENGTH_BYTES = 4;
const NULL_LENGTH = -1;
export const ANY_SIZE = -1;

export function corruptData(): TransientError {
  return corruptError('a row does not fit the types of its columns');
}

/**
 * A place in each of many rows, moved on one cell at a time. A cell is its length and then its bytes.
 * The elements of arrays have the same form, so they are walked as rows of one cell.
 */
export class Cells {
  count = 0;
  bytes: Buffer = Buffer.alloc(0);
  view: DataView = new DataView(new ArrayBuffer(0));
  /** Where the current cell's value starts and ends. The next cell follows it. */
  starts = new Int32Array(0);
  ends = new Int32Array(0);
  /** Where each row ends. */
  limits = new Int32Array(0);

  /** Starts over with no rows. */
  reset(bytes: Buffer): void {
    this.count = 0;
    if (bytes === this.bytes) return;
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** Adds a row whose first cell is at `start`. */
  add(start: number, limit: number): void {
    if (this.count === this.ends.length) this.grow();
    this.ends[this.count] = start;
    this.limits[this.count++] = limit;
  }

  /** Moves every row to its next cell, which has `sizeBytes` unless it is NULL, and marks the NULLs. */
  advance(vector: Vector, sizeBytes: number): void {
    const { count, view, starts, ends, limits } = this;
    vector.reserve(count);
    const { present } = vector;
    let nullCount = 0;
    for (let row = 0; row < count; row++) {
      const start = (ends[row]! + LENGTH_BYTES) | 0;
      const room = (limits[row]! - start) | 0;
      if (room < 0) throw corruptData();
      const length = view.getInt32(start - LENGTH_BYTES);
      starts[row] = start;
      if (length === NULL_LENGTH) {
        present[row] = 0;
        ends[row] = start;
        nullCount++;
      } else {
        if (length > room || (sizeBytes === ANY_SIZE ? length < 0 : length !== sizeBytes))
          throw corruptData();
        present[row] = 1;
        ends[row] = start + length;
      }
    }
    vector.nullCount = nullCount;
  }

  checkEnded(): void {
    const { count, ends, limits } = this;
    for (let row = 0; row < count; row++) if (ends[row] !== limits[row]) throw corruptData();
  }

  private grow(): void {
    const grown = (old: Int32Array) => {
      const larger = new Int32Array(Math.max(256, 2 * old.length));
      larger.set(old);
      return larger;
    };
    this.starts = grown(this.starts);
    this.ends = grown(this.ends);
    this.limits = grown(this.limits);
  }
}

/** Told of each value that the lake cannot hold. The decoder has already made it NULL. */
export type OnDirty = (row: number, reason: string, value: string) => void;

/** Reads the next cell of every row into a vector. */
export type Decoder = (cells: Cells, vector: Vector, onDirty: OnDirty) => void;

export function markNull(vector: Vector, row: number): void {
  vector.present[row] = 0;
  vector.nullCount++;
}
