import { sumOf, unique } from '../base/collections.js';
import type { TableName } from '../contracts/catalog.js';
import type { Lake, LakeFile } from '../contracts/lake.js';
import type { EndingServices, Warehouse } from '../contracts/services.js';
import { isFullBatch } from '../engine/maintenance/stored-rows.js';
import { discardOpenRuns } from '../engine/maintenance/sweep.js';
import { tableKeys, tableLabel } from '../store/paths.js';
import { tablesWithRows, type JobTables } from './job-tables.js';

/** What a purge of one table would delete. */
export interface Purge {
  readonly table: TableName;
  readonly replacedFileCount: number;
  readonly quarantineFileCount: number;
  /** Rows that were deleted or updated, and that the table's files still hold. */
  readonly deletedRowCount?: number;
  /** Why other replaced files stay, as clauses. */
  readonly keptBecause?: readonly string[];
  readonly sizeBytes: number;
}

export async function findPurges(which: JobTables, warehouse: Warehouse): Promise<Purge[]> {
  const purges: Purge[] = [];
  for (const name of await tablesWithRows(which, warehouse)) {
    const table = await warehouse.lake.open(name);
    const older = (await table?.replacedFiles()) ?? [];
    const replaced = older.filter((file) => !file.keptBecause);
    const keptBecause = unique(older.flatMap((file) => file.keptBecause ?? []));
    const deletedRowCount = sumOf((await table?.files()) ?? [], (file) => file.deletedRowCount ?? 0);
    const quarantine = await warehouse.store.list(tableKeys.quarantine(name));
    purges.push({
      table: name,
      replacedFileCount: replaced.length,
      quarantineFileCount: quarantine.length,
      ...(deletedRowCount > 0 && { deletedRowCount }),
      ...(keptBecause.length > 0 && { keptBecause }),
      sizeBytes: sumOf([...replaced, ...quarantine], (file) => file.sizeBytes),
    });
  }
  return purges;
}

/**
 * Deletes a table's replaced files and deleted rows, its quarantine and what its failed runs staged. Afterwards no commit so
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
  await dropDeletedRows(name, lake);
  await (await lake.open(name))?.expire(Infinity);
  await store.delete(await store.listKeys(tableKeys.quarantine(name)));
}

/** Only the files that have deleted rows now are rewritten, so a job that goes on deleting cannot keep it busy. */
async function dropDeletedRows(name: TableName, lake: Lake): Promise<void> {
  let keys: Set<string> | undefined;
  for (let table; (table = await lake.open(name));) {
    const burdened = (await table.files()).filter((file) => file.deletedRowCount);
    keys ??= new Set(burdened.map(({ key }) => key));
    const files: LakeFile[] = [];
    for (const file of burdened) if (keys.has(file.key) && !isFullBatch(files)) files.push(file);
    if (files.length === 0) return;
    await table.replaceFiles({ purpose: 'purge', files, rewrite: async () => ({ apply: (batch) => batch }) });
  }
}
