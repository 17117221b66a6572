import { unconvertMinMax } from 'hyparquet-writer/src/unconvert.js';
import { compare, readBigInt } from '../../columns/wide.js';
import type { Leaf } from './schema.js';
import type { ValueList } from './value-list.js';

/** With this bit flipped, unsigned words sort as signed ones, which V8 compares faster. */
const SIGN_BIT = 1 << 31;

type Bound = number | bigint | Buffer;

export interface BoundStatistics {
  min_value?: number | bigint | Uint8Array;
  max_value?: number | bigint | Uint8Array;
  is_min_value_exact?: boolean;
  is_max_value_exact?: boolean;
}

/** The least and the greatest value of a column chunk. Readers skip by them, so they may be too wide but never too narrow. */
export class Bounds {
  private min?: Bound;
  private max?: Bound;

  /** One byte more than a bound shows that a value was longer, and whether the cut falls inside a character. */
  private readonly prefixBytes: number;

  constructor(private readonly leaf: Leaf) {
    this.prefixBytes = leaf.maxBoundBytes + 1;
  }

  addList({ buffer, count, sizeBytes }: ValueList): void {
    if (count === 0) return;
    const { type, isBytes, width } = this.leaf;
    const memory = buffer.bytes.buffer;
    if (isBytes) {
      for (const at of findByteBounds(buffer.view, sizeBytes, this.prefixBytes)) {
        this.addBytes(buffer.bytes.subarray(at + 4, at + 4 + buffer.view.getInt32(at, true)));
      }
    } else if (type.kind === 'float') this.addFloats(new Float32Array(memory, 0, count));
    else if (type.kind === 'double') this.addFloats(new Float64Array(memory, 0, count));
    else if (width === 1) this.addSingles(buffer.words, count);
    else if (width === 2) this.addPairs(new BigInt64Array(memory, 0, count));
    else this.addQuads(buffer.words, count);
  }

  addBytes(value: Buffer): void {
    const prefix = value.subarray(0, this.prefixBytes);
    if (!this.min || prefix.compare(this.min as Buffer) < 0) this.min = Buffer.from(prefix);
    if (!this.max || prefix.compare(this.max as Buffer) > 0) this.max = Buffer.from(prefix);
  }

  /** The bounds so far, as the footer takes them. The next chunk starts with none. */
  drain(): BoundStatistics {
    const { min, max } = this;
    const { type } = this.leaf;
    this.min = this.max = undefined;
    // Readers disagree on where NaN sorts, so no bounds are safe beside it.
    if (min === undefined || max === undefined || Number.isNaN(min)) return {};
    if (typeof max === 'object') return this.shorten(min as Buffer, max);
    // hyparquet-writer takes a bigint as the unscaled value, but would multiply a number by the scale.
    if (type.kind === 'decimal') return { min_value: BigInt(min as number), max_value: BigInt(max) };
    if (type.kind !== 'float' && type.kind !== 'double') return { min_value: min, max_value: max };
    return { min_value: min === 0 ? -0 : min, max_value: max === 0 ? 0 : max };
  }

  /** Text is cut between characters, and the greatest value is then rounded up. */
  private shorten(min: Buffer, max: Buffer): BoundStatistics {
    const { element, maxBoundBytes } = this.leaf;
    const rounded = unconvertMinMax(max, element, true, maxBoundBytes)!;
    if (rounded.length > maxBoundBytes) return {};
    return {
      min_value: unconvertMinMax(min, element, false, maxBoundBytes),
      max_value: rounded,
      ...(min.length > maxBoundBytes && { is_min_value_exact: false }),
      ...(max.length > maxBoundBytes && { is_max_value_exact: false }),
    };
  }

  private addNumbers(min: number | bigint, max: number | bigint): void {
    if (this.min === undefined || min < (this.min as number) || Number.isNaN(min)) this.min = min;
    if (this.max === undefined || max > (this.max as number)) this.max = max;
  }

  private addFloats(values: Float32Array | Float64Array): void {
    let min = Infinity;
    let max = -Infinity;
    for (let i = 0; i < values.length; i++) {
      min = Math.min(min, values[i]!);
      max = Math.max(max, values[i]!);
    }
    this.addNumbers(min, max);
  }

  private addSingles(words: Int32Array, count: number): void {
    let min = words[0]!;
    let max = min;
    for (let i = 1; i < count; i++) {
      const value = words[i]!;
      if (value < min) min = value;
      if (value > max) max = value;
    }
    this.addNumbers(min, max);
  }

  /** V8 compares these in registers, as long as no variable keeps one. */
  private addPairs(values: BigInt64Array): void {
    let min = 0;
    let max = 0;
    for (let i = 1; i < values.length; i++) {
      if (values[i]! > values[max]!) max = i;
      else if (values[i]! < values[min]!) min = i;
    }
    this.addNumbers(values[min]!, values[max]!);
  }

  private addQuads(words: Int32Array, count: number): void {
    const [min, max] = findQuadBounds(words, count);
    this.addNumbers(readBigInt(words, min, 4), readBigInt(words, max, 4));
  }
}

/** Where the least and the greatest value start. */
type Places = [min: number, max: number];

function findQuadBounds(words: Int32Array, count: number): Places {
  let min = 0;
  let max = 0;
  for (let at = 4; at < count * 4; at += 4) {
    if (compare(words, at, words, max, 4) > 0) max = at;
    else if (compare(words, at, words, min, 4) < 0) min = at;
  }
  return [min, max];
}

function findByteBounds(list: DataView, sizeBytes: number, prefixBytes: number): Places {
  let min = 0;
  let max = 0;
  let minHead = wordOf(list, 0, 0);
  let minNext = wordOf(list, 0, 4);
  let maxHead = minHead;
  let maxNext = minNext;
  for (let at = 0; at < sizeBytes; at = (at + list.getInt32(at, true) + 4) | 0) {
    const head = wordOf(list, at, 0);
    const next = wordOf(list, at, 4);
    // Many values share a first word. Without `&&` and `||`, that makes no branch to mispredict.
    const mayBeAbove = +(head > maxHead) | (+(head === maxHead) & +(next >= maxNext));
    const mayBeBelow = +(head < minHead) | (+(head === minHead) & +(next <= minNext));
    if (mayBeAbove && isPrefixLess(list, max, at, prefixBytes)) {
      max = at;
      maxHead = head;
      maxNext = next;
    } else if (mayBeBelow && isPrefixLess(list, at, min, prefixBytes)) {
      min = at;
      minHead = head;
      minNext = next;
    }
  }
  return [min, max];
}

/** Four of a value's bytes, padded with zeros, as a number that sorts as they do. */
function wordOf(list: DataView, at: number, offset: number): number {
  const left = (list.getInt32(at, true) - offset) | 0;
  const word = list.getInt32((at + 4 + offset) | 0);
  return (left < 4 ? word & ~(-1 >>> (Math.max(0, left) << 3)) : word) ^ SIGN_BIT;
}

function isPrefixLess(list: DataView, left: number, right: number, prefixBytes: number): boolean {
  const leftLength = list.getInt32(left, true);
  const rightLength = list.getInt32(right, true);
  const end = Math.min(leftLength, rightLength, prefixBytes) + 4;
  for (let at = 4; at < end; at += 4) {
    const excessBits = Math.max(0, at + 4 - end) * 8;
    const leftWord = list.getUint32(left + at) >>> excessBits;
    const rightWord = list.getUint32(right + at) >>> excessBits;
    if (leftWord !== rightWord) return leftWord < rightWord;
  }
  return leftLength < rightLength;
}
