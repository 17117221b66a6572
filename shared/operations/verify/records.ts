import { SailfanError } from '../../base/errors.js';
import { formatCount } from '../../base/wording.js';
import { SpillFile } from '../../formats/parquet/spill-file.js';

// Small records about each row of a table. They wait in the temporary folder, so the table's size costs no memory.

const BLOCK_RECORDS = 2048;
const PART_BITS = 6;
const MOST_RECORDS_HELD = 1_000_000;
const ROWS_PER_BITMAP = 2 ** 27;

/** A list of records of `width` words each. */
class RecordList {
  count = 0;
  private readonly block: Int32Array;
  private readonly file = new SpillFile();
  private filled = 0;

  constructor(private readonly width: number) {
    this.block = new Int32Array(width * BLOCK_RECORDS);
  }

  add(words: Int32Array, start: number): void {
    for (let word = 0; word < this.width; word++) this.block[this.filled++] = words[start + word]!;
    this.count++;
    if (this.filled < this.block.length) return;
    this.file.append(new Uint8Array(this.block.buffer));
    this.filled = 0;
  }

  /** Each block is valid until the next. */
  *blocks(): Generator<Int32Array> {
    const bytes = new Uint8Array(this.block.byteLength);
    for (let start = 0; start < this.file.sizeBytes; start += bytes.length) {
      for (let at = 0; at < bytes.length;) at += this.file.read(start + at, bytes.length - at, bytes, at);
      yield new Int32Array(bytes.buffer);
    }
    yield this.block.subarray(0, this.filled);
  }

  close(): void {
    this.file.close();
  }
}

/** Is given the records, and where in them each member of one group starts. */
export type GroupVisitor = (records: Int32Array, starts: number[]) => void;

/** Brings together the records whose first two words, a hash, are equal. */
export class RecordGroups {
  private readonly parts: (RecordList | undefined)[] = [];

  constructor(
    private readonly width: number,
    private readonly mostHeld = MOST_RECORDS_HELD,
    private readonly usedBits = 0,
  ) {}

  add(words: Int32Array, start = 0): void {
    const part = (words[start]! >>> this.usedBits) & (2 ** PART_BITS - 1);
    (this.parts[part] ??= new RecordList(this.width)).add(words, start);
  }

  /** Visits each group of two or more. It can be called once. */
  visit(visitor: GroupVisitor, room = { records: new Int32Array(0) }): void {
    for (const part of this.parts) {
      if (!part) continue;
      if (part.count > this.mostHeld) this.divide(part, visitor, room);
      else this.visitHeld(part, visitor, room);
      part.close();
    }
  }

  close(): void {
    for (const part of this.parts) part?.close();
  }

  private divide(part: RecordList, visitor: GroupVisitor, room: { records: Int32Array<ArrayBuffer> }): void {
    if (this.usedBits + PART_BITS >= 32)
      throw new SailfanError(
        `One row is in the lake more than ${formatCount(this.mostHeld)} times, which is too many to compare.`,
      );
    const smaller = new RecordGroups(this.width, this.mostHeld, this.usedBits + PART_BITS);
    try {
      for (const block of part.blocks())
        for (let at = 0; at < block.length; at += this.width) smaller.add(block, at);
      smaller.visit(visitor, room);
    } finally {
      smaller.close();
    }
  }

  private visitHeld(
    part: RecordList,
    visitor: GroupVisitor,
    room: { records: Int32Array<ArrayBuffer> },
  ): void {
    const { width } = this;
    if (room.records.length < part.count * width)
      room.records = new Int32Array(Math.min(this.mostHeld, 2 * part.count) * width);
    const { records } = room;
    let filled = 0;
    for (const block of part.blocks()) {
      records.set(block, filled);
      filled += block.length;
    }

    // A hash table of each group's last record, from which `earlier` leads through the others.
    const lasts = new Int32Array(2 ** Math.ceil(Math.log2(2 * part.count))).fill(-1);
    const earlier = new Int32Array(part.count);
    const mask = lasts.length - 1;
    for (let record = 0; record < part.count; record++) {
      const [low, high] = [records[record * width]!, records[record * width + 1]!];
      let slot = high & mask;
      for (let last; (last = lasts[slot]!) >= 0; slot = (slot + 1) & mask)
        if (records[last * width] === low && records[last * width + 1] === high) break;
      earlier[record] = lasts[slot]!;
      lasts[slot] = record;
    }
    for (const last of lasts) {
      if (last < 0 || earlier[last]! < 0) continue;
      const starts = [];
      for (let record = last; record >= 0; record = earlier[record]!) starts.push(record * width);
      visitor(records, starts);
    }
  }
}

/** A set of row numbers. All are added first, in any order. Asking is quick when the numbers ascend. */
export class RowSet {
  size = 0;
  private readonly lists: (RecordList | undefined)[] = [];
  private readonly word = new Int32Array(1);
  private bitmap?: Uint8Array;
  private loaded = -1;

  add(row: number): void {
    this.word[0] = row % ROWS_PER_BITMAP;
    (this.lists[Math.floor(row / ROWS_PER_BITMAP)] ??= new RecordList(1)).add(this.word, 0);
    this.size++;
  }

  has(row: number): boolean {
    const list = Math.floor(row / ROWS_PER_BITMAP);
    if (!this.lists[list]) return false;
    if (list !== this.loaded) {
      const bitmap = (this.bitmap = this.bitmap?.fill(0) ?? new Uint8Array(ROWS_PER_BITMAP / 8));
      for (const block of this.lists[list].blocks())
        for (const bit of block) bitmap[bit >> 3]! |= 1 << (bit & 7);
      this.loaded = list;
    }
    const bit = row - list * ROWS_PER_BITMAP;
    return (this.bitmap![bit >> 3]! & (1 << (bit & 7))) !== 0;
  }

  close(): void {
    for (const list of this.lists) list?.close();
  }
}
