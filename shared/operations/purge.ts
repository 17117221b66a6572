import { sumOf } from '../base/collections.js';
import type { TableName } from '../contracts/catalog.js';
import type { EndingServices, Warehouse } from '../contracts/services.js';
import { discardOpenRuns } from '../engine/maintenance/sweep.js';
import { tableKeys, tableLabel } from '../store/paths.js';
import { tablesWithRows, type JobTables } from './job-tables.js';

/** What a purge of one table would delete. */
export interface Purge {
  readonly table: TableName;
  readonly replacedFileCount: number;
  readonly quarantineFileCount: number;
  readonly sizeBytes: number;
}

export async function findPurges(which: JobTables, warehouse: Warehouse): Promise<Purge[]> {
  const purges: Purge[] = [];
  for (const name of await tablesWithRows(which, warehouse)) {
    const replaced = (await (await warehouse.lake.open(name))?.replacedFiles()) ?? [];
    const quarantine = await warehouse.store.list(tableKeys.quarantine(name));
    purges.push({
      table: name,
      replacedFileCount: replaced.length,
      quarantineFileCount: quarantine.length,
      sizeBytes: sumOf([...replaced, ...quarantine], (file) => file.sizeBytes),
    });
  }
  return purges;
}

/**
 * Deletes a table's replaced files, its quarantine and what its failed runs staged. Afterwards no commit so
 * far can be rolled back, and none of those runs resumed.
 */
export async function purge(name: TableName, services: EndingServices): Promise<void> {
  const { store, lake } = services;
  const label = tableLabel(name);
  await discardOpenRuns(
    (plan, hasEnded) => hasEnded && plan.tables.some((target) => tableLabel(target.name) === label),
    `${label} was purged`,
    services,
  );
  await (await lake.open(name))?.expire(Infinity);
  await store.delete(await store.listKeys(tableKeys.quarantine(name)));
}
