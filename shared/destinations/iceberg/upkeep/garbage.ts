import { chunksOf } from '../../../base/collections.js';
import { randomId } from '../../../base/ids.js';
import type { Store } from '../../../contracts/store.js';
import { icebergKeys } from '../../../store/paths.js';
import { readRecord, writeRecord } from '../../../store/records.js';
import { mapInFull } from '../../../store/rules.js';
import type { IcebergTable } from '../table.js';
import { unreachedAmong } from './reach.js';

// A file is deleted in two steps. It is first listed as garbage, with the time since which no new query can have found
// it. Later it is deleted, unless a snapshot reaches it then. So a running query keeps its files, a crash loses track of
// none, and a list that a rival's commit has made wrong does no harm.

const MOST_URIS_IN_A_LIST = 5000;
const TIME_DIGITS = 14;
const REMINDER = '-look-for-orphans';

export interface Garbage {
  readonly uris: readonly string[];
  /** As in `unreachedAmong`. */
  readonly existedAt?: number;
}

interface GarbageList extends Garbage {
  /** A table that is dropped and made again has the same name. */
  readonly tableUuid: string;
}

/** An object in a table's folder of garbage. */
export interface Pending {
  readonly key: string;
  readonly sinceMs: number;
  /** It is no list. It says that commits since then may have left orphans. */
  readonly isReminder: boolean;
}

function prefixAt({ name }: IcebergTable, sinceMs: number): string {
  return icebergKeys.garbage(name) + String(Math.floor(sinceMs)).padStart(TIME_DIGITS, '0');
}

export async function listAsGarbage(
  table: IcebergTable,
  warehouse: Store,
  { uris, existedAt }: Garbage,
  sinceMs: number,
): Promise<void> {
  await mapInFull(chunksOf(uris, MOST_URIS_IN_A_LIST), (chunk) => {
    const list: GarbageList = { tableUuid: table.metadata['table-uuid'], uris: chunk, existedAt };
    return writeRecord(warehouse, `${prefixAt(table, sinceMs)}-${randomId()}.json`, list);
  });
}

export function remindOfOrphans(table: IcebergTable, warehouse: Store): Promise<void> {
  return warehouse.put(prefixAt(table, table.now()) + REMINDER, new Uint8Array(), { durable: false });
}

/** Oldest first. */
export async function pendingGarbage({ name }: IcebergTable, warehouse: Store): Promise<Pending[]> {
  const folder = icebergKeys.garbage(name);
  return (await warehouse.listKeys(folder)).map((key) => ({
    key,
    sinceMs: Number(key.slice(folder.length, folder.length + TIME_DIGITS)),
    isReminder: key.endsWith(REMINDER),
  }));
}

/** Deletes the files of these lists, and then the lists. */
export async function deleteGarbage(
  table: IcebergTable,
  warehouse: Store,
  lists: readonly Pending[],
): Promise<void> {
  const { snapshots = [], 'table-uuid': uuid } = table.metadata;
  for (const { key } of lists) {
    const list = await readRecord<GarbageList>(warehouse, key);
    if (list?.tableUuid === uuid)
      await table.delete(await unreachedAmong(table, list.uris, snapshots, list.existedAt));
    await warehouse.delete([key]);
  }
}
