import { copyBytes, GrowingBuffer, viewOf } from './bytes.js';
import type { Values } from './levels.js';
import {
  firstSlot,
  KEY_PLACE,
  KEY_WORDS,
  lookUpBytes,
  lookUpPairs,
  lookUpQuads,
  lookUpSingles,
  miss,
  PROBE_STEP,
  type Table,
} from './lookup.js';
import type { Leaf } from './schema.js';
import { ValueList } from './value-list.js';

/** Ids take 16 bits, and a slot holds its id plus one. */
const MAX_ENTRIES = 0xffff;
const MAX_BYTES = 1024 * 1024;
const FIRST_CAPACITY = 64;
/** A sparse table keeps second probes, and so mispredicted branches, rare. */
const SLOTS_PER_ENTRY = 4;
const MIN_SLOTS = 4096;

/** Numbers the distinct values of a column chunk, by their bits. */
export class Dictionary {
  readonly entries: ValueList;
  private capacity = FIRST_CAPACITY;
  private table: Table;
  private readonly hashes = new GrowingBuffer();
  private readonly byteKeys = new GrowingBuffer();

  constructor(private readonly leaf: Leaf) {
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
  }

  /** Writes each value's id, from `ids[at]` on. False if the dictionary cannot hold them all. */
  encode(values: Values, ids: Uint16Array, at: number): boolean {
    const { words, from } = values;
    const { isBytes, width } = this.leaf;
    const to = from + values.count;
    const idShift = at - from;
    const source = isBytes ? viewOf(values.bytes) : undefined;
    const lookUp = isBytes
      ? lookUpBytes
      : width === 1
        ? lookUpSingles
        : width === 2
          ? lookUpPairs
          : lookUpQuads;
    const { entries } = this;
    let i = from;
    while ((i = lookUp(this.table, words, i, to, ids, idShift, source!, entries.buffer.view)) < to) {
      const id = entries.count;
      if (id === MAX_ENTRIES || entries.sizeBytes + (source ? miss[2]! : 0) > MAX_BYTES) return false;
      if (id === this.capacity) {
        this.capacity = Math.min(id * 4, MAX_ENTRIES);
        this.table = this.buildTable();
        continue;
      }
      if (source) this.addBytes(source, words[i * 2]!, id);
      else this.addWords(words, i * width, id);
      this.hashes.words[id] = miss[0]!;
      this.table.slots[miss[1]!] = ++entries.count;
      ids[i++ + idShift] = id;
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

  private addWords(words: Int32Array, at: number, id: number): void {
    const { width } = this.leaf;
    for (let word = 0; word < width; word++) this.table.keys[id * width + word] = words[at + word]!;
    this.entries.sizeBytes += width * 4;
  }

  private addBytes(source: DataView, start: number, id: number): void {
    const { entries } = this;
    const { keys } = this.table;
    const length = miss[2]!;
    const { view } = entries.reserve(length + 4);
    const place = entries.sizeBytes + 4;
    view.setInt32(place - 4, length, true);
    copyBytes(source, start, length, view, place);
    entries.sizeBytes = place + length;
    for (let word = 0; word < KEY_PLACE; word++) keys[id * KEY_WORDS + word] = miss[2 + word]!;
    keys[id * KEY_WORDS + KEY_PLACE] = place;
  }

  /** Makes room for `capacity` entries. Numbers are their own keys. */
  private buildTable(): Table {
    const { capacity, entries, leaf } = this;
    const shift = Math.clz32(Math.max(MIN_SLOTS, capacity * SLOTS_PER_ENTRY) - 1);
    const slots = new Uint16Array(1 << (32 - shift));
    const hashes = this.hashes.reserve(capacity * 4).words;
    for (let id = 0; id < entries.count; id++) {
      let slot = firstSlot(hashes[id]!, shift);
      while (slots[slot] !== 0) slot = (slot + PROBE_STEP) & (slots.length - 1);
      slots[slot] = id + 1;
    }
    const keys = leaf.isBytes
      ? this.byteKeys.reserve(capacity * KEY_WORDS * 4)
      : entries.reserve((capacity - entries.count) * leaf.width * 4);
    return { slots, shift, keys: keys.words };
  }
}
