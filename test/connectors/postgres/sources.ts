import type { Connection } from '../../../shared/contracts/connection.js';
import type { Reader } from '../../../shared/contracts/job.js';
import type { Source } from '../../../shared/contracts/source.js';
import type { TestDatabase } from '../../rig/databases.js';
import { copyToParquet as anyCopyToParquet } from '../copy.js';
import { databaseWith as anyDatabaseWith, sourceOn as anySourceOn, type Target } from '../sources.js';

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

/** With the dirty cells in the order of their rows' ids. */
export async function copyToParquet(source: Source, name?: string) {
  const copied = await anyCopyToParquet(source, name);
  copied.dirty.sort((a, b) => Number(a[0]) - Number(b[0]));
  return copied;
}
