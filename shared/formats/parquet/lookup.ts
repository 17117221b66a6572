/**
 * The loops that find values in a dictionary's hash table, where the writer spends most of its time. Each
 * gives the values of `TILE` their ids. It tries one slot only, and returns at the first value that is not
 * there, leaving it in `miss`.
 */

export const TILE_VALUES = 2048;
/** Loops over constant arrays are fast enough to repay copying values in and ids out. */
export const TILE = { words: new Int32Array(TILE_VALUES * 4), ids: new Uint16Array(TILE_VALUES) };

/** An open-addressed table. A slot holds an id plus one. */
export interface Table {
  readonly slots: Uint16Array;
  readonly shift: number;
  /** By id: a number's words, or `KEY_WORDS` for a byte string. */
  readonly keys: Int32Array;
  /** For the strings of one byte, by that byte: the id plus one. */
  readonly flagSlots: Uint16Array;
}

/** A byte string's key is its length, its first `KEY_BYTES` padded with zeros, and where the whole of it is stored. */
export const KEY_WORDS = 7;
export const KEY_PLACE = 6;
export const KEY_BYTES = 20;
/** Up to this length, the last three words of those bytes are 0. */
const SHORT_BYTES = 8;
/** At `KEY_BYTES` plus the count of a string's bytes that are left, the bits of a word that they fill. */
const MASKS = Int32Array.from({ length: 2 * KEY_BYTES + 1 }, (_, index) =>
  index >= KEY_BYTES + 4 ? -1 : ~(-1 << (8 * Math.max(0, index - KEY_BYTES))),
);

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

/** Only byte strings have a `source`, in which their ranges lie. */
export type LookUp = (table: Table, from: number, to: number, source: DataView) => number;

export const lookUpSingles: LookUp = ({ slots, shift, keys }, from, to) => {
  const { words, ids } = TILE;
  for (let i = from | 0; i < to; i++) {
    const value = words[i]!;
    const hash = hashNumber(0, value);
    const id = slots[firstSlot(hash, shift)]! - 1;
    if (id < 0 || keys[id] !== value) return missAt(i, hash, value, 0, 0, 0);
    ids[i] = id;
  }
  return to;
};

export const lookUpPairs: LookUp = ({ slots, shift, keys }, from, to) => {
  const { words, ids } = TILE;
  for (let i = from | 0; i < to; i++) {
    const low = words[i << 1]!;
    const high = words[(i << 1) | 1]!;
    const hash = hashNumber(mix(0, high), low);
    const id = slots[firstSlot(hash, shift)]! - 1;
    if (id < 0 || ((keys[id << 1]! ^ low) | (keys[(id << 1) | 1]! ^ high)) !== 0) {
      return missAt(i, hash, low, high, 0, 0);
    }
    ids[i] = id;
  }
  return to;
};

export const lookUpQuads: LookUp = ({ slots, shift, keys }, from, to) => {
  const { words, ids } = TILE;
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
    ids[i] = id;
  }
  return to;
};

/** Flags of one letter need no hash. From the first other value on, the general loop takes over. */
export const lookUpBytes: LookUp = (table, from, to, source) => {
  const { words, ids } = TILE;
  const { flagSlots } = table;
  let i = from | 0;
  for (; i < to; i++) {
    const start = words[i << 1]!;
    if (words[(i << 1) | 1] !== ((start + 1) | 0)) break;
    const slot = flagSlots[source.getUint8(start)]!;
    if (slot === 0) break;
    ids[i] = slot - 1;
  }
  return lookUpStrings(table, i, to, source);
};

/**
 * A string that is longer than its key is always left as a miss. It also returns, with nothing in `miss`, at one
 * that starts within `KEY_BYTES` of the end of `source`.
 */
const lookUpStrings: LookUp = ({ slots, shift, keys }, from, to, source) => {
  const { words, ids } = TILE;
  const masks = MASKS;
  const lastStart = (source.byteLength - KEY_BYTES) | 0;
  // Once a column has shown a long string, taking every string for one is a branch that can be predicted.
  let seenLong = 0;
  for (let i = from | 0; i < to; i++) {
    const start = words[i << 1]!;
    if (start > lastStart) return i;
    const length = (words[(i << 1) | 1]! - start) | 0;
    const mask = (Math.min(length, KEY_BYTES) + KEY_BYTES) | 0;
    const a = source.getInt32(start, true) & masks[mask]!;
    const b = source.getInt32((start + 4) | 0, true) & masks[(mask - 4) | 0]!;
    let hash = mix(a ^ length, b);
    seenLong |= (SHORT_BYTES - length) >> 31;
    if (seenLong === 0) {
      const id = slots[firstSlot(hash, shift)]! - 1;
      if (id >= 0 && differences(keys, Math.imul(id, KEY_WORDS), length, a, b) === 0) {
        ids[i] = id;
        continue;
      }
      miss[4] = miss[5] = 0;
      return missAt(i, hash, length, a, b, 0);
    }
    const c = source.getInt32((start + 8) | 0, true) & masks[(mask - 8) | 0]!;
    const d = source.getInt32((start + 12) | 0, true) & masks[(mask - 12) | 0]!;
    const e = source.getInt32((start + 16) | 0, true) & masks[(mask - 16) | 0]!;
    // Zeros mix to zero, so a short string has the same hash on either path.
    hash ^= mix(mix(c, d), e);
    const id = slots[firstSlot(hash, shift)]! - 1;
    const key = Math.imul(id, KEY_WORDS);
    if (
      id < 0 ||
      length > KEY_BYTES ||
      (differences(keys, key, length, a, b) | differences(keys, (key + 3) | 0, c, d, e)) !== 0
    ) {
      miss[4] = d;
      miss[5] = e;
      return missAt(i, hash, length, a, b, c);
    }
    ids[i] = id;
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
