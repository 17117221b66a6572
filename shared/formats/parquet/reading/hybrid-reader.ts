import type { DataReader } from 'hyparquet';
import { readVarInt } from 'hyparquet/src/thrift.js';
import { viewOf } from '../../../columns/bytes.js';

/** One 32-bit load holds a number of this width, wherever in a byte it starts. */
const ONE_LOAD_BITS = 25;

/** The `width` bits, 32 at most, from bit `bit` of `bytes`. */
export function readBits(bytes: Uint8Array, bit: number, width: number): number {
  let at = bit >>> 3;
  let value = 0;
  for (let held = -(bit & 7); held < width; held += 8, at++) {
    value |= held < 0 ? bytes[at]! >>> -held : bytes[at]! << held;
  }
  return width === 32 ? value : value & ~(-1 << width);
}

/** Reads Parquet's hybrid of runs and bit packing, a part at a time: a few bytes can hold millions of numbers. */
export class HybridReader {
  private readonly reader: DataReader;
  /** Numbers left in the present run or packed group. */
  private left = 0;
  /** The run's number, or -1 among packed numbers. */
  private repeated = 0;
  private bit = 0;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly width: number,
  ) {
    this.reader = { view: viewOf(bytes), offset: 0 };
  }

  /** Passes over the next `count` numbers if one run of `value` holds them all. */
  skipRun(value: number, count: number): boolean {
    if (this.left === 0) this.readHeader();
    if (this.repeated !== value || this.left < count) return false;
    this.left -= count;
    return true;
  }

  /** Fills the start of `target`. Throws if a number is `limit` or more. */
  read(target: Int32Array, count: number, limit: number): void {
    for (let at = 0; at < count;) {
      if (this.left === 0) this.readHeader();
      const end = Math.min(count, at + this.left);
      if (this.repeated >= 0) target.fill(this.repeated, at, end);
      const greatest = this.repeated >= 0 ? this.repeated : this.unpack(target, at, end);
      if (greatest >= limit) throw new Error('a page is damaged');
      this.left -= end - at;
      at = end;
    }
  }

  private readHeader(): void {
    const { reader, width } = this;
    const header = readVarInt(reader);
    this.bit = reader.offset * 8;
    if (header & 1) {
      this.left = (header >>> 1) * 8;
      this.repeated = -1;
      reader.offset += (header >>> 1) * width;
    } else {
      this.left = header >>> 1;
      this.repeated = readBits(this.bytes, this.bit, width) >>> 0;
      reader.offset += (width + 7) >> 3;
    }
  }

  /** Returns the greatest of the numbers. */
  private unpack(target: Int32Array, at: number, end: number): number {
    const { bytes, width } = this;
    const { view } = this.reader;
    let bit = this.bit | 0;
    if (bit + (end - at) * width > bytes.length * 8) throw new Error('a page is cut short');
    const loadable = width > ONE_LOAD_BITS ? 0 : Math.floor(((bytes.length - 4) * 8 - bit) / (width || 1));
    const mask = ~(-1 << width);
    let greatest = 0;
    for (const loadEnd = Math.min(end, at + loadable) | 0; at < loadEnd; at++, bit = (bit + width) | 0) {
      const value = (view.getInt32(bit >>> 3, true) >> (bit & 7)) & mask;
      target[at] = value;
      if (value > greatest) greatest = value;
    }
    for (; at < end; at++, bit += width) {
      greatest = Math.max(greatest, (target[at] = readBits(bytes, bit, width)) >>> 0);
    }
    this.bit = bit;
    return greatest;
  }
}
