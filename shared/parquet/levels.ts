import type { Vector } from '../columns/vector.js';
import { GrowingBuffer } from './bytes.js';
import { bitWidthOf, writeHybrid, writeRun } from './hybrid.js';
import { maxDefinitionOf } from './schema.js';

/** Values side by side, with no NULL among them: `count` of them, from value `from` of `words`. */
export interface Values {
  readonly words: Int32Array;
  readonly from: number;
  readonly count: number;
  readonly bytes: Buffer;
}

/** Shared by all columns, since each is done with its values before the next one starts. */
const gathered = new GrowingBuffer();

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
    this.stagedCount = to - from;
    const definitions = this.definitions.reserve((count + to - from + 8) * 2).halves;
    if (vector.nullCount === 0) {
      definitions.fill(1, count, count + to - from);
      this.stagedValueCount = to - from;
      return { words, from, count: to - from, bytes };
    }
    const dense = gathered.reserve((to - from) * width * 4).words;
    const gather = width === 1 ? gatherSingles : width === 2 ? gatherPairs : gatherQuads;
    this.stagedValueCount = gather(words, present, from, to, dense, definitions, count - from);
    return { words: dense, from: 0, count: this.stagedValueCount, bytes };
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
      end = writeRun(this.definitions.halves[0]!, count, 1, target.reserve(16).bytes, 4);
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
    this.stagedCount = this.stagedValueCount = 0;
    for (let row = from; row < to; row++) this.stageCell(vector, row, 0, 0);
    while (vector.elements) vector = vector.elements;
    return { words: gathered.words, from: 0, count: this.stagedValueCount, bytes: vector.bytes };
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
 * Copies the values of the present rows to `dense`, and each row's flag to `levels[row + shift]`. A NULL's
 * words are copied too and then written over, which costs less than a branch that cannot be predicted.
 */
type Gather = (
  words: Int32Array,
  present: Uint8Array,
  from: number,
  to: number,
  dense: Int32Array,
  levels: Uint16Array,
  shift: number,
) => number;

const gatherSingles: Gather = (words, present, from, to, dense, levels, shift) => {
  let count = 0;
  for (let row = from; row < to; row++) {
    dense[count] = words[row]!;
    count += levels[row + shift] = present[row]!;
  }
  return count;
};

const gatherPairs: Gather = (words, present, from, to, dense, levels, shift) => {
  let at = 0;
  for (let row = from; row < to; row++) {
    dense[at] = words[row << 1]!;
    dense[at + 1] = words[(row << 1) + 1]!;
    at += (levels[row + shift] = present[row]!) << 1;
  }
  return at >> 1;
};

const gatherQuads: Gather = (words, present, from, to, dense, levels, shift) => {
  let at = 0;
  for (let row = from; row < to; row++) {
    if ((levels[row + shift] = present[row]!) === 0) continue;
    for (let word = row << 2; word < (row + 1) << 2; word++) dense[at++] = words[word]!;
  }
  return at >> 2;
};
