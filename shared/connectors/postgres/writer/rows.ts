// Rows in the binary format of COPY.
import type { Batch } from '../../../columns/batch.js';
import { TextBuffer } from '../../../columns/bytes.js';
import { daysFromDate, MICROSECONDS_PER_DAY } from '../../../columns/calendar.js';
import type { ColumnType } from '../../../columns/types.js';
import type { Vector } from '../../../columns/vector.js';
import {
  divide,
  isNegative,
  isZero,
  multiplyAdd,
  negate,
  resize,
  SMALL_POWERS_OF_TEN,
  WORD,
} from '../../../columns/wide.js';
import { cellPrinter, type CellPrinter } from '../../../formats/text/cell-printers.js';
import { OID } from '../types.js';

const CHUNK_BYTES = 256 * 1024;
/** The signature, no flags, and no extension. */
const HEADER = 'PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0';
const NULL = -1;
const EPOCH_DAYS = daysFromDate(2000, 1, 1);
const EPOCH_MICROSECONDS = EPOCH_DAYS * MICROSECONDS_PER_DAY;
const EPOCH_HIGH = Math.floor(EPOCH_MICROSECONDS / WORD);
const EPOCH_LOW = EPOCH_MICROSECONDS % WORD;

const GROUP = 10_000;
const NEGATIVE = 0x4000;
/** One word more than the widest decimal, which may gain three digits to fill its last group. */
const MAGNITUDE = new Int32Array(5);
const GROUPS = new Int32Array(12);

const BUILT_IN = {
  boolean: 'bool',
  tinyint: 'int2',
  smallint: 'int2',
  int: 'int4',
  bigint: 'int8',
  float: 'float4',
  double: 'float8',
  decimal: 'numeric',
  date: 'date',
  string: 'text',
  binary: 'bytea',
} as const;

/** The built-in type in whose form a value is sent. */
export function wireTypeOf(type: ColumnType): keyof typeof OID {
  if (type.kind === 'array') return wireTypeOf(type.element);
  if (type.kind === 'timestamp') return type.utc ? 'timestamptz' : 'timestamp';
  return BUILT_IN[type.kind];
}

/** Each chunk is valid until the next is asked for. */
export async function* copyChunks(
  types: readonly ColumnType[],
  batches: AsyncIterable<Batch>,
): AsyncIterable<Buffer> {
  const printers = types.map(printerOf);
  const out = new TextBuffer();
  out.length = out.reserve(HEADER.length).write(HEADER, 'latin1');
  for await (const { rowCount, columns } of batches) {
    for (let row = 0; row < rowCount; row++) {
      printRow(printers, columns, row, out);
      if (out.length < CHUNK_BYTES) continue;
      yield out.bytes.subarray(0, out.length);
      out.length = 0;
    }
  }
  putInt16(out, NULL);
  yield out.bytes.subarray(0, out.length);
}

function printRow(
  printers: readonly CellPrinter[],
  columns: readonly Vector[],
  row: number,
  out: TextBuffer,
): void {
  putInt16(out, printers.length);
  for (let column = 0; column < printers.length; column++)
    printCell(printers[column]!, columns[column]!, row, out);
}

/** A cell is its length and then its bytes. */
function printCell(print: CellPrinter, vector: Vector, row: number, out: TextBuffer): void {
  putInt32(out, NULL);
  if (vector.present[row] === 0) return;
  const start = out.length;
  print(vector, row, out);
  out.view.setInt32(start - 4, out.length - start);
}

function printerOf(type: ColumnType): CellPrinter {
  switch (type.kind) {
    case 'boolean':
      return ({ words }, row, out) => void (out.reserve(1)[out.length++] = words[row]!);
    case 'tinyint':
    case 'smallint':
      return ({ words }, row, out) => putInt16(out, words[row]!);
    case 'int':
    case 'float':
      return ({ words }, row, out) => putInt32(out, words[row]!);
    case 'bigint':
    case 'double':
      return ({ words }, row, out) => {
        putInt32(out, words[2 * row + 1]!);
        putInt32(out, words[2 * row]!);
      };
    case 'date':
      return ({ words }, row, out) => putInt32(out, words[row]! - EPOCH_DAYS);
    case 'timestamp':
      return ({ words }, row, out) => {
        const low = (words[2 * row]! >>> 0) - EPOCH_LOW;
        putInt32(out, words[2 * row + 1]! - EPOCH_HIGH - (low < 0 ? 1 : 0));
        putInt32(out, low | 0);
      };
    case 'decimal':
      return numericPrinter(type.scale);
    case 'array':
      return arrayPrinter(type.element);
    default:
      return cellPrinter(type);
  }
}

/** A numeric is its count of groups, the weight of the first, its sign and scale, and groups of four digits. */
function numericPrinter(scale: number): CellPrinter {
  const fractionGroups = Math.ceil(scale / 4);
  const filler = SMALL_POWERS_OF_TEN[4 * fractionGroups - scale]!;
  return ({ words, width }, row, out) => {
    const size = width + 1;
    resize(words, row * width, width, MAGNITUDE, 0, size);
    const hasSign = isNegative(MAGNITUDE, 0, size);
    if (hasSign) negate(MAGNITUDE, 0, size);
    multiplyAdd(MAGNITUDE, 0, size, filler, 0);
    let count = 0;
    while (!isZero(MAGNITUDE, 0, size)) {
      const pair = divide(MAGNITUDE, 0, size, GROUP * GROUP);
      GROUPS[count++] = pair % GROUP;
      GROUPS[count++] = pair / GROUP;
    }
    // The server drops the groups of zeros at either end.
    putInt16(out, count);
    putInt16(out, count - fractionGroups - 1);
    putInt16(out, hasSign ? NEGATIVE : 0);
    putInt16(out, scale);
    while (count > 0) putInt16(out, GROUPS[--count]!);
  };
}

function arrayPrinter(element: ColumnType): CellPrinter {
  const print = printerOf(element);
  const elementId = OID[wireTypeOf(element)];
  return ({ words, elements }, row, out) => {
    const first = words[2 * row]!;
    const end = words[2 * row + 1]!;
    // One dimension, whose NULLs the server finds by itself, and which starts at 1.
    putInt32(out, 1);
    putInt32(out, 0);
    putInt32(out, elementId);
    putInt32(out, end - first);
    putInt32(out, 1);
    for (let index = first; index < end; index++) printCell(print, elements!, index, out);
  };
}

function putInt16(out: TextBuffer, value: number): void {
  out.reserve(2);
  out.view.setInt16(out.length, value);
  out.length += 2;
}

function putInt32(out: TextBuffer, value: number): void {
  out.reserve(4);
  out.view.setInt32(out.length, value);
  out.length += 4;
}
