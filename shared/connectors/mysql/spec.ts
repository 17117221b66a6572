import type { Reader } from '../../contracts/job.js';
import type { SourceName, SourceTable } from '../../contracts/source.js';
import { bracketed, renderSql } from '../sql/sql-text.js';
import type { Column } from './columns.js';
import type { KeyColumn } from './key-values.js';
import type { LogSpec } from './log/layout.js';
import { quoteName, quoteText } from './quote.js';
import type { Stamp } from './stamps.js';

export interface TableKey {
  readonly columns: readonly KeyColumn[];
  /** The index to force. Absent where the server chooses, as for a view. */
  readonly index?: string;
  /** Whether the server can walk the key in order without sorting. */
  readonly isOrdered: boolean;
  readonly isUnique: boolean;
}

export interface Spec {
  /** Absent for the reader's query. */
  readonly name?: SourceName;
  readonly columns: readonly Column[];
  readonly key?: TableKey;
  /** One for each server that answered at planning. */
  readonly stamps?: readonly Stamp[];
  /** Only for a reader of the log. */
  readonly log?: LogSpec;
  /** The condition that an incremental run adds. */
  readonly increment?: { readonly column: string; readonly sql: string };
}

export type MysqlTable = SourceTable<Spec>;

/** What to put after FROM. */
export function relationSql(reader: Reader, name: SourceName | undefined, index?: string): string {
  if (name) return tableSql(name) + (index === undefined ? '' : ` FORCE INDEX (${quoteName(index)})`);
  if (reader.select.by !== 'sql') throw new Error('The reader has no query.');
  return `${bracketed(renderSql(reader.select.sql, quoteText))} AS q`;
}

export function tableSql({ schema, table }: SourceName): string {
  return `${quoteName(schema)}.${quoteName(table)}`;
}

export function filterSql({ filter }: Reader): string | undefined {
  return filter && bracketed(renderSql(filter, quoteText));
}
