import { typeOfField, type IcebergType, type PartitionSpec, type TableMetadata } from './metadata.js';

/**
 * A value of a primitive type. Integers, dates (days), times (microseconds) and decimals (unscaled) are bigints. Text,
 * binary, fixed and uuid are their bytes. Booleans are 0n and 1n.
 */
export type Value = bigint | number | Buffer;

/** One field of a file's partition as text: digits for a number, `true` or `false`, text as it is, and bytes as Latin-1. */
export type PartitionValue = string | null;

const FOUR_BYTES = ['int', 'date'];
const EIGHT_BYTES = /^(long|time|timestamp(tz)?)$/;

export function decimalOf(type: IcebergType): { precision: number; scale: number } | undefined {
  const match = typeof type === 'string' ? /^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$/.exec(type) : null;
  return match ? { precision: Number(match[1]), scale: Number(match[2]) } : undefined;
}

/** Big-endian two's complement, in the fewest bytes unless a size is given. */
export function decimalBytes(unscaled: bigint, size?: number): Buffer {
  size ??= Math.floor((unscaled < 0n ? ~unscaled : unscaled).toString(2).replace(/^0$/, '').length / 8) + 1;
  return Buffer.from(
    BigInt.asUintN(8 * size, unscaled)
      .toString(16)
      .padStart(2 * size, '0'),
    'hex',
  );
}

export function unscaledOf(bytes: Buffer): bigint {
  return BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString('hex')}`));
}

/** The form that a value has as a lower or an upper bound. */
export function encodeBound(type: string, value: Value): Buffer {
  if (Buffer.isBuffer(value)) return value;
  if (decimalOf(type)) return decimalBytes(BigInt(value));
  if (type === 'boolean') return Buffer.of(Number(value));
  const bytes = Buffer.alloc(FOUR_BYTES.includes(type) || type === 'float' ? 4 : 8);
  if (type === 'float') bytes.writeFloatLE(Number(value));
  else if (type === 'double') bytes.writeDoubleLE(Number(value));
  else if (bytes.length === 4) bytes.writeInt32LE(Number(value));
  else bytes.writeBigInt64LE(BigInt(value));
  return bytes;
}

/** It goes by the bound's size, since a bound that was written before its column was widened keeps its narrow form. */
export function decodeBound(type: string, bytes: Buffer): Value {
  if (decimalOf(type)) return unscaledOf(bytes);
  if (type === 'boolean') return BigInt(bytes[0] !== 0);
  if (type === 'float' || type === 'double')
    return bytes.length === 4 ? bytes.readFloatLE() : bytes.readDoubleLE();
  if (!isInteger(type)) return bytes;
  return bytes.length === 4 ? BigInt(bytes.readInt32LE()) : bytes.readBigInt64LE();
}

/** Iceberg's order, in which text goes by its bytes and -0 is below 0. NaN has no place in it. */
export function compareValues(a: Value, b: Value): number {
  if (Buffer.isBuffer(a)) return a.compare(b as Buffer);
  if (a === 0 && b === 0) return Number(Object.is(b, -0)) - Number(Object.is(a, -0));
  return Number(a > (b as number)) - Number(a < (b as number));
}

function isInteger(type: string): boolean {
  return FOUR_BYTES.includes(type) || EIGHT_BYTES.test(type);
}

export function valueOfPartition(type: string, text: string): Value {
  if (type === 'boolean') return BigInt(text === 'true');
  if (type === 'float' || type === 'double') return Number(text);
  if (isInteger(type) || decimalOf(type)) return BigInt(text);
  return Buffer.from(text, type === 'string' ? 'utf8' : 'latin1');
}

/** The type of each of a spec's fields. Its source may be a column that only an earlier schema has. */
export function partitionTypesOf(metadata: TableMetadata, { fields }: PartitionSpec): string[] {
  const isCurrent = (id: number) => Number(id === metadata['current-schema-id']);
  const schemas = metadata.schemas
    .toReversed()
    .sort((a, b) => isCurrent(b['schema-id']) - isCurrent(a['schema-id']));
  return fields.map(({ transform, 'source-id': id }) => {
    if (transform === 'day') return 'date';
    if (!/^(identity|void|truncate)/.test(transform)) return 'int';
    return (schemas.map((schema) => typeOfField(schema, id)).find(Boolean) as string | undefined) ?? 'string';
  });
}
