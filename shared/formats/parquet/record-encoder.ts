import { copyBlocks, copyBytes, type GrowingBuffer, viewOf } from '../../columns/bytes.js';
import type { Vector } from '../../columns/vector.js';
import { COPY_WORDS, hasContent, TILE_ROWS, type RecordLayout } from './record-layout.js';
import { lengthOf, MAX_SLICE_ROWS, variableBytesOf } from './slices.js';

/** By row of a slice. They are constant, and named before each loop, so that V8 compiles them into it. */
const BY_ROW = {
  /** The word at which its record starts. */
  starts: new Int32Array(MAX_SLICE_ROWS + 1),
  /** The byte at which its next content goes. */
  cursors: new Int32Array(MAX_SLICE_ROWS),
};

/** Writes rows from word `at` of `target` on. Returns the word at which each starts, and then the end. */
export function encodeRecords(
  { nullWords, places, fixedWords }: RecordLayout,
  columns: readonly Vector[],
  from: number,
  to: number,
  target: GrowingBuffer,
  at: number,
): Int32Array {
  const count = to - from;
  BY_ROW.cursors.fill(0, 0, count);
  for (const vector of columns) if (hasContent(vector.type)) addSizes(vector, from, count);
  const endWord = placeRecords(count, fixedWords, at);
  const { words, view } = target.reserve((endWord + COPY_WORDS) * 4);
  const sources = columns.map(contentOf);
  for (let first = 0; first < count; first += TILE_ROWS) {
    const end = Math.min(count, first + TILE_ROWS);
    // Content comes first, since its copies reach into the start of the next record.
    sources.forEach((source, column) => {
      const vector = columns[column]!;
      if (source) (vector.elements ? encodeArrays : encodeBytes)(vector, from, first, end, source, view);
    });
    startRecords(nullWords, first, end, words);
    columns.forEach((vector, column) => {
      if (vector.nullCount > 0) markNulls(vector.present, from, first, end, words, column);
      (sources[column] ? encodeLengths : encodeWords)(vector, from, first, end, words, places[column]!);
    });
  }
  return BY_ROW.starts;
}

/** The bytes that a column's content lies in, if it has content. */
function contentOf(vector: Vector): DataView | undefined {
  if (!hasContent(vector.type)) return undefined;
  while (vector.elements) vector = vector.elements;
  return viewOf(vector.bytes);
}

function addSizes(vector: Vector, from: number, count: number): void {
  const sizes = BY_ROW.cursors;
  const { present, words, elements } = vector;
  if (elements) {
    for (let i = 0; i < count; i++) sizes[i]! += variableBytesOf(vector, from + i, from + i + 1);
    return;
  }
  for (let i = 0, row = from; i < count; i++, row++) sizes[i]! += lengthOf(words, present, row);
}

/** Turns the size of each row's content, in `cursors`, into its place. Returns where the records end. */
function placeRecords(count: number, fixedWords: number, at: number) {
  const { starts, cursors } = BY_ROW;
  for (let i = 0; i < count; i++) {
    const contentWords = (cursors[i]! + 3) >> 2;
    starts[i] = at;
    cursors[i] = (at + fixedWords) << 2;
    at += fixedWords + contentWords;
  }
  return (starts[count] = at);
}

// These take the records from `first` up to `end`, of which record `i` is for row `from + i`.

function startRecords(nullWords: number, first: number, end: number, records: Int32Array) {
  const { starts } = BY_ROW;
  for (let i = first; i < end; i++) {
    const start = starts[i]!;
    records[start] = starts[i + 1]! - start;
    for (let word = 1; word <= nullWords; word++) records[start + word] = 0;
  }
}

function markNulls(
  present: Uint8Array,
  from: number,
  first: number,
  end: number,
  records: Int32Array,
  column: number,
) {
  const { starts } = BY_ROW;
  const place = 1 + (column >> 5);
  for (let i = first; i < end; i++) records[starts[i]! + place]! |= (present[from + i]! ^ 1) << column;
}

type EncodeFixed = (
  vector: Vector,
  from: number,
  first: number,
  end: number,
  records: Int32Array,
  place: number,
) => void;

const encodeWords: EncodeFixed = ({ words, width }, from, first, end, records, place) => {
  const { starts } = BY_ROW;
  if (width === 1) {
    for (let i = first; i < end; i++) records[(starts[i]! + place) | 0] = words[(from + i) | 0]!;
    return;
  }
  for (let pair = 0; pair < width; pair += 2, place += 2) {
    for (let i = first, word = (from + first) * width + pair; i < end; i++, word = (word + width) | 0) {
      const at = (starts[i]! + place) | 0;
      records[at] = words[word]!;
      records[(at + 1) | 0] = words[word | 1]!;
    }
  }
};

const encodeLengths: EncodeFixed = ({ present, words }, from, first, end, records, place) => {
  const { starts } = BY_ROW;
  for (let i = first, row = from + first; i < end; i++, row = (row + 1) | 0) {
    records[(starts[i]! + place) | 0] = lengthOf(words, present, row);
  }
};

type EncodeContent = (
  vector: Vector,
  from: number,
  first: number,
  end: number,
  source: DataView,
  target: DataView,
) => void;

const encodeBytes: EncodeContent = ({ present, words }, from, first, end, source, target) => {
  const { cursors } = BY_ROW;
  const sourceBytes = source.byteLength;
  for (let i = first, row = from + first; i < end; i++, row = (row + 1) | 0) {
    if (present[row] === 0) continue;
    const start = words[row << 1]!;
    const length = (words[(row << 1) | 1]! - start) | 0;
    const at = cursors[i]!;
    cursors[i] = at + length;
    copyBlocks(source, sourceBytes, start, length, target, at);
  }
};

const encodeArrays: EncodeContent = ({ present, words, elements }, from, first, end, source, target) => {
  const { cursors } = BY_ROW;
  for (let i = first, row = from + first; i < end; i++, row++) {
    const count = lengthOf(words, present, row);
    cursors[i] = encodeElements(elements!, words[row << 1]!, count, source, target, cursors[i]!);
  }
};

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
    if (!present[row] || !hasContent(vector.type)) continue;
    const first = words[row * 2]!;
    const length = words[row * 2 + 1]! - first;
    if (!elements) copyBytes(source, first, length, target, at);
    at = elements ? encodeElements(elements, first, length, source, target, at) : at + length;
  }
  return at;
}
