import { BSON } from 'mongodb';
import type { TextBuffer } from '../../columns/bytes.js';
import { STRING } from '../../columns/convert.js';
import { readFloat } from '../../columns/floats.js';
import type { ColumnType } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { WORD } from '../../columns/wide.js';
import { type CellPrinter, cellPrinter, jsonPrinter } from '../../formats/text/cell-printers.js';
import { INSTANT } from './column-types.js';
import { scalarAt, textAt } from './scalars.js';
import * as bson from './bson.js';

const printString = jsonPrinter(STRING);
const printInstant = jsonPrinter(INSTANT);
const printers = new Map<ColumnType, CellPrinter>();
const YEAR_10000_MS = 253_402_300_800_000;
const [OID, DATE, DECIMAL] = ['{"$oid":"', '{"$date":', '{"$numberDecimal":"'].map((text) =>
  Buffer.from(text),
);

export function appendByte(out: TextBuffer, character: string): void {
  out.reserve(1)[out.length++] = character.charCodeAt(0);
}

/** Appends the text of what `scalarAt` gave. */
export function printScalar(value: Vector, out: TextBuffer): void {
  if (!printers.has(value.type)) printers.set(value.type, cellPrinter(value.type));
  printers.get(value.type)!(value, 0, out);
}

/** Appends a value as relaxed Extended JSON, in which a 64-bit integer keeps every digit. */
export function printJson(bytes: Buffer, tag: number, at: number, out: TextBuffer): void {
  if (tag === bson.DOCUMENT || tag === bson.ARRAY) return printElements(bytes, tag === bson.ARRAY, at, out);
  if (tag === bson.NULL || tag === bson.UNDEFINED) return out.append('null');
  const value = scalarAt(bytes, tag, at);
  switch (tag) {
    case bson.TEXT:
      return printString(value!, 0, out);
    case bson.INT32:
    case bson.INT64:
    case bson.BOOLEAN:
      return printScalar(value!, out);
    case bson.DOUBLE:
      return Number.isFinite(readFloat(value!, 0))
        ? printDouble(value!, out)
        : printRare(bytes, tag, at, out);
    case bson.OBJECT_ID:
    case bson.DECIMAL: {
      const opening = tag === bson.DECIMAL ? DECIMAL! : OID!;
      out.appendBytes(opening, 0, opening.length);
      printScalar(value!, out);
      appendByte(out, '"');
      return appendByte(out, '}');
    }
    case bson.DATE: {
      const ms = bson.int32At(bytes, at + 4) * WORD + (bson.int32At(bytes, at) >>> 0);
      out.appendBytes(DATE!, 0, DATE!.length);
      if (ms >= 0 && ms < YEAR_10000_MS) printMilliseconds(value!, ms % 1000 !== 0, out);
      else out.append(`{"$numberLong":"${bytes.readBigInt64LE(at)}"}`);
      return appendByte(out, '}');
    }
    default:
      return printRare(bytes, tag, at, out);
  }
}

/** Appends `"name":value`. */
export function printMember(
  bytes: Buffer,
  tag: number,
  nameAt: number,
  valueAt: number,
  out: TextBuffer,
): void {
  printString(textAt(bytes, nameAt, valueAt - 1), 0, out);
  appendByte(out, ':');
  printJson(bytes, tag, valueAt, out);
}

function printElements(bytes: Buffer, isArray: boolean, start: number, out: TextBuffer): void {
  appendByte(out, isArray ? '[' : '{');
  bson.eachElement(bytes, start, (tag, nameAt, valueAt) => {
    if (nameAt > start + 5) appendByte(out, ',');
    if (isArray) printJson(bytes, tag, valueAt, out);
    else printMember(bytes, tag, nameAt, valueAt, out);
  });
  appendByte(out, isArray ? ']' : '}');
}

/** A whole double gets a fraction, which tells it from an integer. */
function printDouble(value: Vector, out: TextBuffer): void {
  const number = readFloat(value, 0);
  printScalar(value, out);
  if (Number.isInteger(number) && Math.abs(number) < 1e21) out.append('.0');
}

/** Extended JSON has three digits of fraction where the printer has six. */
function printMilliseconds(value: Vector, hasFraction: boolean, out: TextBuffer): void {
  printInstant(value, 0, out);
  if (!hasFraction) return;
  out.length -= '000Z"'.length;
  appendByte(out, 'Z');
  appendByte(out, '"');
}

function printRare(bytes: Buffer, tag: number, at: number, out: TextBuffer): void {
  const value = bytes.subarray(at, bson.endOfValue(bytes, tag, at));
  const document = Buffer.concat([Uint8Array.of(0, 0, 0, 0, tag, 0x76, 0), value, Uint8Array.of(0)]);
  document.writeInt32LE(document.length);
  const { v } = BSON.deserialize(document, { promoteValues: false, bsonRegExp: true }) as { v: unknown };
  out.append(BSON.EJSON.stringify(v, { relaxed: false }));
}
