import type { SchemaElement } from 'hyparquet';
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import { familyOf } from '../../../columns/convert.js';
import type { ColumnType, Field } from '../../../columns/types.js';
import type { FileColumn } from './file-schema.js';

/** Bytes for text and binary, a number for a float, and else a bigint of what a `Vector` holds. */
type Bound = bigint | number | Buffer;

/** No value of a column in one row group lies outside these, but for NaN. They need not be values themselves. */
export interface ColumnBounds {
  readonly min: Bound;
  readonly max: Bound;
  /** Undefined if the writer did not count. */
  readonly nullCount?: number;
}

/** The parts of a footer that lead to the bounds, by their numbers in parquet.thrift. */
interface RawFooter {
  field_4?: { field_1: { field_3?: { field_12?: RawStatistics } }[] }[];
}

interface RawStatistics {
  field_3?: bigint;
  field_5?: Uint8Array;
  field_6?: Uint8Array;
}

/** For each row group, the bounds of each field. hyparquet's own would round decimals and times. */
export function boundsOf(
  footer: Buffer,
  fields: readonly Field[],
  columns: readonly (FileColumn | undefined)[],
): (ColumnBounds | undefined)[][] {
  const view = new DataView(footer.buffer, footer.byteOffset, footer.length);
  const { field_4: groups = [] } = deserializeTCompactProtocol({ view, offset: 0 }) as RawFooter;
  const finders = columns.map((column, place) => {
    if (column?.node.kind !== 'leaf' || !column.type) return undefined;
    const decode = decoderOf(column.node.element, column.type, fields[place]!.type);
    return decode && { decode, chunk: column.node.chunk };
  });
  return groups.map(({ field_1: chunks }) =>
    finders.map((finder) => {
      const {
        field_3: nulls,
        field_5: max,
        field_6: min,
      } = (finder && chunks[finder.chunk]?.field_3?.field_12) ?? {};
      if (!finder || !min || !max) return undefined;
      const bounds = { min: finder.decode(Buffer.from(min)), max: finder.decode(Buffer.from(max)) };
      if (Number.isNaN(bounds.min) || Number.isNaN(bounds.max)) return undefined;
      return { ...bounds, nullCount: nulls === undefined ? undefined : Number(nulls) };
    }),
  );
}

/** Undefined unless the stored form sorts and counts as the wanted type does. */
function decoderOf(
  { type: physical, logical_type: logical, converted_type: converted }: SchemaElement,
  stored: ColumnType,
  wanted: ColumnType,
): ((bytes: Buffer) => Bound) | undefined {
  const scaleOf = (type: ColumnType) => (type.kind === 'decimal' ? type.scale : 0);
  if (familyOf(stored) !== familyOf(wanted) || scaleOf(stored) !== scaleOf(wanted)) return undefined;
  const annotation = logical?.type ?? converted ?? '';
  if (stored.kind === 'binary' || stored.kind === 'string')
    return ['', 'STRING', 'UTF8'].includes(annotation) ? (bytes) => bytes : undefined;
  const isUnsigned = logical?.type === 'INTEGER' ? !logical.isSigned : annotation.startsWith('UINT');
  const isMicroseconds =
    logical?.type === 'TIMESTAMP' ? logical.unit === 'MICROS' : converted === 'TIMESTAMP_MICROS';
  if (isUnsigned || (stored.kind === 'timestamp' && !isMicroseconds)) return undefined;
  switch (physical) {
    case 'BOOLEAN':
      return (bytes) => BigInt(bytes[0]!);
    case 'INT32':
      return (bytes) => BigInt(bytes.readInt32LE());
    case 'INT64':
      return (bytes) => bytes.readBigInt64LE();
    case 'FLOAT':
      return (bytes) => bytes.readFloatLE();
    case 'DOUBLE':
      return (bytes) => bytes.readDoubleLE();
    default:
      if (stored.kind !== 'decimal') return undefined;
      return (bytes) => BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
  }
}
