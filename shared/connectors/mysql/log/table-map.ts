import { corruptError } from '../../../net/errors.js';
import { PacketReader } from '../packets.js';
import { decimalBytes } from './decimals.js';
import { TYPE } from './types.js';

export const damaged = (): Error => corruptError('an event of the binary log is malformed');

/** How the log stores one column's cells. */
export interface Form {
  readonly type: number;
  /** A cell's bytes. If it is negative, the cell starts with its length, which takes that many. */
  readonly size: number;
  /** A decimal's precision and scale, a time's decimals, or a BIT's bits. */
  readonly details: readonly number[];
}

/** Where the cells of one row lie, without their lengths. A NULL starts at -1. */
export class Image {
  readonly starts: Int32Array;
  readonly ends: Int32Array;

  constructor(private readonly sizes: Int32Array) {
    this.starts = new Int32Array(sizes.length);
    this.ends = new Int32Array(sizes.length);
  }

  /** Takes the row that starts at `start`, and returns where it ends. */
  find(bytes: Buffer, start: number, end: number): number {
    const { sizes, starts, ends } = this;
    let at = start + ((sizes.length + 7) >> 3);
    for (let column = 0; column < sizes.length; column++) {
      if ((bytes[start + (column >> 3)]! >> (column & 7)) & 1) {
        starts[column] = ends[column] = -1;
        continue;
      }
      let size = sizes[column]!;
      if (size < 0) {
        if (at - size > end) throw damaged();
        const length =
          size === -1
            ? bytes[at]!
            : size === -2
              ? bytes[at]! | (bytes[at + 1]! << 8)
              : bytes.readUIntLE(at, -size);
        at -= size;
        if (length > end - at) throw damaged();
        size = length;
      }
      starts[column] = at;
      ends[column] = at += size;
    }
    if (at > end) throw damaged();
    return at;
  }

  /** Compares stored bytes, as the lake does, and not by collation. */
  differs(other: Image, bytes: Buffer, columns: readonly number[]): boolean {
    for (const column of columns) {
      const start = this.starts[column]!;
      const otherStart = other.starts[column]!;
      const length = this.ends[column]! - start;
      if (start < 0 !== otherStart < 0 || length !== other.ends[column]! - otherStart) return true;
      for (let at = 0; at < length; at++) if (bytes[start + at] !== bytes[otherStart + at]) return true;
    }
    return false;
  }
}

/** Reads the body of a table map from its count of columns on. Undefined if a type is unknown. */
export function readForms(reader: PacketReader): Form[] | undefined {
  const types = reader.counted();
  if (types.length === 0) throw damaged();
  const metadata = new PacketReader(reader.counted());
  const forms: Form[] = [];
  for (const type of types) {
    const form = formOf(type, metadata);
    if (!form) return undefined;
    forms.push(form);
  }
  return forms;
}

const FIXED_SIZES: Record<number, number> = {
  ...{ [TYPE.tinyint]: 1, [TYPE.smallint]: 2, [TYPE.mediumint]: 3, [TYPE.int]: 4, [TYPE.bigint]: 8 },
  ...{ [TYPE.year]: 1, [TYPE.date]: 3 },
};
const WHOLE_SECOND_SIZES: Record<number, number> = {
  [TYPE.timestamp]: 4,
  [TYPE.datetime]: 5,
  [TYPE.time]: 3,
};

function formOf(type: number, metadata: PacketReader): Form | undefined {
  const next = () => metadata.take(1)[0]!;
  const form = (size: number, ...details: number[]) => ({ type, size, details });
  if (type in FIXED_SIZES) return form(FIXED_SIZES[type]!);
  if (type in WHOLE_SECOND_SIZES) {
    const decimals = next();
    return form(WHOLE_SECOND_SIZES[type]! + ((decimals + 1) >> 1), decimals);
  }
  switch (type) {
    case TYPE.float:
    case TYPE.double:
      next();
      return form(type === TYPE.float ? 4 : 8);
    case TYPE.decimal: {
      const [precision, scale] = [next(), next()];
      return form(decimalBytes(precision, scale), precision, scale);
    }
    case TYPE.bit: {
      const bits = next() + 8 * next();
      return form((bits + 7) >> 3, bits);
    }
    case TYPE.varchar:
    case TYPE.compressedVarchar:
      return form(metadata.take(2)[1] ? -2 : -1);
    case TYPE.blob:
    case TYPE.compressedBlob:
    case TYPE.json:
    case TYPE.geometry:
    case TYPE.vector: {
      const lengthBytes = next();
      if (lengthBytes < 1 || lengthBytes > 4) throw damaged();
      return form(-lengthBytes);
    }
    case TYPE.char: {
      // The first byte is the real type, with the two high bits of a CHAR's length folded into it.
      const [real, size] = [next(), next()];
      if (real !== TYPE.enum && real !== TYPE.set) return form((real & 0x30) === 0x30 ? -1 : -2);
      if (size < 1 || size > (real === TYPE.enum ? 2 : 8)) throw damaged();
      return { type: real, size, details: [] };
    }
    default:
      return undefined;
  }
}
