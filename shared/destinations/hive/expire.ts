import type { TableVersion } from '../../contracts/lake.js';
import type { LakeServices } from '../../contracts/services.js';
import { folderOfKey, tableKeys } from '../../store/paths.js';
import { mapConcurrently, requireRecord, writeRecord } from '../../store/records.js';
import { advance, unchanged, versionsDue } from './advance.js';
import type { LakeTable } from './lake-table.js';
import { versionOf } from './listing.js';
import type { Manifest } from './manifest.js';
import { publishPending } from './publish.js';
import { abortLostRewrites, stagedRewrites } from './rewritten-files.js';

/** Deletes the files that commits made before `beforeMs` replaced, and those that killed rewrites staged. */
export async function expire(start: LakeTable, beforeMs: number, services: LakeServices): Promise<void> {
  // Expiring is itself a commit, which must not call for another without end.
  const isWorthIt = async (table: LakeTable) => {
    const first = (table.manifest?.expiredThrough ?? 0) + 1;
    const due = (await versionsDue(table, beforeMs)).filter((version) => version <= start.version);
    return due.length > 1 || (due.length === 1 && (await table.manifestAt(first)).action.type !== 'expire');
  };
  const hasRewrites = (await stagedRewrites(start)).length > 0;
  let table = start;
  while ((hasRewrites && table === start) || (await isWorthIt(table)))
    table = await advance(
      table,
      services.now(),
      async (newest) => unchanged(newest, { type: 'expire' }),
      beforeMs,
    );
  await publishPending(table, services);
  if (hasRewrites) await abortLostRewrites(table);
}

/**
 * Expires every version, and empties those up to the newest chosen one of partition paths and watermarks. Their
 * keys stay taken, so the log still works as a compare-and-swap.
 */
export async function forgetVersions(
  start: LakeTable,
  isChosen: (version: TableVersion) => boolean | Promise<boolean>,
  services: LakeServices,
): Promise<void> {
  const { store, name } = start;
  const read = (key: string) => requireRecord<Manifest>(store, key);
  const keys = await store.listKeys(folderOfKey(tableKeys.manifest(name, 1)));
  const versions = await mapConcurrently(keys, async (key) => {
    const manifest = await read(key);
    return {
      key,
      version: manifest.version,
      isChosen: manifest.version <= start.version && (await isChosen(versionOf(manifest))),
    };
  });
  versions.sort((a, b) => a.version - b.version);
  const last = versions.findLastIndex((each) => each.isChosen);
  if (last < 0) return;

  // The newest version is the table itself, so a later one must take over before it can be emptied.
  const table = await advance(start, services.now(), async (newest) => unchanged(newest, { type: 'expire' }));
  await expire(table, Infinity, services);
  const empty = async ({ key }: { key: string }) => writeRecord(store, key, emptied(await read(key)));
  // The chosen one goes last, so that a repeat finishes what a crash cut short.
  await mapConcurrently(versions.slice(0, last), empty);
  await empty(versions[last]!);
}

function emptied({ action, state, ...manifest }: Manifest): Manifest {
  return {
    ...manifest,
    action:
      action.type === 'write'
        ? { ...action, notes: [] }
        : action.type === 'rollback'
          ? { ...action, restores: [] }
          : action,
    state: { ...state, watermarks: [] },
    root: { entries: [] },
    changes: [],
    // A slow publisher that starts over can no longer tell which partitions it may have undone, so it sets them all.
    joinsCatalog: true,
  };
}
