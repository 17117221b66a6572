// A key's values are text that gives back exactly the stored value, whatever the type and character set.
import { isUtf8 } from 'node:buffer';
import type { Comparison, Key, KeyPart } from '../sql/key-range.js';
import type { Client } from './client.js';
import {
  type Column,
  convertedOrRaw,
  factsOf,
  fixedSizeOf,
  isStoredAsUtf8,
  RAW_TEXT_MARK,
} from './columns.js';
import { dateText, timeText } from './decode-times.js';
import { nullBitIndexOf, nullMapBytes, PacketReader, withinBounds, type WireColumn } from './packets.js';
import { quoteName, quoteText } from './quote.js';

export interface KeyColumn extends Column {
  readonly isDescending?: boolean;
}

/** Starts the hex of text that has no exact UTF-8 form. Real text that starts with a backslash gets a second. */
const RAW_TEXT = '\\x';
const MIRRORED: Record<Comparison, Comparison> = { '<': '>', '<=': '>=', '=': '=', '>=': '<=', '>': '<' };

/** What to select for a key's column. */
export function keySql(column: KeyColumn): string {
  const name = quoteName(column.name);
  // ENUM and SET sort by their numbers, though they compare with a string by spelling.
  if (['bit', 'enum', 'set'].includes(column.family)) return `CAST(${name} AS UNSIGNED)`;
  if (column.family === 'address') return `UNHEX(HEX(${name}))`;
  if (isStoredAsUtf8(column)) return name;
  const comesBack = (converted: string) =>
    `HEX(CONVERT(${converted} USING ${column.charset})) = HEX(${name})`;
  return convertedOrRaw(column, comesBack, name);
}

export function orderSql(columns: readonly KeyColumn[], isReversed = false): string {
  const terms = columns.map(
    ({ name, isDescending = false }) => quoteName(name) + (isDescending === isReversed ? '' : ' DESC'),
  );
  return ` ORDER BY ${terms.join(', ')}`;
}

/**
 * When a condition pins a key's first column to NULL or to one member of an ENUM, the optimizer fails to see
 * that the index still gives the order, and sorts. An alternative that never holds keeps it from noticing.
 */
export function keyParts(columns: readonly KeyColumn[]): KeyPart[] {
  return columns.map((column) => {
    const name = quoteName(column.name);
    return {
      isNull: `(${name} IS NULL OR ${name} > NULL)`,
      isNotNull: `${name} IS NOT NULL`,
      nulls: column.isNullable ? (column.isDescending ? 'last' : 'first') : undefined,
      compare: (comparison, value) =>
        compare(column, column.isDescending ? MIRRORED[comparison] : comparison, value),
    };
  });
}

function compare(column: KeyColumn, comparison: Comparison, value: string): string {
  const name = quoteName(column.name);
  const members = column.family === 'enum' ? column.sourceType.match(/'(?:[^']|'')*'/g) : null;
  if (members) {
    // Only a list makes an index range of an ENUM. Position 0 is what an invalid value was stored as.
    const sign = (position: number) => '<=>'[Math.sign(position - Number(value)) + 1]!;
    const all = Array.from({ length: members.length + 1 }, (_, position) => position);
    const positions = all.filter((position) => comparison.includes(sign(position)));
    // MariaDB drops a member that is repeated, and MySQL scans for one that does not exist.
    if (positions.length === 1) return `${name} IN (${positions[0]}, ${positions[0]} /*M! + 65536 */)`;
    return positions.length > 0 ? `${name} IN (${positions.join(', ')})` : 'FALSE';
  }
  const subject = column.family === 'enum' || column.family === 'set' ? keySql(column) : name;
  return `${subject} ${comparison} ${literal(column, value)}`;
}

export function literal(column: Column, value: string): string {
  switch (column.family) {
    case 'float':
    case 'double':
      // With an exponent it is a double, which holds every float exactly.
      return Number(value).toExponential();
    case 'binary':
    case 'address':
      return `X'${bytesOfKey(value).toString('hex')}'`;
    case 'text': {
      const text = textOfKey(value);
      if (text === undefined) return `_${column.charset} X'${bytesOfKey(value).toString('hex')}'`;
      if (column.charset === 'utf8mb4') return quoteText(text);
      return `CONVERT(${quoteText(text)} USING ${column.charset}) COLLATE ${column.collation}`;
    }
    default:
      return /^-?\d+(\.\d+)?$/.test(value) ? value : quoteText(value);
  }
}

export function keyOfText(text: string): string {
  return text.startsWith('\\') ? `\\${text}` : text;
}

/** Undefined for text that has no exact UTF-8 form. */
export function textOfKey(value: string): string | undefined {
  return value.startsWith(RAW_TEXT) ? undefined : value.replace(/^\\/, '');
}

export function keyOfBytes(bytes: Buffer): string {
  return `0x${bytes.toString('hex')}`;
}

export function bytesOfKey(value: string): Buffer {
  return Buffer.from(value.slice(2), 'hex');
}

/** The key that a row starts with. `row` may end anywhere after it. */
export function keyOfRow(columns: readonly KeyColumn[], wires: readonly WireColumn[], row: Buffer): Key {
  const reader = new PacketReader(row, nullMapBytes(wires.length));
  return withinBounds(() =>
    columns.map((column, index) => {
      const bit = nullBitIndexOf(index);
      if ((row[bit >> 3]! >> (bit & 7)) & 1) return null;
      const sizeBytes = fixedSizeOf(wires[index]!);
      return keyValue(column, wires[index]!, sizeBytes ? reader.take(sizeBytes) : reader.counted());
    }),
  );
}

function keyValue(column: KeyColumn, wire: WireColumn, cell: Buffer): string {
  if (column.family === 'binary' || column.family === 'address') return keyOfBytes(cell);
  if (column.family === 'text') {
    if (isUtf8(cell)) return keyOfText(cell.toString());
    return RAW_TEXT + cell.toString('hex', !isStoredAsUtf8(column) && cell[0] === RAW_TEXT_MARK ? 1 : 0);
  }
  const { dataType, isUnsigned } = factsOf(wire);
  switch (dataType) {
    case 'float':
      return String(cell.readFloatLE());
    case 'double':
      return String(cell.readDoubleLE());
    case 'date':
    case 'datetime':
    case 'timestamp':
      return dateText(cell, dataType !== 'date');
    case 'time':
      return timeText(cell);
    case 'decimal':
      return cell.toString();
    default: {
      const unsigned = Buffer.concat([cell], 8).readBigUInt64LE();
      return String(isUnsigned ? unsigned : BigInt.asIntN(8 * cell.length, unsigned));
    }
  }
}

/** Runs a query that selects `keySql` of each column. It takes the binary protocol to get floats exactly. */
export async function queryKeys(
  client: Client,
  columns: readonly KeyColumn[],
  sql: string,
  signal?: AbortSignal,
): Promise<Key[]> {
  const keys: Key[] = [];
  for await (const { columns: wires, rows } of client.stream(sql, signal)) {
    for (let row = 0; row < rows.count; row++) {
      keys.push(keyOfRow(columns, wires, rows.bytes.subarray(rows.starts[row], rows.ends[row])));
    }
  }
  return keys;
}
