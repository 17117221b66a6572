import { chunksOf } from '../../../base/collections.js';
import { randomId } from '../../../base/ids.js';
import type { Store } from '../../../contracts/store.js';
import { icebergKeys } from '../../../store/paths.js';
import { readRecord, writeRecord } from '../../../store/records.js';
import { mapInFull } from '../../../store/rules.js';
import type { IcebergTable } from '../table.js';
import { unreachedAmong } from './reach.js';

// A file is deleted in two steps. It is first listed as garbage, with a time. After that time it is deleted, unless a
// snapshot reaches it then. So a running query keeps its files, a crash loses track of none, and a list that a rival's
// commit has made wrong does no harm.

const MOST_URIS_IN_A_LIST = 5000;
const TIME_DIGITS = 14;

export interface Garbage {
  readonly uris: readonly string[];
  /** As in `unreachedAmong`. Absent for orphans, which a commit that is under way may yet name. */
  readonly existedAt?: number;
}

interface GarbageList extends Garbage {
  /** A table that is dropped and made again has the same name. */
  readonly tableUuid: string;
}

export async function listAsGarbage(
  table: IcebergTable,
  warehouse: Store,
  { uris, existedAt }: Garbage,
  dueMs: number,
): Promise<void> {
  const prefix = icebergKeys.garbage(table.name) + String(Math.floor(dueMs)).padStart(TIME_DIGITS, '0');
  await mapInFull(chunksOf(uris, MOST_URIS_IN_A_LIST), (chunk) => {
    const list: GarbageList = { tableUuid: table.metadata['table-uuid'], uris: chunk, existedAt };
    return writeRecord(warehouse, `${prefix}-${randomId()}.json`, list);
  });
}

/**
 * Deletes the garbage that is due by a time, oldest first. `table` must be a version that was loaded just now.
 * With `mostLists`, the rest is left for a later call.
 */
export async function deleteGarbage(
  table: IcebergTable,
  warehouse: Store,
  { dueByMs, mostLists }: { dueByMs: number; mostLists?: number },
): Promise<void> {
  const folder = icebergKeys.garbage(table.name);
  for (const key of await warehouse.listKeys(folder, mostLists)) {
    if (Number(key.slice(folder.length, folder.length + TIME_DIGITS)) > dueByMs) return;
    const list = await readRecord<GarbageList>(warehouse, key);
    if (list?.tableUuid === table.metadata['table-uuid']) {
      const { snapshots = [] } = table.metadata;
      await table.delete(await unreachedAmong(table, list.uris, snapshots, list.existedAt));
    }
    await warehouse.delete([key]);
  }
}
