import type { TransientError } from '../../base/errors.js';
import type { Vector } from '../../columns/vector.js';
import { corruptError } from '../../net/errors.js';
import { BATCH_ROWS } from '../sql/result-buffer.js';

const LENGTH_BYTES = 4;
/** The length of a cell that has no value. */
export const NULL = -1;
export const ANY_SIZE = -1;

/**
 * The `places` of the cells that are being decoded, and their words until `keepWords`. V8 compiles these arrays'
 * addresses and lengths into a loop, if they are named before it, for as long as neither is replaced. Only the
 * elements of arrays replace them.
 */
export const SCRATCH = { places: new Int32Array(2 * BATCH_ROWS), words: new Int32Array(4 * BATCH_ROWS) };
/** A batch is decoded in one go, so all can share this. */
export const ROW_PLACES = SCRATCH.places;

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

  /** `places` holds, for each row, where its next cell starts and then where the row ends. */
  constructor(public places = new Int32Array(512)) {}

  /** Starts over with no rows. */
  reset(bytes: Buffer): void {
    this.count = 0;
    if (bytes === this.bytes) return;
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** Adds a row whose first cell is at `start`. */
  add(start: number, end: number): void {
    const at = 2 * this.count++;
    if (at === this.places.length) {
      const larger = new Int32Array(2 * at);
      larger.set(this.places);
      this.places = larger;
    }
    this.places[at] = start;
    this.places[at + 1] = end;
  }

  checkEnded(): void {
    const { count, places } = this;
    for (let row = 0; row < count; row++) if (places[2 * row] !== places[2 * row + 1]) throw corruptData();
  }
}

/**
 * Moves a row past its next cell, and marks in `vector` whether that has a value. Returns where the value
 * starts, or `NULL`. It ends at `places[2 * row]`. Small enough to be inlined in each decoder's loop.
 */
export function takeCell(
  view: DataView,
  places: Int32Array,
  vector: Vector,
  row: number,
  sizeBytes: number,
): number {
  const at = places[row << 1]!;
  const start = (at + LENGTH_BYTES) | 0;
  const room = (places[(row << 1) | 1]! - start) | 0;
  if (room < 0) throw corruptData();
  const length = view.getInt32(at);
  if (length === NULL) {
    places[row << 1] = start;
    markNull(vector, row);
    return NULL;
  }
  if (length > room || (sizeBytes === ANY_SIZE ? length < 0 : length !== sizeBytes)) throw corruptData();
  places[row << 1] = (start + length) | 0;
  return start;
}

/** Readies `SCRATCH`, and a vector in which every row has a value until it is marked NULL. */
export function startColumn({ count, places }: Cells, vector: Vector): void {
  vector.reserve(count);
  vector.present.fill(1, 0, count);
  vector.nullCount = 0;
  if (SCRATCH.places !== places) SCRATCH.places = places;
  if (SCRATCH.words.length < count * vector.width) SCRATCH.words = new Int32Array(vector.words.length);
}

export function keepWords({ count }: Cells, vector: Vector): void {
  vector.words.set(SCRATCH.words.subarray(0, count * vector.width));
}

/** Told of each value that the lake cannot hold. The decoder has already made it NULL. `text` is as in `DirtyCell`. */
export type OnDirty = (row: number, reason: string, value: string, text?: string) => void;

/** Reads the next cell of every row into a vector. */
export type Decoder = (cells: Cells, vector: Vector, onDirty: OnDirty) => void;

/** A decoder from a loop that leaves its words in `SCRATCH`. */
export function scratchDecoder(loop: Decoder): Decoder {
  return (cells, vector, onDirty) => {
    startColumn(cells, vector);
    loop(cells, vector, onDirty);
    keepWords(cells, vector);
  };
}

export function markNull(vector: Vector, row: number): void {
  vector.present[row] = 0;
  vector.nullCount++;
}
