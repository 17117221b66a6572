import { SailfanError } from '../../base/errors.js';
import type { Batch, DirtyCell } from '../../columns/batch.js';
import { COPY_BLOCK_BYTES, copyBlocks, viewOf, writeVarint, TextBuffer } from '../../columns/bytes.js';
import type { Reject, ColumnFunction } from '../../columns/column-function.js';
import { takeRows } from '../../columns/take.js';
import { cellText } from '../../columns/text.js';
import { Vector } from '../../columns/vector.js';
import { lastEnumValueOf, type Shape, wireTypeOf } from './types.js';
import { wireFunction, writeShapeOf, type WrittenColumn } from './write-types.js';

const NOT_NULLABLE = 'NULL, and the column is not Nullable';
const MAX_COUNT_BYTES = 5;

/** Turns batches into blocks of the Native format, and finds the values that their columns cannot hold. */
export class BlockWriter {
  private readonly columns: ColumnWriter[];
  private readonly out = new TextBuffer();

  constructor(columns: readonly WrittenColumn[], serverVersion: number) {
    this.columns = columns.map(
      (column) => new ColumnWriter(column.name, writeShapeOf(column)!, wireFunction(column, serverVersion)),
    );
  }

  check({ columns, rowCount }: Batch): DirtyCell[] {
    const dirty: DirtyCell[] = [];
    for (const [column, vector] of columns.entries()) {
      this.columns[column]!.convert(vector, rowCount, (row, reason) =>
        dirty.push({ row, column, reason, value: cellText(vector, row) }),
      );
    }
    return dirty;
  }

  /** The block has memory of its own, since it may wait in a socket. */
  block({ columns, rowCount }: Batch): Buffer {
    const { out } = this;
    out.length = 0;
    appendCount(out, columns.length);
    appendCount(out, rowCount);
    for (const [column, vector] of columns.entries()) this.columns[column]!.write(vector, rowCount, out);
    return Buffer.from(out.bytes.subarray(0, out.length));
  }
}

class ColumnWriter {
  /** For arrays: their elements side by side, and the row of each. */
  private elements: Vector | undefined;
  private owners: number[] = [];

  constructor(
    private readonly name: string,
    private readonly shape: Shape,
    private readonly toWire: ColumnFunction | undefined,
  ) {}

  /** Returns the values to send, or an array's elements, and their count. */
  convert(vector: Vector, rowCount: number, rejectRow: Reject): [Vector, number] {
    let [values, count, reject] = [vector, rowCount, rejectRow];
    if (this.shape.isArray) {
      rejectNulls(vector, rowCount, rejectRow);
      values = this.flatten(vector, rowCount);
      count = this.owners.length;
      reject = (index, reason) => rejectRow(this.owners[index]!, reason);
    }
    if (!this.shape.isNullable) rejectNulls(values, count, reject);
    return [this.toWire?.(values, count, reject) ?? values, count];
  }

  write(vector: Vector, rowCount: number, out: TextBuffer): void {
    const { name, shape } = this;
    const [values, count] = this.convert(vector, rowCount, (_, reason) => {
      throw new SailfanError(`A value for ${name} cannot be written: ${reason}.`);
    });
    for (const text of [name, wireTypeOf(shape)]) {
      appendCount(out, Buffer.byteLength(text));
      out.append(text);
    }
    for (let row = 0, end = 0; shape.isArray && row < rowCount; row++) {
      end += vector.words[2 * row + 1]! - vector.words[2 * row]!;
      out.length = out.reserve(8).writeUInt32LE(end, out.length);
      out.length = out.bytes.writeUInt32LE(0, out.length);
    }
    if (shape.isNullable) {
      const bytes = out.reserve(count);
      for (let index = 0; index < count; index++) bytes[out.length + index] = values.present[index]! ^ 1;
      out.length += count;
    }
    const { sizeBytes, wire } = shape.scalar;
    if (sizeBytes === 0) appendStrings(out, values, count);
    else if (wire.startsWith('FixedString')) appendPadded(out, values, count, sizeBytes);
    // A NULL is sent with a placeholder value, which for an Enum must be one of its members.
    else appendWords(out, values, count, sizeBytes, lastEnumValueOf(wire));
  }

  private flatten({ words, present, elements }: Vector, rowCount: number): Vector {
    const indexes: number[] = [];
    this.owners = [];
    for (let row = 0; row < rowCount; row++) {
      for (let index = words[2 * row]!; present[row] !== 0 && index < words[2 * row + 1]!; index++) {
        indexes.push(index);
        this.owners.push(row);
      }
    }
    takeRows(
      elements!,
      Int32Array.from(indexes),
      indexes.length,
      (this.elements ??= new Vector(elements!.type)),
    );
    return this.elements;
  }
}

function rejectNulls({ present, nullCount }: Vector, count: number, reject: Reject): void {
  for (let row = 0; nullCount > 0 && row < count; row++) if (present[row] === 0) reject(row, NOT_NULLABLE);
}

function appendCount(out: TextBuffer, count: number): void {
  out.length = writeVarint(out.reserve(MAX_COUNT_BYTES), out.length, count);
}

function appendStrings(out: TextBuffer, { bytes: from, words, present }: Vector, count: number): void {
  let sizeBytes = count * MAX_COUNT_BYTES + COPY_BLOCK_BYTES;
  for (let row = 0; row < count; row++)
    if (present[row] !== 0) sizeBytes += words[2 * row + 1]! - words[2 * row]!;
  const bytes = out.reserve(sizeBytes);
  const [source, target] = [viewOf(from), viewOf(bytes)];
  let at = out.length;
  for (let row = 0; row < count; row++) {
    const start = present[row] === 0 ? 0 : words[2 * row]!;
    const end = present[row] === 0 ? 0 : words[2 * row + 1]!;
    at = writeVarint(bytes, at, end - start);
    copyBlocks(source, from.length, start, end - start, target, at);
    at += end - start;
  }
  out.length = at;
}

function appendPadded(
  out: TextBuffer,
  { bytes, words, present }: Vector,
  count: number,
  sizeBytes: number,
): void {
  const start = out.length;
  out.reserve(count * sizeBytes).fill(0, start, start + count * sizeBytes);
  for (let row = 0; row < count; row++) {
    if (present[row] !== 0) out.appendBytes(bytes, words[2 * row]!, words[2 * row + 1]!);
    out.length = start + (row + 1) * sizeBytes;
  }
}

/** Appends the lowest `sizeBytes` of each value, and `blank` for a NULL. */
function appendWords(out: TextBuffer, values: Vector, count: number, sizeBytes: number, blank: number): void {
  const { words, width, present } = values;
  const bytes = out.reserve(count * sizeBytes);
  const view = new DataView(bytes.buffer, bytes.byteOffset + out.length, count * sizeBytes);
  if (sizeBytes === 4 * width && values.nullCount === 0) {
    bytes.set(new Uint8Array(words.buffer, words.byteOffset, count * sizeBytes), out.length);
  } else {
    for (let row = 0; row < count; row++) {
      for (let at = 0; at < sizeBytes; at += 4) {
        const word = present[row] === 0 ? blank : words[row * width + (at >> 2)]!;
        if (sizeBytes === 1) view.setInt8(row, word);
        else if (sizeBytes === 2) view.setInt16(2 * row, word, true);
        else view.setInt32(row * sizeBytes + at, word, true);
      }
    }
  }
  out.length += count * sizeBytes;
}
