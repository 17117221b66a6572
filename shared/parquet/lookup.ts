/**
 * The loops that find values in a dictionary's hash table, where the writer spends most of its time. Each
 * writes value `i`'s id to `ids[i + idShift]`. It tries one slot only, and returns at the first value that is
 * not there, leaving it in `miss`: V8 lifts its checks of typed arrays only out of a loop with no loop inside.
 */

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
  const lastWord = (source.byteLength - 4) | 0;
  // Once a column has shown a long string, taking every string for one is a branch that can be predicted.
  let seenLong = 0;
  for (let i = from | 0; i < to; i++) {
    const start = ranges[i << 1]!;
    const length = (ranges[(i << 1) | 1]! - start) | 0;
    const isShort = (length - 4) >> 31;
    const isLong = (8 - length) >> 31;
    const last = (length - 4) & ~isShort;
    const first = start < lastWord ? start : lastWord;
    const head = (source.getInt32(first, true) >> ((start - first) << 3)) & ~(isShort << (length << 3));
    const tail = source.getInt32((first + last) | 0, true) & ~isShort;
    let hash = mix(head ^ length, tail);
    let a = 0;
    let b = 0;
    let c = 0;
    seenLong |= isLong;
    if (seenLong !== 0) {
      // A string that is not long reads the first word of `source`, and drops it.
      a = source.getInt32((start + 4) & isLong, true) & isLong;
      b = source.getInt32((start + (last >> 1)) & isLong, true) & isLong;
      c = source.getInt32((start + last - 4) & isLong, true) & isLong;
      hash ^= mix(mix(mix(0, a), b), c);
    }
    hash = mix(hash, 0);
    const id = slots[firstSlot(hash, shift)]! - 1;
    const key = Math.imul(id, KEY_WORDS);
    if (
      id < 0 ||
      (keys[key]! ^ length) | (keys[(key + 1) | 0]! ^ head) | (keys[(key + 2) | 0]! ^ tail) ||
      (seenLong !== 0 &&
        (length > KEY_BYTES ||
          (keys[(key + 3) | 0]! ^ a) | (keys[(key + 4) | 0]! ^ b) | (keys[(key + 5) | 0]! ^ c)))
    ) {
      miss[4] = b;
      miss[5] = c;
      return missAt(i, hash, length, head, tail, a);
    }
    ids[(i + idShift) | 0] = id;
  }
  return to;
};

function missAt(index: number, hash: number, a: number, b: number, c: number, d: number): number {
  miss[0] = a;
  miss[1] = b;
  miss[2] = c;
  miss[3] = d;
  miss[MISS_HASH] = hash;
  return index;
}
