import { join } from 'node:path';
import type { Connection } from '../../../shared/connectors/connection.js';
import type { Source } from '../../../shared/connectors/source.js';
import type { Reader } from '../../../shared/job/job.js';
import { TableWriter } from '../../../shared/parquet/table-writer.js';
import { rowsOf, type Value } from '../../columns/vectors.js';
import { LANE_MEMORY_BYTES, uploadTo } from '../../parquet/files.js';
import type { TestDatabase } from '../../rig/databases.js';
import { scratchFolder } from '../../rig/scratch.js';
import {
  databaseWith as anyDatabaseWith,
  describeOne,
  NEVER,
  sourceOn as anySourceOn,
  type Target,
} from '../sources.js';

export { describeOne, idsOf, NEVER, readRows, upTo } from '../sources.js';

export function databaseWith(sql: string): Promise<TestDatabase> {
  return anyDatabaseWith('postgres', sql);
}

/** A login that may select from `tables`, and do nothing else. */
export async function loginFor(database: TestDatabase, tables: string): Promise<Target> {
  const user = `reader_${database.database}`;
  await database.query(
    `CREATE ROLE ${user} LOGIN PASSWORD '${database.password}'; GRANT SELECT ON ${tables} TO ${user}`,
  );
  return { ...database, user };
}

/** A source with PostgreSQL's default consistency. */
export function sourceOn(target: Target, reader: Partial<Reader> = {}, connection: Partial<Connection> = {}) {
  return anySourceOn(target, { consistency: 'snapshot', ...reader }, connection);
}

/** Writes a table to Parquet, with NULL for each dirty cell, and lists those as [first column, column, reason, value]. */
export async function copyToParquet(source: Source, name = 't') {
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
