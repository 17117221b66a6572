import { copyBytes, GrowingBuffer, viewOf } from './bytes.js';
import type { Values } from './levels.js';
import type { Leaf } from './schema.js';
import { ValueList } from './value-list.js';

/** Ids take 16 bits, and a slot holds its id plus one. */
const MAX_ENTRIES = 0xffff;
const MAX_BYTES = 1024 * 1024;
const FIRST_CAPACITY = 64;
/** A sparse table keeps second probes, and so mispredicted branches, rare. */
const SLOTS_PER_ENTRY = 4;
/** A byte string's key: its length, its first word, its last word, and where it is in `entries`. */
const KEY_WORDS = 4;

function mix(hash: number, word: number): number {
  return Math.imul(((hash << 13) | (hash >>> 19)) ^ word, 0x9e3779b1 | 0);
}

/** Numbers the distinct values of a column chunk, by their bits. */
export class Dictionary {
  readonly entries: ValueList;
  private capacity = FIRST_CAPACITY;
  /** The top bits of a hash are its slot. */
  private shift = 0;
  private readonly slots = new GrowingBuffer();
  private readonly hashes = new GrowingBuffer();
  private readonly keys = new GrowingBuffer();

  constructor(private readonly leaf: Leaf) {
    this.entries = new ValueList(leaf);
    this.rebuild();
  }

  get heldBytes(): number {
    const { entries, slots, hashes, keys } = this;
    return entries.buffer.bytes.length + slots.bytes.length + hashes.bytes.length + keys.bytes.length;
  }

  clear(): void {
    this.entries.clear();
    this.rebuild();
  }

  /** Writes each value's id, from `ids[at]` on. False if the dictionary cannot hold them all. */
  encode(values: Values, ids: Uint16Array, at: number): boolean {
    const { words, from } = values;
    const { isBytes, width } = this.leaf;
    const to = from + values.count;
    const shift = at - from;
    for (let i = from; ;) {
      if (isBytes) i = this.encodeBytes(words, viewOf(values.bytes), i, to, ids, shift);
      else if (width === 1) i = this.encodeSingles(words, i, to, ids, shift);
      else if (width === 2) i = this.encodePairs(words, i, to, ids, shift);
      else i = this.encodeQuads(words, i, to, ids, shift);
      if (i === to) return true;
      if (this.entries.count < this.capacity || this.capacity === MAX_ENTRIES) return false;
      this.capacity = Math.min(this.capacity * 4, MAX_ENTRIES);
      this.rebuild();
    }
  }

  /** The values that `ids` stand for. */
  decode(ids: Int32Array): Values {
    const { isBytes, width } = this.leaf;
    const { bytes, words: entries } = this.entries.buffer;
    const keys = this.keys.words;
    const words = new Int32Array(ids.length * width);
    for (let i = 0; i < ids.length; i++) {
      const id = ids[i]!;
      if (isBytes) words[i * 2 + 1] = (words[i * 2] = keys[id * KEY_WORDS + 3]!) + keys[id * KEY_WORDS]!;
      else for (let word = 0; word < width; word++) words[i * width + word] = entries[id * width + word]!;
    }
    return { words, from: 0, count: ids.length, bytes };
  }

  private rebuild(): void {
    const { capacity, entries } = this;
    this.shift = Math.clz32(capacity * SLOTS_PER_ENTRY - 1);
    const mask = -1 >>> this.shift;
    const slots = this.slots.reserve((mask + 1) * 2).halves.fill(0);
    const hashes = this.hashes.reserve(capacity * 4).words;
    if (this.leaf.isBytes) this.keys.reserve(capacity * KEY_WORDS * 4);
    else entries.reserve((capacity - entries.count) * this.leaf.width * 4);
    for (let id = 0; id < entries.count; id++) {
      let slot = hashes[id]! >>> this.shift;
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = id + 1;
    }
  }

  /** Gives a free slot to a new entry and returns its id, or -1 if there is no room. */
  private claim(slot: number, hash: number, sizeBytes: number): number {
    const { entries } = this;
    if (entries.count === this.capacity || entries.sizeBytes + sizeBytes > MAX_BYTES) return -1;
    this.hashes.words[entries.count] = hash;
    this.slots.halves[slot] = entries.count + 1;
    entries.sizeBytes += sizeBytes;
    return entries.count++;
  }

  // One loop for each width, as this is where the writer spends its time. Each returns where it stopped.

  private encodeSingles(words: Int32Array, from: number, to: number, ids: Uint16Array, idShift: number) {
    const slots = this.slots.halves;
    const entries = this.entries.buffer.words;
    const { shift } = this;
    const mask = -1 >>> shift;
    for (let i = from; i < to; i++) {
      const value = words[i]!;
      const hash = mix(0, value);
      let slot = hash >>> shift;
      let id = slots[slot]! - 1;
      while (id >= 0 && entries[id] !== value) id = slots[(slot = (slot + 1) & mask)]! - 1;
      if (id < 0) {
        if ((id = this.claim(slot, hash, 4)) < 0) return i;
        entries[id] = value;
      }
      ids[i + idShift] = id;
    }
    return to;
  }

  private encodePairs(words: Int32Array, from: number, to: number, ids: Uint16Array, idShift: number) {
    const slots = this.slots.halves;
    const entries = this.entries.buffer.words;
    const { shift } = this;
    const mask = -1 >>> shift;
    for (let i = from; i < to; i++) {
      const low = words[i << 1]!;
      const high = words[(i << 1) + 1]!;
      const hash = mix(mix(0, high), low);
      let slot = hash >>> shift;
      let id = slots[slot]! - 1;
      while (id >= 0 && (entries[id << 1] !== low || entries[(id << 1) + 1] !== high)) {
        id = slots[(slot = (slot + 1) & mask)]! - 1;
      }
      if (id < 0) {
        if ((id = this.claim(slot, hash, 8)) < 0) return i;
        entries[id << 1] = low;
        entries[(id << 1) + 1] = high;
      }
      ids[i + idShift] = id;
    }
    return to;
  }

  private encodeQuads(words: Int32Array, from: number, to: number, ids: Uint16Array, idShift: number) {
    const slots = this.slots.halves;
    const entries = this.entries.buffer.words;
    const { shift } = this;
    const mask = -1 >>> shift;
    for (let i = from; i < to; i++) {
      let hash = 0;
      for (let word = 3; word >= 0; word--) hash = mix(hash, words[i * 4 + word]!);
      let slot = hash >>> shift;
      let id = slots[slot]! - 1;
      for (; id >= 0; id = slots[(slot = (slot + 1) & mask)]! - 1) {
        let word = 0;
        while (word < 4 && entries[id * 4 + word] === words[i * 4 + word]) word++;
        if (word === 4) break;
      }
      if (id < 0) {
        if ((id = this.claim(slot, hash, 16)) < 0) return i;
        for (let word = 0; word < 4; word++) entries[id * 4 + word] = words[i * 4 + word]!;
      }
      ids[i + idShift] = id;
    }
    return to;
  }

  private encodeBytes(
    ranges: Int32Array,
    source: DataView,
    from: number,
    to: number,
    ids: Uint16Array,
    idShift: number,
  ) {
    const slots = this.slots.halves;
    const keys = this.keys.words;
    const { shift, entries } = this;
    const mask = -1 >>> shift;
    let stored = entries.buffer.view;
    for (let i = from; i < to; i++) {
      const start = ranges[i << 1]!;
      const length = ranges[(i << 1) + 1]! - start;
      // The first and last words overlap in a short value, so up to 8 bytes need no loop.
      const last = length - 4;
      let head = 0;
      let tail = 0;
      let hash = length;
      if (last >= 0) {
        if (length > MAX_BYTES) return i;
        head = source.getInt32(start, true);
        tail = source.getInt32(start + last, true);
        for (let at = 4; at < last; at += 4) hash = mix(hash, source.getInt32(start + at, true));
      } else if (length > 0) {
        head = source.getUint8(start) | (source.getUint8(start + (length >> 1)) << 8);
        tail = source.getUint8(start + length - 1);
      }
      hash = mix(mix(hash, head), tail);
      let slot = hash >>> shift;
      let id = slots[slot]! - 1;
      for (; id >= 0; id = slots[(slot = (slot + 1) & mask)]! - 1) {
        const key = id * KEY_WORDS;
        if (keys[key] !== length || keys[key + 1] !== head || keys[key + 2] !== tail) continue;
        const entry = keys[key + 3]!;
        let at = 4;
        while (at < last && stored.getInt32(entry + at, true) === source.getInt32(start + at, true)) at += 4;
        if (at >= last) break;
      }
      if (id < 0) {
        const entry = entries.sizeBytes + 4;
        if ((id = this.claim(slot, hash, length + 4)) < 0) return i;
        stored = entries.reserve(0).view;
        stored.setInt32(entry - 4, length, true);
        copyBytes(source, start, length, stored, entry);
        const key = id * KEY_WORDS;
        keys[key] = length;
        keys[key + 1] = head;
        keys[key + 2] = tail;
        keys[key + 3] = entry;
      }
      ids[i + idShift] = id;
    }
    return to;
  }
}
