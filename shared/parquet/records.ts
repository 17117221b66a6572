import type { Batch } from '../columns/batch.js';
import type { Field } from '../columns/types.js';
import { Vector } from '../columns/vector.js';
import { copyBytes, GrowingBuffer, viewOf } from './bytes.js';
import { holdsBytes } from './schema.js';
import { variableBytesOf } from './slices.js';

const MAX_BATCH_ROWS = 2048;

/**
 * Turns rows into records and back. A record holds a whole row in one place, so that sorting by partition
 * moves it in one copy, and a partition's records join up however few of them each spill has.
 *
 * A record is: its size in words; a presence byte for each column; each column's words, with only a length
 * for bytes and arrays; then the content of those. Each part is padded to whole words.
 */
export class RecordFormat {
  private readonly vectors: Vector[];
  /** For each column, its first word in a record. */
  private readonly places: number[];
  private readonly fixedWords: number;
  /** For each row in hand, the word at which its record starts. */
  private readonly starts = new GrowingBuffer();
  /** For each row in hand, the byte at which its next content lies. */
  private readonly cursors = new GrowingBuffer();
  /** How many rows each vector of elements has been given. */
  private readonly elementCounts = new Map<Vector, number>();

  constructor(fields: readonly Field[]) {
    this.vectors = fields.map(({ type }) => new Vector(type));
    let place = 1 + Math.ceil(fields.length / 4);
    this.places = this.vectors.map((vector) => {
      const own = place;
      place += isVariable(vector) ? 1 : vector.width;
      return own;
    });
    this.fixedWords = place;
  }

  /** Writes rows from word `at` of `target` on. Returns the word at which each starts, and then the end. */
  encode(
    columns: readonly Vector[],
    from: number,
    to: number,
    target: GrowingBuffer,
    at: number,
  ): Int32Array {
    const count = to - from;
    const starts = this.starts.reserve((count + 1) * 4).words.subarray(0, count + 1);
    const cursors = this.cursors.reserve(count * 4).words.fill(0, 0, count);
    for (const vector of columns) if (isVariable(vector)) addSizes(vector, from, count, cursors);
    for (let i = 0; i < count; i++) {
      starts[i] = at;
      at += this.fixedWords + ((cursors[i]! + 3) >>> 2);
      cursors[i] = (starts[i]! + this.fixedWords) * 4;
    }
    starts[count] = at;
    const { words } = target.reserve(at * 4);
    for (let i = 0; i < count; i++) words[starts[i]!] = starts[i + 1]! - starts[i]!;
    columns.forEach((vector, column) => {
      const encode = isVariable(vector) ? this.encodeVariable : this.encodeFixed;
      encode.call(this, vector, column, from, count, target);
    });
    return starts;
  }

  /** Reads a batch of the whole records between two words. Its bytes are those of `source`. */
  decode(source: GrowingBuffer, at: number, end: number): { batch: Batch; end: number } {
    const { words } = source;
    const starts = this.starts.reserve(MAX_BATCH_ROWS * 4).words;
    const cursors = this.cursors.reserve(MAX_BATCH_ROWS * 4).words;
    let count = 0;
    for (; count < MAX_BATCH_ROWS && at < end && at + words[at]! <= end; at += words[at]!) {
      starts[count] = at;
      cursors[count++] = (at + this.fixedWords) * 4;
    }
    this.elementCounts.clear();
    this.vectors.forEach((vector, column) => {
      vector.reserve(count);
      for (let part: Vector | undefined = vector; part; part = part.elements) {
        part.bytes = source.bytes;
        part.nullCount = 0;
      }
      const decode = isVariable(vector) ? this.decodeVariable : this.decodeFixed;
      vector.nullCount = count - decode.call(this, vector, column, count, source);
    });
    return { batch: { rowCount: count, columns: this.vectors, dirty: [] }, end: at };
  }

  private encodeFixed(vector: Vector, column: number, from: number, count: number, target: GrowingBuffer) {
    const { present, words, width } = vector;
    const { bytes: flags, words: records } = target;
    const starts = this.starts.words;
    const place = this.places[column]!;
    for (let i = 0, word = from * width; i < count; i++, word += width) {
      const start = starts[i]!;
      flags[(start << 2) + column + 4] = present[from + i]!;
      copyWords(words, word, width, records, start + place);
    }
  }

  private encodeVariable(vector: Vector, column: number, from: number, count: number, target: GrowingBuffer) {
    const { present, words, elements } = vector;
    const { bytes: flags, words: records, view } = target;
    const starts = this.starts.words;
    const cursors = this.cursors.words;
    const place = this.places[column]!;
    let leaf = vector;
    while (leaf.elements) leaf = leaf.elements;
    const source = viewOf(leaf.bytes);
    for (let i = 0, row = from; i < count; i++, row++) {
      const start = starts[i]!;
      if ((flags[(start << 2) + column + 4] = present[row]!) === 0) continue;
      const first = words[row << 1]!;
      const length = (records[start + place] = words[(row << 1) + 1]! - first);
      const at = cursors[i]!;
      if (!elements) copyBytes(source, first, length, view, at);
      cursors[i] = elements ? encodeElements(elements, first, length, source, view, at) : at + length;
    }
  }

  /** Returns how many rows have a value, as `decodeVariable` does. */
  private decodeFixed(vector: Vector, column: number, count: number, source: GrowingBuffer): number {
    const { present, words, width } = vector;
    const { bytes: flags, words: records } = source;
    const starts = this.starts.words;
    const place = this.places[column]!;
    let valueCount = 0;
    for (let i = 0, word = 0; i < count; i++, word += width) {
      const start = starts[i]!;
      valueCount += present[i] = flags[(start << 2) + column + 4]!;
      copyWords(records, start + place, width, words, word);
    }
    return valueCount;
  }

  private decodeVariable(vector: Vector, column: number, count: number, source: GrowingBuffer): number {
    const { present } = vector;
    const { bytes: flags, words: records, view } = source;
    const starts = this.starts.words;
    const cursors = this.cursors.words;
    const place = this.places[column]!;
    let valueCount = 0;
    for (let i = 0; i < count; i++) {
      const start = starts[i]!;
      if ((present[i] = flags[(start << 2) + column + 4]!) === 0) continue;
      valueCount++;
      cursors[i] = this.decodeContent(vector, i, records[start + place]!, view, cursors[i]!);
    }
    return valueCount;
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
      else if (isVariable(vector)) {
        at = this.decodeContent(vector, row, words[row * 2 + 1]! - words[row * 2]!, source, at);
      }
    }
    return at;
  }
}

function isVariable({ type }: Vector): boolean {
  return type.kind === 'array' || holdsBytes(type);
}

function addSizes(vector: Vector, from: number, count: number, sizes: Int32Array): void {
  const { present, words, elements } = vector;
  for (let i = 0, row = from; i < count; i++, row++) {
    if (elements) sizes[i]! += variableBytesOf(vector, row, row + 1);
    else if (present[row]) sizes[i]! += words[(row << 1) + 1]! - words[row << 1]!;
  }
}

function copyWords(source: Int32Array, from: number, width: number, target: Int32Array, at: number): void {
  target[at] = source[from]!;
  if (width === 1) return;
  target[at + 1] = source[from + 1]!;
  if (width === 2) return;
  target[at + 2] = source[from + 2]!;
  target[at + 3] = source[from + 3]!;
}

/** Each element is a word for its presence, its own words, and then its content. */
function encodeElements(
  vector: Vector,
  from: number,
  count: number,
  source: DataView,
  target: DataView,
  at: number,
): number {
  const { present, words, width, elements } = vector;
  for (let row = from; row < from + count; row++) {
    target.setInt32(at, present[row]!, true);
    at += 4;
    for (let word = row * width; word < (row + 1) * width; word++, at += 4) {
      target.setInt32(at, words[word]!, true);
    }
    if (!present[row] || !isVariable(vector)) continue;
    const first = words[row * 2]!;
    const length = words[row * 2 + 1]! - first;
    if (!elements) copyBytes(source, first, length, target, at);
    at = elements ? encodeElements(elements, first, length, source, target, at) : at + length;
  }
  return at;
}
