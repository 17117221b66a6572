// Turns the log's cells into the values that a copy gives.
import { TextBuffer } from '../../../columns/bytes.js';
import { writeTimestamp } from '../../../columns/calendar.js';
import { Vector } from '../../../columns/vector.js';
import type { Findings } from '../cells.js';
import { type Column, isText } from '../columns.js';
import { dropSrids, rejectInvalidText } from '../decode-bytes.js';
import { daysOf, NO_DAY, rejectDate } from '../decode-times.js';
import { DecimalReader } from './decimals.js';
import { damaged } from './table-map.js';
import { FRACTION_UNITS, textWriterOf } from './texts.js';
import { argumentsOf, dataTypeOf } from './types.js';

/** The cell's size has been checked against the column's type. */
type CellWriter = (bytes: Buffer, view: DataView, start: number, end: number, row: number) => void;

/** Gathers one column of a batch. */
export class ColumnBuilder {
  readonly vector: Vector;
  readonly text = new TextBuffer();
  readonly write: CellWriter;

  constructor(
    private readonly column: Column,
    private readonly place: number,
    private readonly findings: Findings,
  ) {
    this.vector = new Vector(column.type);
    this.write = this.writer();
  }

  /** Call it once `findings` has the count of rows. */
  finish(): Vector {
    const { vector, column, findings, text } = this;
    vector.bytes = text.bytes;
    findings.column = this.place;
    if (isText(column)) rejectInvalidText(findings, vector, false);
    if (column.family === 'geometry') dropSrids(findings, vector);
    return vector;
  }

  private writer(): CellWriter {
    const { column, vector, text } = this;
    const { type } = column;
    if (type.kind === 'string' || type.kind === 'binary') {
      const append = textWriterOf(column, text);
      return (bytes, view, start, end, row) => {
        vector.words[2 * row] = text.length;
        append(bytes, view, start, end);
        vector.words[2 * row + 1] = text.length;
      };
    }
    switch (column.family) {
      case 'decimal': {
        const [precision, scale] = argumentsOf(column);
        const reader = new DecimalReader(precision!, scale!);
        return (_, view, start, __, row) =>
          reader.toWords(view, start, vector.words, row * vector.width, vector.width);
      }
      case 'date':
        return (bytes, view, start, _, row) => {
          const packed = view.getUint16(start, true) | (bytes[start + 2]! << 16);
          const date = (packed >> 9) | (((packed >> 5) & 15) << 16) | ((packed & 31) << 24);
          if ((vector.words[row] = daysOf(date)) === NO_DAY) this.reject(row, date, 0, 0);
        };
      case 'datetime':
        return (bytes, view, start, end, row) => this.writeDatetime(bytes, view, start, end, row);
      case 'timestamp':
        return (bytes, view, start, end, row) => {
          const seconds = view.getUint32(start);
          const microseconds = fractionOf(bytes, start + 4, end);
          if (seconds === 0 && microseconds === 0) return this.reject(row, 0, 0, 0);
          writeTimestamp(vector.words, 2 * row, (seconds / 86_400) | 0, seconds % 86_400, microseconds);
        };
      case 'bit':
        return bitWriter(vector, argumentsOf(column)[0]!);
      default:
        if (dataTypeOf(column) !== 'year')
          return numberWriter(vector, column.family === 'integer' && column.sourceType.includes(' unsigned'));
        return (bytes, _, start, __, row) =>
          void (vector.words[row] = bytes[start] ? bytes[start] + 1900 : 0);
    }
  }

  /** 40 bits: a 1, 17 for year * 13 + month, 5 for the day, 5 for the hour, 6 for the minute and 6 for the second. */
  private writeDatetime(bytes: Buffer, view: DataView, start: number, end: number, row: number): void {
    const high = bytes[start]! - 0x80;
    const low = view.getInt32(start + 1);
    const months = (high << 10) | (low >>> 22);
    const date = (months / 13) | ((months % 13) << 16) | (((low >> 17) & 31) << 24);
    const hour = (low >> 12) & 31;
    const minute = (low >> 6) & 63;
    const second = low & 63;
    if (high < 0 || hour > 23 || minute > 59 || second > 59) throw damaged();
    const days = daysOf(date);
    const microseconds = fractionOf(bytes, start + 5, end);
    if (days === NO_DAY) this.reject(row, date, hour | (minute << 8) | (second << 16), microseconds);
    else writeTimestamp(this.vector.words, 2 * row, days, hour * 3600 + minute * 60 + second, microseconds);
  }

  /** `date` and `time` are as a query's answer has them. */
  private reject(row: number, date: number, time: number, microseconds: number): void {
    const fields = Buffer.alloc(11);
    fields.writeInt32LE(date);
    fields.writeInt32LE(time, 4);
    fields.writeInt32LE(microseconds, 7);
    this.findings.column = this.place;
    rejectDate(this.findings, this.vector, row, fields);
  }
}

function fractionOf(bytes: Buffer, start: number, end: number): number {
  let fraction = 0;
  for (let at = start; at < end; at++) fraction = (fraction << 8) | bytes[at]!;
  const microseconds = fraction * FRACTION_UNITS[end - start]!;
  if (microseconds >= 1e6) throw damaged();
  return microseconds;
}

/** Integers, and the bits of floats. */
function numberWriter(vector: Vector, isUnsigned: boolean): CellWriter {
  const { width } = vector;
  return (bytes, view, start, end, row) => {
    const { words } = vector;
    const size = end - start;
    let low = 0;
    if (size >= 4) low = view.getInt32(start, true);
    else {
      for (let at = start; at < end; at++) low = (low >>> 8) | (bytes[at]! << 24);
      low = isUnsigned ? low >>> (32 - 8 * size) : low >> (32 - 8 * size);
    }
    words[row * width] = low;
    // Of the narrower cells, only an unsigned INT needs a second word.
    if (width > 1) words[row * width + 1] = size === 8 ? view.getInt32(start + 4, true) : 0;
    if (width > 2) words[row * 4 + 2] = words[row * 4 + 3] = 0;
  };
}

function bitWriter(vector: Vector, bitCount: number): CellWriter {
  const { width } = vector;
  return (bytes, _, start, end, row) => {
    if (bytes[start]! >> (bitCount % 8 || 8)) throw damaged();
    const { words } = vector;
    for (let word = 0; word < width; word++) words[row * width + word] = 0;
    for (let byte = 0; byte < end - start; byte++)
      words[row * width + (byte >> 2)]! |= bytes[end - 1 - byte]! << (8 * byte);
  };
}
