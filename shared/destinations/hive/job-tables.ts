import pMap from 'p-map';
import { unique } from '../../base/collections.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Job } from '../../contracts/job.js';
import type { Store } from '../../contracts/store.js';
import { warehouseKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { LakeTable } from './lake-table.js';

export async function tablesIn(store: Store, database: string): Promise<TableName[]> {
  const tables = await store.listFolders(`${warehouseKeys.tables}${database}/`);
  return tables.map((table) => ({ database, table }));
}

/** The lake tables that a job writes. The source is not asked: it may be down, or have lost a table. */
export async function tablesOfJob(job: Job, store: Store): Promise<LakeTable[]> {
  const writers = job.writers.filter((writer) => !writer.sink);
  const named = new Set(writers.map(({ database, table }) => `${database}/${table}`.toLowerCase()));
  const isOpenEnded =
    writers.some((writer) => writer.table === undefined) ||
    job.readers.some((reader) => reader.overrides.some((override) => override.writer.table !== undefined));

  const databases = unique(writers.map((writer) => writer.database.toLowerCase()));
  const names = (await Promise.all(databases.map((database) => tablesIn(store, database)))).flat();
  const found = await pMap(
    names,
    async (name) => {
      const isNamed = named.has(`${name.database}/${name.table}`);
      if (!isNamed && !isOpenEnded) return [];
      const table = await LakeTable.open(store, name);
      return table.manifest && (isNamed || (await table.get('latest', job.name))) ? [table] : [];
    },
    { concurrency: STORE_CONCURRENCY },
  );
  return found.flat();
}
