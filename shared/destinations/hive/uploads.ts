import pMap from 'p-map';
import { groupBy, unique } from '../../base/collections.js';
import type { RunTable } from '../../contracts/destination.js';
import type { Store } from '../../contracts/store.js';
import { ownerOfFile, runKeys, tableKeys } from '../../store/paths.js';
import { readRecord, STORE_CONCURRENCY } from '../../store/records.js';
import { ownCommit } from './commit.js';
import { LakeTable } from './lake-table.js';
import { addedFiles } from './manifest.js';
import type { HiveSpec } from './placement.js';

const concurrently = { concurrency: STORE_CONCURRENCY };

/** Aborts the uploads of one run's lost attempts and failed commits. A committed file can still be an upload, and stays. */
export async function abortUploads(tables: readonly RunTable<HiveSpec>[], store: Store): Promise<void> {
  const uploads = groupBy(
    (await pMap(await foldersOf(tables, store), (folder) => store.listStaged(folder), concurrently)).flat(),
    ({ key }) => JSON.stringify(ownerOfFile(key)),
  );
  for (const runTable of tables) {
    const { runId, table, target } = runTable;
    const own = uploads.get(JSON.stringify({ runId, table }));
    if (!own) continue;
    const manifest = await ownCommit(await LakeTable.open(store, target.name), runTable);
    const committed = new Set((manifest ? addedFiles(manifest) : []).map(({ key }) => key));
    const leftovers = own.filter(({ key }) => !committed.has(key));
    await pMap(leftovers, (upload) => store.abort(upload), concurrently);
  }
}

/** Where the tables' lanes can have staged files. A listing of the whole warehouse would grow with every other job. */
async function foldersOf(tables: readonly RunTable<HiveSpec>[], store: Store): Promise<string[]> {
  const followers = tables.filter(({ target }) => target.catalog && target.writer.mode === 'append');
  const notes = followers[0] ? await store.listKeys(runKeys.otherFolders(followers[0].runId)) : [];
  const others = await pMap(notes, (key) => readRecord<{ folder: string }>(store, key), concurrently);
  return unique([
    ...tables.flatMap(({ target: { name, spec, writer } }) =>
      spec.layout === 'versions' && writer.mode !== 'append'
        ? tableKeys.versions(name)
        : tableKeys.plain(name),
    ),
    ...followers.map(({ target }) => tableKeys.versions(target.name)),
    ...others.flatMap((other) => other?.folder ?? []),
  ]);
}
