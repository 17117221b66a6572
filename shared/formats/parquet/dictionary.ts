import { copyBytes, GrowingBuffer, viewOf } from '../../columns/bytes.js';
import type { Values } from './levels.js';
import {
  firstSlot,
  KEY_BYTES,
  KEY_PLACE,
  KEY_WORDS,
  lookUpBytes,
  lookUpPairs,
  lookUpQuads,
  lookUpSingles,
  miss,
  MISS_HASH,
  mix,
  TILE,
  TILE_VALUES,
  type LookUp,
  type Table,
} from './lookup.js';
import type { Leaf } from './schema.js';
import { ValueList } from './value-list.js';

/** Ids take 16 bits, and a slot holds its id plus one. */
const MAX_ENTRIES = 0xffff;
const MAX_BYTES = 1024 * 1024;
const FULL = -1;
const FIRST_CAPACITY = 64;
/** A sparse table keeps second probes, and so mispredicted branches, rare. */
const SLOTS_PER_ENTRY = 4;
const MIN_SLOTS = 4096;
/** Odd, so that a search reaches every slot, and longer than a cache line's run of neighbours. */
const PROBE_STRIDE = 33;

const TAIL = new DataView(new ArrayBuffer(2 * KEY_BYTES));
const NUMBER_LOOK_UPS = { 1: lookUpSingles, 2: lookUpPairs, 4: lookUpQuads };

/** Numbers the distinct values of a column chunk, by their bits. */
export class Dictionary {
  readonly entries: ValueList;
  private capacity = FIRST_CAPACITY;
  private table: Table;
  private readonly hashes = new GrowingBuffer();
  private readonly byteKeys = new GrowingBuffer();
  private readonly flagSlots = new Uint16Array(256);
  private readonly lookUp: LookUp;
  private readonly maxEntries: number;

  constructor(
    private readonly leaf: Leaf,
    maxEntries = MAX_ENTRIES,
  ) {
    this.maxEntries = Math.min(maxEntries, MAX_ENTRIES);
    this.lookUp = leaf.isBytes ? lookUpBytes : NUMBER_LOOK_UPS[leaf.width];
    this.entries = new ValueList(leaf);
    this.table = this.buildTable();
  }

  get heldBytes(): number {
    const { entries, table, hashes, byteKeys } = this;
    return entries.buffer.bytes.length + table.slots.byteLength + hashes.bytes.length + byteKeys.bytes.length;
  }

  clear(): void {
    this.entries.clear();
    this.table.slots.fill(0);
    this.flagSlots.fill(0);
  }

  /** Writes each value's id, from `ids[at]` on. False if the dictionary cannot hold them all. */
  encode({ words, from, count, bytes }: Values, ids: Uint16Array, at: number): boolean {
    const { width } = this.leaf;
    const source = viewOf(bytes);
    for (let done = 0; done < count; done += TILE_VALUES) {
      const tileCount = Math.min(TILE_VALUES, count - done);
      TILE.words.set(words.subarray((from + done) * width, (from + done + tileCount) * width));
      if (!this.encodeTile(0, tileCount, source)) return false;
      ids.set(TILE.ids.subarray(0, tileCount), at + done);
    }
    return true;
  }

  /** The values that `ids` stand for. */
  decode(ids: Int32Array): Values {
    const { isBytes, width } = this.leaf;
    const { keys } = this.table;
    const words = new Int32Array(ids.length * width);
    for (let i = 0; i < ids.length; i++) {
      const id = ids[i]!;
      if (isBytes)
        words[i * 2 + 1] = (words[i * 2] = keys[id * KEY_WORDS + KEY_PLACE]!) + keys[id * KEY_WORDS]!;
      else for (let word = 0; word < width; word++) words[i * width + word] = keys[id * width + word]!;
    }
    return { words, from: 0, count: ids.length, bytes: this.entries.buffer.bytes };
  }

  private encodeTile(from: number, to: number, source: DataView): boolean {
    const { words, ids } = TILE;
    const { isBytes } = this.leaf;
    const lastStart = source.byteLength - KEY_BYTES;
    for (let i = from; (i = this.lookUp(this.table, i, to, source)) < to;) {
      if (isBytes && words[i * 2]! > lastStart) {
        // Strings at the very end of their bytes are looked up in a copy that has room after it.
        const tailStart = Math.max(0, lastStart);
        const first = i;
        for (; i < to && words[i * 2]! > lastStart; i++) {
          words[i * 2]! -= tailStart;
          words[i * 2 + 1]! -= tailStart;
        }
        copyBytes(source, tailStart, source.byteLength - tailStart, TAIL, 0);
        if (!this.encodeTile(first, i, TAIL)) return false;
      } else {
        const id = isBytes ? this.placeBytes(source, words[i * 2]!) : this.placeNumber();
        if (id === FULL) return false;
        ids[i++] = id;
      }
    }
    return true;
  }

  /** Finds or adds the number in `miss`. */
  private placeNumber(): number {
    const { entries } = this;
    const { width } = this.leaf;
    const { slots, shift, keys } = this.table;
    const hash = miss[MISS_HASH]!;
    let slot = firstSlot(hash, shift);
    for (; slots[slot] !== 0; slot = nextSlot(slot, slots)) {
      if (isMissed(keys, (slots[slot]! - 1) * width, width)) return slots[slot]! - 1;
    }
    if (entries.count === this.maxEntries || entries.sizeBytes > MAX_BYTES) return FULL;
    for (let word = 0; word < width; word++) keys[entries.count * width + word] = miss[word]!;
    entries.sizeBytes += width * 4;
    return this.enter(hash, slot);
  }

  /** Finds or adds the byte string in `miss`. */
  private placeBytes(source: DataView, start: number): number {
    const { entries } = this;
    const { slots, shift, keys } = this.table;
    const length = miss[0]!;
    // What the key lacks is read in words from the string's end, of which the last may overlap the key.
    let hash = miss[MISS_HASH]!;
    for (let end = length; end > KEY_BYTES; end -= 4)
      hash = mix(hash, source.getInt32(start + end - 4, true));
    let slot = firstSlot(hash, shift);
    for (; slots[slot] !== 0; slot = nextSlot(slot, slots)) {
      const key = (slots[slot]! - 1) * KEY_WORDS;
      if (!isMissed(keys, key, KEY_PLACE)) continue;
      const stored = entries.buffer.view;
      const place = keys[key + KEY_PLACE]!;
      let at = length - 4;
      while (at > KEY_BYTES - 4 && stored.getInt32(place + at, true) === source.getInt32(start + at, true))
        at -= 4;
      if (at <= KEY_BYTES - 4) return slots[slot]! - 1;
    }
    if (entries.count === this.maxEntries || entries.sizeBytes + length > MAX_BYTES) return FULL;
    const { view } = entries.reserve(length + 4);
    const place = entries.sizeBytes + 4;
    view.setInt32(place - 4, length, true);
    copyBytes(source, start, length, view, place);
    entries.sizeBytes = place + length;
    for (let word = 0; word < KEY_PLACE; word++) keys[entries.count * KEY_WORDS + word] = miss[word]!;
    keys[entries.count * KEY_WORDS + KEY_PLACE] = place;
    if (length === 1) this.flagSlots[source.getUint8(start)] = entries.count + 1;
    return this.enter(hash, slot);
  }

  /** Gives the next id to the entry that was just stored, and leaves room for another. */
  private enter(hash: number, slot: number): number {
    const id = this.entries.count++;
    this.hashes.words[id] = hash;
    this.table.slots[slot] = id + 1;
    if (id + 1 === this.capacity && this.capacity < this.maxEntries) {
      this.capacity = Math.min(this.capacity * 4, this.maxEntries);
      this.table = this.buildTable();
    }
    return id;
  }

  /** Makes room for `capacity` entries. Numbers are their own keys. */
  private buildTable(): Table {
    const { capacity, entries, leaf } = this;
    const shift = Math.clz32(Math.max(MIN_SLOTS, capacity * SLOTS_PER_ENTRY) - 1);
    const slots = new Uint16Array(1 << (32 - shift));
    const hashes = this.hashes.reserve(capacity * 4).words;
    for (let id = 0; id < entries.count; id++) {
      let slot = firstSlot(hashes[id]!, shift);
      while (slots[slot] !== 0) slot = nextSlot(slot, slots);
      slots[slot] = id + 1;
    }
    const keys = leaf.isBytes
      ? this.byteKeys.reserve(capacity * KEY_WORDS * 4)
      : entries.reserve((capacity - entries.count) * leaf.width * 4);
    return { slots, shift, keys: keys.words, flagSlots: this.flagSlots };
  }
}

function nextSlot(slot: number, slots: Uint16Array): number {
  return (slot + PROBE_STRIDE) & (slots.length - 1);
}

function isMissed(keys: Int32Array, at: number, wordCount: number): boolean {
  for (let word = 0; word < wordCount; word++) if (keys[at + word] !== miss[word]) return false;
  return true;
}
