import { GrowingBuffer } from '../../columns/bytes.js';
import type { Vector } from '../../columns/vector.js';
import { bitWidthOf, writeHybrid, writeRun } from './hybrid.js';
import { maxDefinitionOf } from './schema.js';
import { MAX_SLICE_ROWS } from './slices.js';

/** Values side by side, with no NULL among them: `count` of them, from value `from` of `words`. */
export interface Values {
  readonly words: Int32Array;
  readonly from: number;
  readonly count: number;
  readonly bytes: Buffer;
}

// Shared by all columns, since each is done with its values before the next one starts.
const gathered = new GrowingBuffer();
const SLICE_WORDS = new Int32Array(MAX_SLICE_ROWS * 4);
/** Loops over constant arrays are fast enough to repay copying a slice here. */
const SLICE = {
  present: new Uint8Array(MAX_SLICE_ROWS),
  singles: SLICE_WORDS,
  pairs: new BigInt64Array(SLICE_WORDS.buffer),
};

/** The definition and repetition levels of an open page: where its NULLs are, and where its arrays end. */
export class Levels {
  count = 0;
  valueCount = 0;
  private stagedCount = 0;
  private stagedValueCount = 0;
  private readonly definitions = new GrowingBuffer();
  private readonly repetitions = new GrowingBuffer();

  constructor(private readonly depth: number) {}

  get heldBytes(): number {
    return this.definitions.bytes.length + this.repetitions.bytes.length;
  }

  /** Takes rows apart into levels and values. They are part of the page only after `commit`. */
  stage(vector: Vector, from: number, to: number): Values {
    if (this.depth > 0) return this.stageArrays(vector, from, to);
    const { count } = this;
    const { words, present, width, bytes } = vector;
    const hasNoNull = this.valueCount === count;
    this.stagedCount = this.stagedValueCount = to - from;
    if (vector.nullCount === 0 && hasNoNull) return { words, from, count: to - from, bytes };

    // A page's levels are written out only once it has a NULL.
    const definitions = this.definitions.reserve((count + to - from + 8) * 2).halves;
    if (hasNoNull) definitions.fill(1, 0, count);
    const flags = present.subarray(from, to);
    definitions.set(flags, count);
    if (vector.nullCount === 0) return { words, from, count: to - from, bytes };
    SLICE.present.set(flags);
    SLICE_WORDS.set(words.subarray(from * width, to * width));
    this.stagedValueCount = GATHERS[width](to - from);
    return { words: SLICE_WORDS, from: 0, count: this.stagedValueCount, bytes };
  }

  commit(): void {
    this.count += this.stagedCount;
    this.valueCount += this.stagedValueCount;
  }

  /** Writes the levels as a page starts with them, forgets them, and returns their size. */
  drain(target: GrowingBuffer): number {
    const { count, depth } = this;
    let end = 0;
    if (depth === 0 && (this.valueCount === count || this.valueCount === 0)) {
      end = writeRun(Math.sign(this.valueCount), count, 1, target.reserve(16).bytes, 4);
      target.view.setInt32(0, end - 4, true);
    } else {
      if (depth > 0) end = writeLevels(this.repetitions, count, depth, target, end);
      end = writeLevels(this.definitions, count, maxDefinitionOf(depth), target, end);
    }
    this.count = this.valueCount = 0;
    return end;
  }

  release(): void {
    this.definitions.release();
    this.repetitions.release();
  }

  private stageArrays(vector: Vector, from: number, to: number): Values {
    const [first, end] = [vector.words[from * 2]!, vector.words[from * 2 + 1]!];
    if (to - from === 1 && this.depth === 1 && vector.present[from] && end > first) {
      return this.stageOneArray(vector.elements!, first, end - first);
    }
    this.stagedCount = this.stagedValueCount = 0;
    for (let row = from; row < to; row++) this.stageCell(vector, row, 0, 0);
    while (vector.elements) vector = vector.elements;
    return { words: gathered.words, from: 0, count: this.stagedValueCount, bytes: vector.bytes };
  }

  /** A huge array is a slice of its own. Room is made at once, and with no NULL its elements are not copied. */
  private stageOneArray(elements: Vector, from: number, count: number): Values {
    const { words, bytes, width, nullCount } = elements;
    const [start, end] = [this.count, this.count + count];
    this.definitions.reserve(end * 2).halves.fill(maxDefinitionOf(1), start, end);
    this.repetitions.reserve(end * 2).halves.fill(1, start, end)[start] = 0;
    this.stagedCount = this.stagedValueCount = nullCount === 0 ? count : 0;
    if (nullCount === 0) return { words, from, count, bytes };
    gathered.reserve(count * width * 4);
    for (let index = 0; index < count; index++) this.stageCell(elements, from + index, 1, Math.min(index, 1));
    return { words: gathered.words, from: 0, count: this.stagedValueCount, bytes };
  }

  private stageCell(vector: Vector, row: number, depth: number, repetition: number): void {
    const { words, width, elements } = vector;
    const isPresent = vector.present[row]!;
    if (isPresent && elements) {
      const first = words[row * 2]!;
      const end = words[row * 2 + 1]!;
      for (let i = first; i < end; i++) {
        this.stageCell(elements, i, depth + 1, i === first ? repetition : depth + 1);
      }
      if (end > first) return;
    } else if (isPresent) {
      const at = this.stagedValueCount++ * width;
      const dense = gathered.reserve((at + width) * 4).words;
      for (let word = 0; word < width; word++) dense[at + word] = words[row * width + word]!;
    }
    const at = this.count + this.stagedCount++;
    this.definitions.reserve(at * 2 + 2).halves[at] = depth * 2 + isPresent;
    this.repetitions.reserve(at * 2 + 2).halves[at] = repetition;
  }
}

function writeLevels(levels: GrowingBuffer, count: number, max: number, target: GrowingBuffer, at: number) {
  const end = writeHybrid(levels, count, bitWidthOf(max), target, at + 4);
  target.view.setInt32(at, end - at - 4, true);
  return end;
}

/**
 * By width: closes the gaps that NULLs leave in `SLICE`, and returns how many values there are. A NULL's words
 * are moved too and then written over, which costs less than a branch that cannot be predicted.
 */
const GATHERS = {
  1(rowCount: number): number {
    const { present, singles } = SLICE;
    let count = 0;
    for (let row = 0; row < rowCount; row++) {
      singles[count] = singles[row]!;
      count = (count + present[row]!) | 0;
    }
    return count;
  },
  2(rowCount: number): number {
    const { present, pairs } = SLICE;
    let count = 0;
    for (let row = 0; row < rowCount; row++) {
      pairs[count] = pairs[row]!;
      count = (count + present[row]!) | 0;
    }
    return count;
  },
  4(rowCount: number): number {
    const { present, pairs } = SLICE;
    let count = 0;
    for (let row = 0; row < rowCount; row++) {
      pairs[count << 1] = pairs[row << 1]!;
      pairs[(count << 1) | 1] = pairs[(row << 1) | 1]!;
      count = (count + present[row]!) | 0;
    }
    return count;
  },
};
