import { InvalidJobError } from '../../base/errors.js';
import { nearestHint } from '../../base/nearest.js';
import type { Client } from './client.js';
import { quoteText } from './quote.js';

export interface CatalogColumn {
  readonly name: string;
  readonly typeName: string;
  /** Empty, DEFAULT, MATERIALIZED, ALIAS or EPHEMERAL. */
  readonly defaultKind: string;
  readonly sizeBytes: number;
}

export interface CatalogTable {
  readonly label: string;
  readonly engine: string;
  /** The engine with its arguments, keys and settings. */
  readonly engineClause: string;
  readonly sortingKey: string;
  readonly isPartitioned: boolean;
  /** The materialized views that inserts feed. */
  readonly dependents: readonly string[];
  readonly columns: readonly CatalogColumn[];
}

export async function tableNamesIn(client: Client, database: string, prefix = ''): Promise<string[]> {
  const rows = await client.rows(
    `SELECT name FROM system.tables WHERE database = ${quoteText(database)}
      AND substring(name, 1, ${prefix.length}) = ${quoteText(prefix)} ORDER BY name`,
  );
  return rows.flat();
}

export async function lookUpTable(client: Client, database: string, table: string): Promise<CatalogTable> {
  const where = (column: string) =>
    `WHERE database = ${quoteText(database)} AND ${column} = ${quoteText(table)}`;
  const [found] = await client.rows<[string, string, string, string, string[]]>(
    `SELECT engine, engine_full, sorting_key, partition_key, dependencies_table FROM system.tables ${where('name')}`,
  );
  if (!found) {
    throw new InvalidJobError(
      `${client.server} has no table "${table}" in the database "${database}" that the login can see.` +
        nearestHint(table, await tableNamesIn(client, database)),
    );
  }
  const [engine, engineClause, sortingKey, partitionKey, dependents] = found;
  const columns = await client.rows<[string, string, string, string]>(
    `SELECT name, type, default_kind, data_uncompressed_bytes FROM system.columns ${where('table')}`,
  );
  return {
    label: `${database}.${table}`,
    engine,
    engineClause,
    sortingKey,
    isPartitioned: partitionKey !== '',
    dependents,
    columns: columns.map(([name, typeName, defaultKind, size]) => ({
      name,
      typeName,
      defaultKind,
      sizeBytes: Number(size),
    })),
  };
}

/** Whether the server works out the column's values, so that `SELECT *` and inserts skip it. */
export function isComputed({ defaultKind }: CatalogColumn): boolean {
  return defaultKind !== '' && defaultKind !== 'DEFAULT';
}
