import type { Batch } from '../../columns/batch.js';
import type { GrowingBuffer } from '../../columns/bytes.js';
import type { Field } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import { hasContent, TILE_ROWS, type RecordLayout } from './record-layout.js';

const MAX_BATCH_ROWS = 4096;
/** By row in hand. They are constant, and named before each loop, so that V8 compiles them into it. */
const BY_ROW = {
  /** The word at which its record starts. */
  starts: new Int32Array(MAX_BATCH_ROWS),
  /** The byte at which its next content lies. */
  cursors: new Int32Array(MAX_BATCH_ROWS),
};

/** Turns records back into batches. */
export class RecordDecoder {
  private readonly vectors: Vector[];
  /** A bit for each column that has a NULL in the rows in hand. */
  private readonly anyNulls: Int32Array;
  /** How many rows each vector of elements has been given. */
  private readonly elementCounts = new Map<Vector, number>();

  constructor(
    fields: readonly Field[],
    private readonly layout: RecordLayout,
  ) {
    this.vectors = fields.map(({ type }) => new Vector(type));
    this.anyNulls = new Int32Array(layout.nullWords);
  }

  /** Reads a batch of the whole records from word `at` up to word `limit`. Its bytes are those of `source`. */
  decode(source: GrowingBuffer, at: number, limit: number): { batch: Batch; end: number } {
    const { vectors } = this;
    const { words: records } = source;
    const count = this.findRecords(records, at, limit);
    this.elementCounts.clear();
    vectors.forEach((vector, column) => {
      vector.reserve(count);
      for (let part: Vector | undefined = vector; part; part = part.elements) {
        part.bytes = source.bytes;
        part.nullCount = 0;
      }
      if ((this.anyNulls[column >> 5]! >> column) & 1) decodeNulls(vector, count, records, column);
      else vector.present.fill(1, 0, count);
    });
    for (let from = 0; from < count; from += TILE_ROWS) {
      const to = Math.min(count, from + TILE_ROWS);
      for (let column = 0; column < vectors.length; column++) {
        const vector = vectors[column]!;
        const place = this.layout.places[column]!;
        if (vector.elements) this.decodeArrays(vector, from, to, source, place);
        else if (hasContent(vector.type)) decodeRanges(vector, from, to, records, place);
        else decodeWords(vector, from, to, records, place);
      }
    }
    const last = BY_ROW.starts[count - 1]!;
    return { batch: { rowCount: count, columns: vectors, dirty: [] }, end: last + records[last]! };
  }

  private findRecords(records: Int32Array, at: number, limit: number): number {
    const { starts, cursors } = BY_ROW;
    const { anyNulls } = this;
    const { fixedWords } = this.layout;
    anyNulls.fill(0);
    let count = 0;
    for (; count < MAX_BATCH_ROWS && at < limit && at + records[at]! <= limit; at += records[at]!) {
      starts[count] = at;
      cursors[count++] = (at + fixedWords) << 2;
      for (let word = 0; word < anyNulls.length; word++) anyNulls[word]! |= records[at + 1 + word]!;
    }
    return count;
  }

  private decodeArrays(
    vector: Vector,
    from: number,
    to: number,
    { words, view }: GrowingBuffer,
    place: number,
  ) {
    const { starts, cursors } = BY_ROW;
    for (let row = from; row < to; row++) {
      cursors[row] = this.decodeContent(vector, row, words[starts[row]! + place]!, view, cursors[row]!);
    }
  }

  /** Points a row at its `length` bytes or elements, and returns where they end in `source`. */
  private decodeContent(vector: Vector, row: number, length: number, source: DataView, at: number): number {
    const { words, elements } = vector;
    const first = elements ? (this.elementCounts.get(elements) ?? 0) : at;
    words[row << 1] = first;
    words[(row << 1) + 1] = first + length;
    return elements ? this.decodeElements(elements, first, first + length, source, at) : at + length;
  }

  private decodeElements(vector: Vector, from: number, to: number, source: DataView, at: number): number {
    vector.reserve(to);
    this.elementCounts.set(vector, to);
    const { present, words, width } = vector;
    for (let row = from; row < to; row++) {
      present[row] = source.getInt32(at, true);
      at += 4;
      for (let word = row * width; word < (row + 1) * width; word++, at += 4) {
        words[word] = source.getInt32(at, true);
      }
      if (!present[row]) vector.nullCount++;
      else if (hasContent(vector.type)) {
        at = this.decodeContent(vector, row, words[row * 2 + 1]! - words[row * 2]!, source, at);
      }
    }
    return at;
  }
}

function decodeNulls(vector: Vector, count: number, records: Int32Array, column: number) {
  const { starts } = BY_ROW;
  const { present } = vector;
  const place = 1 + (column >> 5);
  let valueCount = 0;
  for (let row = 0; row < count; row++)
    valueCount += present[row] = (~records[starts[row]! + place]! >> column) & 1;
  vector.nullCount = count - valueCount;
}

function decodeWords({ words, width }: Vector, from: number, to: number, records: Int32Array, place: number) {
  const { starts } = BY_ROW;
  if (width === 1) {
    for (let row = from; row < to; row++) words[row] = records[(starts[row]! + place) | 0]!;
    return;
  }
  for (let pair = 0; pair < width; pair += 2, place += 2) {
    for (let row = from, word = from * width + pair; row < to; row++, word = (word + width) | 0) {
      const at = (starts[row]! + place) | 0;
      words[word] = records[at]!;
      words[word | 1] = records[(at + 1) | 0]!;
    }
  }
}

function decodeRanges({ words }: Vector, from: number, to: number, records: Int32Array, place: number) {
  const { starts, cursors } = BY_ROW;
  for (let row = from; row < to; row++) {
    const start = (words[row << 1] = cursors[row]!);
    cursors[row] = words[(row << 1) | 1] = (start + records[(starts[row]! + place) | 0]!) | 0;
  }
}
