import { copyBytes, GrowingBuffer, viewOf, TextBuffer } from '../../../columns/bytes.js';
import { Vector } from '../../../columns/vector.js';
import { MAX_ROW_BYTES } from '../../../contracts/source.js';
import { holdsBytes } from '../schema.js';
import { definitions, MAX_BATCH_ROWS, repetitions, type LeafReader } from './leaf-reader.js';
import type { Fault } from './leaf-values.js';

const HELD_LEVELS = 4 * MAX_BATCH_ROWS;
const HELD_BYTES = 1024 * 1024;

/** Whole rows of one leaf of a list, map or struct. They are copied, since a row can go on in the next page. */
export class NestedLeaf {
  /** The next level to take, and the end of those that are held. */
  at = 0;
  end = 0;
  /** Whole rows from `at` on. Whoever takes them counts them off. */
  rowsReady = 0;
  readonly repetitions = new GrowingBuffer();
  readonly definitions = new GrowingBuffer();
  /** A row for each level. */
  readonly values: Vector;
  faults = new Map<number, Fault>();
  private readonly text = new TextBuffer();
  private readonly isBytes: boolean;

  constructor(private readonly reader: LeafReader) {
    this.values = new Vector(reader.type);
    this.isBytes = holdsBytes(reader.type);
  }

  /** Leaves `rowsReady` at 0 only at the chunk's end. */
  async load(): Promise<void> {
    const { reader, text } = this;
    this.dropTaken();
    while (this.rowsReady === 0 || (this.end < HELD_LEVELS && text.length < HELD_BYTES)) {
      if (reader.levelsLeft === 0 && !(await reader.nextPage())) {
        if (this.end > 0) this.rowsReady++;
        return;
      }
      if (text.length + this.end * 4 > MAX_ROW_BYTES * 2)
        throw new Error('a row is larger than the limit, 64 MB');
      this.append(
        Math.min(reader.levelsReady, MAX_BATCH_ROWS, Math.ceil(HELD_BYTES / (reader.longestBytes || 1))),
      );
    }
  }

  /** What is left is the start of a row. */
  private dropTaken(): void {
    const { at, end, values, text } = this;
    const { words, width } = values;
    if (this.isBytes) {
      const takenBytes = at < end ? words[2 * at]! : text.length;
      text.bytes.copyWithin(0, takenBytes, text.length);
      text.length -= takenBytes;
      for (let word = 2 * at; word < 2 * end; word++) words[word]! -= takenBytes;
    }
    words.copyWithin(0, at * width, end * width);
    for (const levels of [this.repetitions, this.definitions]) levels.bytes.copyWithin(0, at, end);
    this.faults = new Map(
      [...this.faults].flatMap(([level, fault]) => (level >= at ? [[level - at, fault]] : [])),
    );
    this.end -= at;
    this.at = 0;
  }

  private append(count: number): void {
    const { end, values } = this;
    const piece = this.reader.read(count, (row, fault) => this.faults.set(end + row, fault), true);
    values.reserve(end + count);
    this.repetitions.reserve(end + count).bytes.set(repetitions.subarray(0, count), end);
    this.definitions.reserve(end + count).bytes.set(definitions.subarray(0, count), end);
    // A row is whole once the next one starts.
    for (let level = end === 0 ? 1 : 0; level < count; level++)
      if (repetitions[level] === 0) this.rowsReady++;
    if (this.isBytes) this.appendBytes(piece, count);
    else values.words.set(piece.words.subarray(0, count * piece.width), end * piece.width);
    this.end += count;
  }

  private appendBytes({ words, bytes }: Vector, count: number): void {
    const { text, values } = this;
    let sizeBytes = 0;
    for (let word = 0; word < 2 * count; word += 2) sizeBytes += words[word + 1]! - words[word]!;
    const [source, target] = [viewOf(bytes), viewOf((values.bytes = text.reserve(sizeBytes)))];
    for (let word = 0, to = 2 * this.end; word < 2 * count; word += 2, to += 2) {
      const length = words[word + 1]! - words[word]!;
      copyBytes(source, words[word]!, length, target, text.length);
      values.words[to] = text.length;
      values.words[to + 1] = text.length += length;
    }
  }
}
