import { cellText } from '../../columns/text.js';
import type { ColumnType } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { corruptData } from './cells.js';
import { columnSql, type ColumnSpec, type KeyColumn, type PostgresTable } from './spec.js';
import { OID } from './types.js';

/** One column of the rows that the server sends. */
export interface WireColumn {
  readonly sql: string;
  readonly type: ColumnType;
  /** Its place among the table's fields. Absent if it is read only for cursors. */
  readonly field?: number;
  /** For a part of the split key: its value as text that the server reads back exactly. */
  readonly keyText?: (vector: Vector, row: number) => string | null;
  /** Its name, if it helps to tell people which row this is. */
  readonly identifies?: string;
}

const TID_BYTES = 6;

/** Types whose lake value, as text, is the server's. A key of another type is also sent as the server's text. */
const SELF_SPELLING = new Set<number>([OID.int2, OID.int4, OID.int8, OID.text, OID.varchar, OID.bpchar]);

/** The split key comes first and the primary key next, so that both can be read without the rest of a row. */
export function wireColumnsOf({ spec, fields, primaryKey }: PostgresTable): WireColumn[] {
  const ofFields = spec.columns.map((column, field): WireColumn => {
    const { name } = column;
    return {
      sql: castSql(columnSql(spec, name), column),
      type: fields[field]!.type,
      field,
      identifies: primaryKey.includes(name) ? name : undefined,
    };
  });

  const ofKeyColumn = ({ name, base }: KeyColumn): WireColumn => {
    const sql = columnSql(spec, name);
    if (spec.key!.kind === 'pages') {
      const identifies = primaryKey.length === 0 ? name : undefined;
      return { sql, type: { kind: 'binary' }, keyText: tidText, identifies };
    }
    const asText = { sql: `${sql}::text`, type: { kind: 'string' } } as const;
    const shared = ofFields.find((column) => column.sql === (SELF_SPELLING.has(base.id) ? sql : asText.sql));
    return { ...(shared ?? asText), keyText: cellText };
  };
  const ofKey = spec.key?.isOrdered ? spec.key.columns.map(ofKeyColumn) : [];

  const rest = ofFields.filter(({ field }) => !ofKey.some((column) => column.field === field));
  return [
    ...ofKey,
    ...rest.filter(({ identifies }) => identifies !== undefined),
    ...rest.filter(({ identifies }) => identifies === undefined),
  ];
}

/** A column's value in the form of its type in the lake. */
export function castSql(value: string, { cast, isPrinted }: ColumnSpec): string {
  const printed = `(CASE WHEN num_nulls(${value}) = 0 THEN concat(${value}) END)`;
  return (isPrinted ? printed : value) + (cast === null ? '' : `::${cast}`);
}

function tidText({ bytes, words }: Vector, row: number): string {
  const start = words[2 * row]!;
  if (words[2 * row + 1] !== start + TID_BYTES) throw corruptData();
  return `(${bytes.readUInt32BE(start)},${bytes.readUInt16BE(start + 4)})`;
}
