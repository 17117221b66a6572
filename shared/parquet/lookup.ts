/**
 * The loops that find values in a dictionary's hash table, where the writer spends most of its time. Each
 * writes value `i`'s id to `ids[i + idShift]`, and returns at the first value that is missing, leaving it in
 * `miss`. With no call inside them they run three times as fast as loops that also insert.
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
 * overlap in a short string, so that up to 20 bytes are compared with no loop, whose end would be mispredicted.
 */
export const KEY_WORDS = 7;
export const KEY_PLACE = 6;

/** The missing value's hash, the free slot where its search ended, and then its key if it is a byte string. */
export const miss = new Int32Array(2 + KEY_PLACE);

/** Odd, so that a search reaches every slot, and longer than a cache line's run of neighbours. */
export const PROBE_STEP = 33;

export function firstSlot(hash: number, shift: number): number {
  return (hash >>> shift) ^ (hash & 31);
}

/** Numbers that differ only in their last five bits share a cache line, so a range of days or ids needs few. */
function hashNumber(seed: number, word: number): number {
  return (mix(seed, word >> 5) & ~31) | (word & 31);
}

function mix(hash: number, word: number): number {
  return Math.imul(((hash << 13) | (hash >>> 19)) ^ word, 0x9e3779b1 | 0);
}

type LookUp = (
  table: Table,
  words: Int32Array,
  from: number,
  to: number,
  ids: Uint16Array,
  idShift: number,
) => number;

export const lookUpSingles: LookUp = (table, words, from, to, ids, idShift) => {
  const { slots, shift, keys } = table;
  const mask = slots.length - 1;
  for (let i = from; i < to; i++) {
    const value = words[i]!;
    const hash = hashNumber(0, value);
    let slot = firstSlot(hash, shift);
    let id = slots[slot]! - 1;
    while (id >= 0 && keys[id] !== value) id = slots[(slot = (slot + PROBE_STEP) & mask)]! - 1;
    if (id < 0) return missAt(i, hash, slot);
    ids[i + idShift] = id;
  }
  return to;
};

export const lookUpPairs: LookUp = (table, words, from, to, ids, idShift) => {
  const { slots, shift, keys } = table;
  const mask = slots.length - 1;
  for (let i = from; i < to; i++) {
    const low = words[i << 1]!;
    const high = words[(i << 1) | 1]!;
    const hash = hashNumber(mix(0, high), low);
    let slot = firstSlot(hash, shift);
    let id = slots[slot]! - 1;
    while (id >= 0 && ((keys[id << 1]! ^ low) | (keys[(id << 1) | 1]! ^ high)) !== 0) {
      id = slots[(slot = (slot + PROBE_STEP) & mask)]! - 1;
    }
    if (id < 0) return missAt(i, hash, slot);
    ids[i + idShift] = id;
  }
  return to;
};

export const lookUpQuads: LookUp = (table, words, from, to, ids, idShift) => {
  const { slots, shift, keys } = table;
  const mask = slots.length - 1;
  for (let i = from; i < to; i++) {
    const a = words[i << 2]!;
    const b = words[(i << 2) | 1]!;
    const c = words[(i << 2) | 2]!;
    const d = words[(i << 2) | 3]!;
    const hash = mix(mix(mix(mix(0, d), c), b), a);
    let slot = firstSlot(hash, shift);
    let id = slots[slot]! - 1;
    for (; id >= 0; id = slots[(slot = (slot + PROBE_STEP) & mask)]! - 1) {
      const key = id << 2;
      if (((keys[key]! ^ a) | (keys[key | 1]! ^ b) | (keys[key | 2]! ^ c) | (keys[key | 3]! ^ d)) === 0)
        break;
    }
    if (id < 0) return missAt(i, hash, slot);
    ids[i + idShift] = id;
  }
  return to;
};

/** `ranges` lie in `source`, and the dictionary's strings in `stored`. */
export function lookUpBytes(
  table: Table,
  ranges: Int32Array,
  from: number,
  to: number,
  ids: Uint16Array,
  idShift: number,
  source: DataView,
  stored: DataView,
): number {
  const { slots, shift, keys } = table;
  const mask = slots.length - 1;
  const lastWord = source.byteLength - 4;
  // Once a column has shown a long string, taking every string for one is a branch that can be predicted.
  let seenLong = 0;
  for (let i = from; i < to; i++) {
    const start = ranges[i << 1]!;
    const length = (ranges[(i << 1) | 1]! - start) | 0;
    const isShort = (length - 4) >> 31;
    const isLong = (8 - length) >> 31;
    const last = (length - 4) & ~isShort;
    let head = 0;
    let tail = 0;
    if (start <= lastWord) {
      head = source.getInt32(start, true) & ~(isShort << (length << 3));
      tail = source.getInt32((start + last) | 0, true) & ~isShort;
    } else {
      for (let at = 0; at < length; at++) head |= source.getUint8(start + at) << (at << 3);
    }
    let hash = mix(head, tail);
    let a = 0;
    let b = 0;
    let c = 0;
    seenLong |= isLong;
    if (seenLong !== 0) {
      // A string that is not long reads the first word of `source`, and drops it.
      a = source.getInt32((start + 4) & isLong, true) & isLong;
      b = source.getInt32((start + (last >> 1)) & isLong, true) & isLong;
      c = source.getInt32((start + last - 4) & isLong, true) & isLong;
      let middle = mix(mix(mix(0, a), b), c);
      if (length > 20)
        for (let at = 8; at < last - 4; at += 4) middle = mix(middle, source.getInt32(start + at, true));
      hash ^= middle;
    }
    hash = mix(hash, length);
    let slot = firstSlot(hash, shift);
    let id = slots[slot]! - 1;
    for (; id >= 0; id = slots[(slot = (slot + PROBE_STEP) & mask)]! - 1) {
      const key = id * KEY_WORDS;
      if (((keys[key]! ^ length) | (keys[key + 1]! ^ head) | (keys[key + 2]! ^ tail)) !== 0) continue;
      if (seenLong === 0) break;
      if (((keys[key + 3]! ^ a) | (keys[key + 4]! ^ b) | (keys[key + 5]! ^ c)) !== 0) continue;
      if (length <= 20) break;
      const place = keys[key + KEY_PLACE]!;
      let at = 8;
      while (at < last - 4 && stored.getInt32(place + at, true) === source.getInt32(start + at, true))
        at += 4;
      if (at >= last - 4) break;
    }
    if (id < 0) {
      miss[2] = length;
      miss[3] = head;
      miss[4] = tail;
      miss[5] = a;
      miss[6] = b;
      miss[7] = c;
      return missAt(i, hash, slot);
    }
    ids[i + idShift] = id;
  }
  return to;
}

function missAt(index: number, hash: number, slot: number): number {
  miss[0] = hash;
  miss[1] = slot;
  return index;
}
