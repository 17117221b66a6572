import { sumOf, unique } from '../base/collections.js';
import type { TableName } from '../contracts/catalog.js';
import type { Job } from '../contracts/job.js';
import type { EndingServices, LakeServices } from '../contracts/services.js';
import type { Store } from '../contracts/store.js';
import { expire } from '../destinations/hive/expire.js';
import { tablesOfJob } from '../destinations/hive/job-tables.js';
import { LakeTable } from '../destinations/hive/lake-table.js';
import { replacedFiles } from '../destinations/hive/manifest.js';
import { discardFailedRuns, openRunIds } from '../engine/maintenance/sweep.js';
import { isSinkTarget, type RunPlan } from '../engine/plan/plan.js';
import { nameOf } from '../engine/plan/selection.js';
import { runKeys, tableKeys, warehouseKeys } from '../store/paths.js';
import { readRecord } from '../store/records.js';

/** What a purge of one table would delete. */
export interface Purge {
  readonly table: TableName;
  readonly replacedFileCount: number;
  readonly quarantineFileCount: number;
  readonly sizeBytes: number;
}

export async function findPurges(job: Job, { store }: LakeServices): Promise<Purge[]> {
  const names = new Map<string, TableName>();
  for (const { name } of await tablesOfJob(job, store)) names.set(tableKeys.plain(name), name);
  // A table whose every run has failed has quarantine but no manifest.
  for (const database of unique(job.writers.map((writer) => nameOf(writer, '').database))) {
    for (const table of await store.listFolders(`${warehouseKeys.quarantine}${database}/`)) {
      const name = { database, table };
      if (!names.has(tableKeys.plain(name)) && (await isQuarantineOf(job, name, store)))
        names.set(tableKeys.plain(name), name);
    }
  }
  for (const writer of job.writers) {
    const name = writer.table && nameOf(writer, writer.table);
    if (name) names.set(tableKeys.plain(name), name);
  }
  // A sink's table has no manifest, and a failed run may hold its rows.
  for (const runId of job.writers.some(({ sink }) => sink) ? await openRunIds(store) : []) {
    const plan = await readRecord<RunPlan>(store, runKeys.plan(runId));
    if (plan?.job.name !== job.name) continue;
    for (const { name } of plan.tables.filter(isSinkTarget)) names.set(tableKeys.plain(name), name);
  }

  const purges: Purge[] = [];
  for (const name of names.values()) {
    const table = await LakeTable.open(store, name);
    const manifests = await table.manifestsAfter(table.manifest?.expiredThrough ?? 0);
    const replaced = manifests
      .filter(({ version }) => !table.manifest!.undone.includes(version))
      .flatMap(replacedFiles);
    const quarantine = await store.list(tableKeys.quarantine(name));
    purges.push({
      table: name,
      replacedFileCount: replaced.length,
      quarantineFileCount: quarantine.length,
      sizeBytes: sumOf([...replaced, ...quarantine], (file) => file.sizeBytes),
    });
  }
  return purges;
}

async function isQuarantineOf(job: Job, name: TableName, store: Store): Promise<boolean> {
  for (const runId of await store.listFolders(tableKeys.quarantine(name))) {
    if (await store.get(warehouseKeys.historyEntry(job.name, runId))) return true;
  }
  return false;
}

/**
 * Deletes a table's replaced files, its quarantine and what its failed runs staged. Afterwards no commit so
 * far can be rolled back, and none of those runs resumed.
 */
export async function purge(name: TableName, services: EndingServices): Promise<void> {
  const { store } = services;
  await discardFailedRuns(name, services);
  await expire(await LakeTable.open(store, name), Infinity, services);
  await store.delete((await store.list(tableKeys.quarantine(name))).map(({ key }) => key));
}
