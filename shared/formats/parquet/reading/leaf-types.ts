import type { LogicalType, ParquetType, SchemaElement } from 'hyparquet';
import { parseFloat16 } from 'hyparquet/src/convert.js';
import {
  cellFunction,
  relabelFunction,
  textFunction,
  type ColumnFunction,
} from '../../../columns/column-function.js';
import { STRING } from '../../../columns/convert.js';
import { writeFloat } from '../../../columns/floats.js';
import { MAX_DECIMAL_PRECISION, widthOf, type ColumnType } from '../../../columns/types.js';
import type { Vector } from '../../../columns/vector.js';
import { resize } from '../../../columns/wide.js';
import { timeOfDay, timestamps } from './leaf-times.js';

/** How to make a column's values from what its pages hold. */
export interface LeafType {
  readonly type: ColumnType;
  readonly createDecoder: () => ColumnFunction;
  /** A stored value as text, where `type` cannot hold every one. */
  readonly textOf?: (stored: Vector, row: number) => string;
}

const PHYSICAL_TYPES: Record<ParquetType, ColumnType> = {
  BOOLEAN: { kind: 'boolean' },
  INT32: { kind: 'int' },
  INT64: { kind: 'bigint' },
  FLOAT: { kind: 'float' },
  DOUBLE: { kind: 'double' },
  INT96: { kind: 'binary' },
  BYTE_ARRAY: { kind: 'binary' },
  FIXED_LEN_BYTE_ARRAY: { kind: 'binary' },
};

export function physicalTypeOf({ type }: SchemaElement): ColumnType {
  return PHYSICAL_TYPES[type!];
}

const asStored = (type: ColumnType): LeafType => ({ type, createDecoder: () => relabelFunction(type) });

/** Undefined for a type that sailfan has no exact form of. */
export function leafTypeOf(element: SchemaElement): LeafType | undefined {
  if (element.type === 'INT96') return timestamps('INT96', true);
  const physical = physicalTypeOf(element);
  const logical = element.logical_type ?? logicalTypeOf(element);
  if (!logical) return element.converted_type === 'INTERVAL' ? undefined : asStored(physical);
  switch (logical.type) {
    case 'STRING':
    case 'ENUM':
    case 'JSON':
      return asStored(STRING);
    case 'BSON':
    case 'GEOMETRY':
    case 'GEOGRAPHY':
    case 'NULL':
      return asStored(physical);
    case 'DATE':
      return asStored({ kind: 'date' });
    case 'INTEGER':
      return integers(logical.isSigned ? logical.bitWidth : logical.bitWidth * 2, physical);
    case 'DECIMAL':
      return decimals(logical.precision, logical.scale, physical);
    case 'TIMESTAMP':
      return timestamps(logical.unit, logical.isAdjustedToUTC);
    case 'TIME':
      return texts(timeOfDay(logical.unit));
    case 'UUID':
      return texts((stored, row) => uuidText(bytesOf(stored, row)));
    case 'FLOAT16':
      return cells({ kind: 'float' }, (stored, row, output) =>
        writeFloat(output, row, parseFloat16(bytesOf(stored, row))!),
      );
    default:
      return undefined;
  }
}

/** What an annotation of the older kind means. */
function logicalTypeOf({
  converted_type: name,
  precision,
  scale = 0,
}: SchemaElement): LogicalType | undefined {
  const [, kind, size] = /^(U?INT|TIME|TIMESTAMP)_(\w+)$/.exec(name ?? '') ?? [];
  if (kind === 'TIME' || kind === 'TIMESTAMP') {
    return { type: kind, unit: size as 'MILLIS' | 'MICROS', isAdjustedToUTC: true };
  }
  if (kind) return { type: 'INTEGER', bitWidth: Number(size), isSigned: kind === 'INT' };
  if (name === 'DECIMAL') return { type: name, precision: precision!, scale };
  if (name === 'UTF8' || name === 'ENUM' || name === 'JSON') return { type: 'STRING' };
  return name === 'DATE' ? { type: name } : undefined;
}

export function uuidText(bytes: Buffer): string {
  return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function bytesOf({ bytes, words }: Vector, row: number): Buffer {
  return bytes.subarray(words[2 * row], words[2 * row + 1]);
}

function cells(type: ColumnType, write: (stored: Vector, row: number, output: Vector) => void): LeafType {
  return {
    type,
    createDecoder: () => cellFunction(type, (stored, row, output) => void write(stored, row, output)),
  };
}

export function texts(textOf: (stored: Vector, row: number) => string): LeafType {
  return {
    type: STRING,
    createDecoder: () => textFunction((stored, row, text) => text.append(textOf(stored, row))),
  };
}

/** Unsigned numbers take the signed type of twice their bits. */
function integers(bitWidth: number, physical: ColumnType): LeafType {
  const kind = bitWidth <= 8 ? 'tinyint' : bitWidth <= 16 ? 'smallint' : bitWidth <= 32 ? 'int' : 'bigint';
  const type: ColumnType = bitWidth > 64 ? { kind: 'decimal', precision: 20, scale: 0 } : { kind };
  if (widthOf(type) === widthOf(physical)) return asStored(type);
  return cells(type, ({ words, width }, row, output) => {
    for (let word = 0; word < output.width; word++) {
      output.words[row * output.width + word] = word < width ? words[row * width + word]! : 0;
    }
  });
}

const UNSCALED = new Int32Array(4);

function decimals(precision: number, scale: number, physical: ColumnType): LeafType {
  if (precision > MAX_DECIMAL_PRECISION)
    return texts((stored, row) => decimalText(bytesOf(stored, row), scale));
  const type: ColumnType = { kind: 'decimal', precision, scale };
  if (physical.kind !== 'binary' && widthOf(physical) === widthOf(type)) return asStored(type);
  const createDecoder = () =>
    cellFunction(type, ({ words, width, bytes }, row, output) => {
      if (physical.kind !== 'binary') resize(words, row * width, width, UNSCALED, 0, 4);
      else if (!readBigEndian(bytes, words[2 * row]!, words[2 * row + 1]!)) return TOO_MANY_DIGITS;
      const sign = UNSCALED[output.width - 1]! >> 31;
      for (let word = 0; word < 4; word++) {
        if (word < output.width) output.words[row * output.width + word] = UNSCALED[word]!;
        else if (UNSCALED[word] !== sign) return TOO_MANY_DIGITS;
      }
      return undefined;
    });
  return { type, createDecoder };
}

export const TOO_MANY_DIGITS = 'more digits than its column declares';

/** Fills `UNSCALED`, if the number fits. */
function readBigEndian(bytes: Buffer, start: number, end: number): boolean {
  const sign = start < end ? (bytes[start]! << 24) >> 31 : 0;
  for (let word = 0; word < 4; word++, end -= 4) {
    let value = sign;
    for (let at = Math.max(start, end - 4); at < end; at++) value = (value << 8) | bytes[at]!;
    UNSCALED[word] = value;
  }
  for (let at = start; at < end; at++) if (bytes[at] !== (sign & 0xff)) return false;
  return UNSCALED[3]! >> 31 === sign;
}

function decimalText(bytes: Buffer, scale: number): string {
  const value = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `${value < 0n ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}
