import type { TableName } from '../catalog/catalog.js';
import { sumOf } from '../collections.js';
import type { Job } from '../job/job.js';
import { tableKeys } from '../run/keys.js';
import type { LakeServices } from '../services.js';
import { advance, versionsDue } from './advance.js';
import { tablesOfJob } from './job-tables.js';
import { LakeTable } from './lake-table.js';
import { replacedFiles } from './manifest.js';
import { checkCatalogIsUsed, publishPending } from './publish.js';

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
  for (const writer of job.writers) {
    const name = writer.table && {
      database: writer.database.toLowerCase(),
      table: writer.table.toLowerCase(),
    };
    if (name) names.set(tableKeys.plain(name), name);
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

/** Deletes a table's replaced files and its quarantine now. No commit so far can be rolled back afterwards. */
export async function purge(name: TableName, services: LakeServices): Promise<void> {
  const { store } = services;
  await expire(await LakeTable.open(store, name), Infinity, services);
  await store.delete((await store.list(tableKeys.quarantine(name))).map(({ key }) => key));
}

/** Deletes the files that commits made before `beforeMs` replaced. */
export async function expire(start: LakeTable, beforeMs: number, services: LakeServices): Promise<void> {
  checkCatalogIsUsed(start, services.catalog);
  // Expiring is itself a commit, which must not call for another without end.
  const isWorthIt = async (table: LakeTable) => {
    const first = (table.manifest?.expiredThrough ?? 0) + 1;
    const due = (await versionsDue(table, beforeMs)).filter((version) => version <= start.version);
    return due.length > 1 || (due.length === 1 && (await table.manifestAt(first)).action.type !== 'expire');
  };
  let table = start;
  while (await isWorthIt(table)) {
    table = await advance(
      table,
      services.now(),
      ({ manifest }) => {
        const { state, usesCatalog, keepReplacedDays } = manifest!;
        return Promise.resolve({
          action: { type: 'expire' },
          state,
          changes: [],
          usesCatalog,
          keepReplacedDays,
        });
      },
      beforeMs,
    );
  }
  await publishPending(table, services);
}
