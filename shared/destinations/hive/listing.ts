import pMap from 'p-map';
import { sumOf } from '../../base/collections.js';
import type { LakeFile, PlacedFile, TableVersion, VersionAction } from '../../contracts/lake.js';
import type { Store, StoredObject } from '../../contracts/store.js';
import { folderOfKey, ownerOfFile, tableKeys, warehouseKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import type { LakeTable } from './lake-table.js';
import { filesOnlyIn, partitionOfSlice, type Action, type StoredFile, type Manifest } from './manifest.js';

// Manifests and slices, in the words of the Lake contract.

export function filesOfSlice(name: string, files: readonly StoredFile[]): LakeFile[] {
  const partition = partitionOfSlice(name);
  const runId = name.slice(partition.length + 1);
  return files.map(({ key, sizeBytes, rowCount, lineageId }) => ({
    key,
    sizeBytes,
    rowCount,
    lineageId,
    partition,
    runId,
  }));
}

export function versionOf({ version, committedAtMs, action, state, changes }: Manifest): TableVersion {
  const slices = changes.filter((change) => change.kind === 'slice');
  const added = slices.flatMap(({ name, before, after }) => filesOfSlice(name, filesOnlyIn(after, before)));
  const removed = slices.flatMap(({ name, before, after }) => filesOfSlice(name, filesOnlyIn(before, after)));
  return {
    version,
    committedAtMs,
    action: actionOf(action),
    notes: action.type === 'write' ? action.notes : [],
    state,
    added,
    removed,
    rowsAdded: sumOf(added, (file) => file.rowCount),
    rowsRemoved: sumOf(removed, (file) => file.rowCount),
  };
}

function actionOf(action: Action): VersionAction {
  if (action.type === 'write') return { type: action.type, runId: action.runId, job: action.job };
  if (action.type === 'compact') return { type: action.type };
  return action.type === 'rollback' ? { type: action.type, undoes: action.undoes } : action;
}

export async function foreignFiles({ store, name }: LakeTable): Promise<PlacedFile[]> {
  const plain = tableKeys.plain(name);
  const asides = (await store.listFolders(warehouseKeys.foreign)).map(
    (version) => tableKeys.foreignFolder(Number(version)) + plain,
  );
  const found = await pMap(
    [plain, ...asides],
    async (folder) =>
      (await dataFilesIn(store, folder))
        .filter(({ key }) => !ownerOfFile(key))
        .map((file) => ({ ...file, partition: folderOfKey(file.key).slice(folder.length, -1) })),
    { concurrency: STORE_CONCURRENCY },
  );
  return found.flat();
}

/** Query engines skip names that begin with `_` or `.`. */
export async function dataFilesIn(store: Store, folder: string): Promise<StoredObject[]> {
  const objects = await store.list(folder);
  return objects.filter(
    ({ key, sizeBytes }) => sizeBytes > 0 && !/(^|\/)[_.]/.test(key.slice(folder.length)),
  );
}
