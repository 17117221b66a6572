/**
 * The loops that find values in a dictionary's hash table, where the writer spends most of its time. Each
 * writes value `i`'s id to `ids[i + idShift]`. It tries one slot only, and returns at the first value that is
 * not there, leaving it in `miss`: V8 lifts its checks of typed arrays only out of a loop with no loop inside.
 */

import { firstWordOf, lastWordOf } from '../columns/words.js';

/** An open-addressed table. A slot holds an id plus one. */
export interface Table {
  readonly slots: Uint16Array;
  readonly shift: number;
  /** By id: a number's words, or `KEY_WORDS` for a byte string. */
  readonly keys: Int32Array;
}

/**
 * A byte string's key is its length, five of its words, and where the whole of it is stored. Those words
 * overlap in a short string, so that up to `KEY_BYTES` are compared with no loop.
 */
export const KEY_WORDS = 7;
export const KEY_PLACE = 6;
export const KEY_BYTES = 20;
/** Up to this length, the last three of those words are 0. */
const SHORT_BYTES = 8;

/** The key of the value that was not found, and then its hash. */
export const miss = new Int32Array(KEY_PLACE + 1);
export const MISS_HASH = KEY_PLACE;

export function firstSlot(hash: number, shift: number): number {
  return (hash >>> shift) ^ (hash & 31);
}

export function mix(hash: number, word: number): number {
  return Math.imul(((hash << 13) | (hash >>> 19)) ^ word, 0x9e3779b1 | 0);
}

/** Numbers that differ only in their last five bits share a cache line, so a range of days or ids needs few. */
function hashNumber(seed: number, word: number): number {
  return (mix(seed, word >> 5) & ~31) | (word & 31);
}

/** Only byte strings have a `source`, in which their ranges lie. It has at least four bytes. */
export type LookUp = (
  table: Table,
  words: Int32Array,
  from: number,
  to: number,
  ids: Uint16Array,
  idShift: number,
  source: DataView,
) => number;

export const lookUpSingles: LookUp = ({ slots, shift, keys }, words, from, to, ids, idShift) => {
  for (let i = from | 0; i < to; i++) {
    const value = words[i]!;
    const hash = hashNumber(0, value);
    const id = slots[firstSlot(hash, shift)]! - 1;
    if (id < 0 || keys[id] !== value) return missAt(i, hash, value, 0, 0, 0);
    ids[(i + idShift) | 0] = id;
  }
  return to;
};

export const lookUpPairs: LookUp = ({ slots, shift, keys }, words, from, to, ids, idShift) => {
  for (let i = from | 0; i < to; i++) {
    const low = words[i << 1]!;
    const high = words[(i << 1) | 1]!;
    const hash = hashNumber(mix(0, high), low);
    const id = slots[firstSlot(hash, shift)]! - 1;
    if (id < 0 || ((keys[id << 1]! ^ low) | (keys[(id << 1) | 1]! ^ high)) !== 0) {
      return missAt(i, hash, low, high, 0, 0);
    }
    ids[(i + idShift) | 0] = id;
  }
  return to;
};

export const lookUpQuads: LookUp = ({ slots, shift, keys }, words, from, to, ids, idShift) => {
  for (let i = from | 0; i < to; i++) {
    const a = words[i << 2]!;
    const b = words[(i << 2) | 1]!;
    const c = words[(i << 2) | 2]!;
    const d = words[(i << 2) | 3]!;
    const hash = mix(mix(mix(mix(0, d), c), b), a);
    const id = slots[firstSlot(hash, shift)]! - 1;
    const key = id << 2;
    if (id < 0 || (keys[key]! ^ a) | (keys[key | 1]! ^ b) | (keys[key | 2]! ^ c) | (keys[key | 3]! ^ d)) {
      return missAt(i, hash, a, b, c, d);
    }
    ids[(i + idShift) | 0] = id;
  }
  return to;
};

/** A string that is longer than its key is always left as a miss. */
export const lookUpBytes: LookUp = ({ slots, shift, keys }, ranges, from, to, ids, idShift, source) => {
  const lastStart = (source.byteLength - 4) | 0;
  // Once a column has shown a long string, taking every string for one is a branch that can be predicted.
  let seenLong = 0;
  for (let i = from | 0; i < to; i++) {
    const start = ranges[i << 1]!;
    const length = (ranges[(i << 1) | 1]! - start) | 0;
    const head = firstWordOf(source, lastStart, start, length);
    const tail = lastWordOf(source, start, length);
    const isLong = (SHORT_BYTES - length) >> 31;
    let a = 0;
    let b = 0;
    let c = 0;
    seenLong |= isLong;
    if (seenLong !== 0) {
      // A short string reads the first word of `source`, and drops it.
      a = source.getInt32((start + 4) & isLong, true) & isLong;
      b = source.getInt32((start + (length >> 1) - 2) & isLong, true) & isLong;
      c = source.getInt32((start + length - 8) & isLong, true) & isLong;
    }
    const hash = mix(mix(head ^ length, tail), mix(mix(a, b), c));
    const id = slots[firstSlot(hash, shift)]! - 1;
    const key = Math.imul(id, KEY_WORDS);
    if (
      id < 0 ||
      differences(keys, key, length, head, tail) !== 0 ||
      (seenLong !== 0 && (length > KEY_BYTES || differences(keys, (key + 3) | 0, a, b, c) !== 0))
    ) {
      miss[4] = b;
      miss[5] = c;
      return missAt(i, hash, length, head, tail, a);
    }
    ids[(i + idShift) | 0] = id;
  }
  return to;
};

/** The bits in which three words of `keys` differ from these. */
function differences(keys: Int32Array, at: number, a: number, b: number, c: number): number {
  return (keys[at]! ^ a) | (keys[(at + 1) | 0]! ^ b) | (keys[(at + 2) | 0]! ^ c);
}

function missAt(index: number, hash: number, a: number, b: number, c: number, d: number): number {
  miss[0] = a;
  miss[1] = b;
  miss[2] = c;
  miss[3] = d;
  miss[MISS_HASH] = hash;
  return index;
}
