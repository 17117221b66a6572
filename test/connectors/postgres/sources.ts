import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Connection } from '../../../shared/connectors/connection.js';
import { createPostgresSource } from '../../../shared/connectors/postgres/source.js';
import type { PostgresTable } from '../../../shared/connectors/postgres/spec.js';
import type { ReadOptions } from '../../../shared/connectors/source.js';
import type { KeyRange } from '../../../shared/connectors/sql/key-range.js';
import type { Reader } from '../../../shared/job/job.js';
import { TableWriter } from '../../../shared/parquet/table-writer.js';
import { rowsOf, type Value } from '../../columns/vectors.js';
import { LANE_MEMORY_BYTES, uploadTo } from '../../parquet/files.js';
import { createDatabase, type TestDatabase } from '../../rig/databases.js';
import { scratchFolder } from '../../rig/scratch.js';

export type PostgresSource = ReturnType<typeof createPostgresSource>;
type Target = Pick<TestDatabase, 'host' | 'port' | 'user' | 'password' | 'database'>;

export const NEVER = new AbortController().signal;

/** A new database after `sql` has run in it. */
export async function databaseWith(sql: string): Promise<TestDatabase> {
  const database = await createDatabase('postgres');
  onTestFinished(() => database.close());
  await database.query(sql);
  return database;
}

/** A login that may select from `tables`, and do nothing else. */
export async function loginFor(database: TestDatabase, tables: string): Promise<Target> {
  const user = `reader_${database.database}`;
  await database.query(
    `CREATE ROLE ${user} LOGIN PASSWORD '${database.password}'; GRANT SELECT ON ${tables} TO ${user}`,
  );
  return { ...database, user };
}

export function sourceOn(target: Target, reader: Partial<Reader> = {}, connection: Partial<Connection> = {}) {
  const { host, port, user, password, database } = target;
  const source = createPostgresSource({
    endpoint: { host, port },
    connection: {
      ...{ replicas: [{ host, port }], database, tls: { mode: 'auto' }, maxReaders: 4, isLimitShared: false },
      login: async () => ({ user, password }),
      ...connection,
    },
    reader: {
      ...{ kind: 'postgres', shards: [], select: { by: 'names', tables: [] }, overrides: [] },
      ...{ timeoutSeconds: 120, consistency: 'snapshot', allowRowSecurity: false },
      rules: { exclude: [], mask: [], cast: [], rename: [], constants: [] },
      ...reader,
    },
  });
  onTestFinished(() => source.close());
  return source;
}

export async function describeOne(source: PostgresSource, table = 't'): Promise<PostgresTable> {
  return (await source.describe([{ table }]))[0]!;
}

export async function readRows(
  source: PostgresSource,
  table: PostgresTable,
  range: KeyRange = {},
  options: Partial<ReadOptions> = {},
) {
  const rows: Value[][] = [];
  for await (const batch of source.read(table, range, { signal: NEVER, ...options }))
    rows.push(...rowsOf(batch));
  return rows;
}

/** The rows of each of about `wanted` splits. */
export async function readSplits(
  source: PostgresSource,
  table: PostgresTable,
  wanted: number,
  options?: Partial<ReadOptions>,
) {
  const splits: Value[][][] = [];
  for (const { range } of await source.split(table, wanted))
    splits.push(await readRows(source, table, range, options));
  return splits;
}

/** Writes a table to Parquet, with NULL for each dirty cell, and lists those as [first column, column, reason, value]. */
export async function copyToParquet(source: PostgresSource, name = 't') {
  const table = await describeOne(source, name);
  const file = join(scratchFolder(), 'table.parquet');
  const { fields } = table;
  const writer = new TableWriter({
    fields,
    codec: 'snappy',
    memoryBytes: LANE_MEMORY_BYTES,
    openFile: async () => uploadTo(file),
  });
  const dirty: Value[][] = [];
  for await (const batch of source.read(table, {}, { signal: NEVER })) {
    const rows = batch.dirty.length > 0 ? rowsOf(batch) : [];
    for (const { row, column, reason, value } of batch.dirty)
      dirty.push([rows[row]![0]!, fields[column]!.name, reason, value]);
    await writer.write(batch);
  }
  await writer.finish();
  return { table, file, dirty: dirty.sort((a, b) => Number(a[0]) - Number(b[0])) };
}
