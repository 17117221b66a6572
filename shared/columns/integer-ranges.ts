import type { Vector } from './vector.js';
import { writeBigInt } from './wide.js';

/** The integers from `from` to `to`, both included. They are text, since plans and receipts are JSON. */
export interface IntegerRange {
  readonly from: string;
  readonly to: string;
}

/** Ranges of 64-bit integers that do not overlap, in rising order. */
export class IntegerRanges {
  /** Four words for each range: its start and its end. */
  private readonly words: Int32Array;
  /** Rows often come in order, so the range of the last one is tried first. */
  private last = 0;

  constructor(private readonly ranges: readonly IntegerRange[]) {
    this.words = new Int32Array(4 * ranges.length);
    ranges.forEach(({ from, to }, place) => {
      writeBigInt(this.words, 4 * place, 2, BigInt(from));
      writeBigInt(this.words, 4 * place + 2, 2, BigInt(to));
    });
  }

  /** Sorts the ranges, and joins those that touch. */
  static joining(ranges: readonly IntegerRange[]): IntegerRanges {
    const joined: IntegerRange[] = [];
    for (const range of ranges.toSorted((a, b) => Number(BigInt(a.from) - BigInt(b.from)))) {
      const last = joined.at(-1);
      if (!last || BigInt(range.from) > BigInt(last.to) + 1n) joined.push(range);
      else if (BigInt(range.to) > BigInt(last.to)) joined[joined.length - 1] = { ...last, to: range.to };
    }
    return new IntegerRanges(joined);
  }

  /** The place of the range that holds a row's value, or -1. */
  placeOf({ words, width, present }: Vector, row: number): number {
    if (this.words.length === 0 || !present[row]) return -1;
    const low = words[row * width]!;
    return this.search(low, width === 1 ? low >> 31 : words[row * width + 1]!);
  }

  /** Whether one range holds all of these integers. */
  covers(from: bigint, to: bigint): boolean {
    if (this.words.length === 0) return false;
    const place = this.search(Number(BigInt.asIntN(32, from)), Number(from >> 32n));
    return place >= 0 && to <= BigInt(this.ranges[place]!.to);
  }

  private search(low: number, high: number): number {
    const { words } = this;
    for (
      let first = 0, end = words.length >> 2, place = this.last;
      first < end;
      place = (first + end) >>> 1
    ) {
      const at = place << 2;
      if (high < words[at + 1]! || (high === words[at + 1] && low >>> 0 < words[at]! >>> 0)) end = place;
      else if (high > words[at + 3]! || (high === words[at + 3] && low >>> 0 > words[at + 2]! >>> 0))
        first = place + 1;
      else return (this.last = place);
    }
    return -1;
  }
}
