import { TransientError } from '../../../base/errors.js';
import { DAY_MS } from '../../../base/time.js';
import type { Store } from '../../../contracts/store.js';
import { noteOfRollback } from '../foreign-rollback.js';
import { ancestryOf, type Snapshot, type TableMetadata, type TableUpdate } from '../format/metadata.js';
import type { IcebergTable } from '../table.js';
import { deleteGarbage, listAsGarbage, pendingGarbage } from './garbage.js';
import { deleteUnusedOverlaps, findOrphans } from './orphans.js';
import { filesReachedBy, unreachedAmong } from './reach.js';

const MOST_TRIES = 20;
/** Another engine may yet publish a snapshot that it has staged. Iceberg's own expiry gives it this long. */
const STAGED_SNAPSHOT_MS = 5 * DAY_MS;

/** Why sailfan deletes none of this table's old snapshots or files, as a clause. Undefined if it may. */
export function whyNothingExpires({ catalog, metadata }: IcebergTable): string | undefined {
  if (catalog.maintainsTables) return 'its catalog expires snapshots and deletes their files itself';
  if (metadata.properties?.['gc.enabled']?.toLowerCase() === 'false')
    return 'its property gc.enabled is false';
  return undefined;
}

/**
 * The snapshots that must stay, each with the name of a tag or a branch that holds it. A branch holds its newest
 * snapshot, and those that `main` does not have.
 */
export function heldSnapshotsOf(metadata: TableMetadata): Map<bigint, string> {
  const parents = new Map(
    metadata.snapshots?.map((each) => [each['snapshot-id'], each['parent-snapshot-id']]),
  );
  const onMain = new Set(ancestryOf(metadata).map((snapshot) => snapshot['snapshot-id']));
  const held = new Map<bigint, string>();
  for (const [name, { type, 'snapshot-id': head }] of Object.entries(metadata.refs ?? {})) {
    held.set(head, name);
    if (type === 'tag') continue;
    for (let id = parents.get(head); id !== undefined && !onMain.has(id); id = parents.get(id))
      held.set(id, name);
  }
  return held.set(metadata['current-snapshot-id'] ?? -1n, 'main');
}

/**
 * Removes the chosen snapshots, and deletes all that only they reached, with sailfan's orphans and what earlier expiries
 * have left for running queries. Files that were replaced after `beforeMs` are left for a later call. `choose` is asked
 * again after a lost race. A repeat finishes what a crash cut short.
 *
 * It passes over `heldSnapshotsOf` the table, and does nothing if there is a reason `whyNothingExpires`. The table
 * that it returns shows which snapshots are left.
 */
export async function expireSnapshots(
  start: IcebergTable,
  warehouse: Store,
  choose: (table: IcebergTable) => readonly Snapshot[] | Promise<readonly Snapshot[]>,
  beforeMs = Infinity,
): Promise<IcebergTable> {
  for (let table = start, tries = 0; tries < MOST_TRIES; table = await table.reload(), tries++) {
    if (whyNothingExpires(table)) return table;
    if (!(await tryToExpire(table, warehouse, await choose(table)))) continue;
    await findOrphans(table, warehouse);
    await deleteUnusedOverlaps(table, warehouse);
    const pending = await pendingGarbage(table, warehouse);
    const newest = await table.reload();
    const due = pending.filter(({ isReminder, sinceMs }) => !isReminder && sinceMs < beforeMs);
    await deleteGarbage(newest, warehouse, due);
    return newest;
  }
  throw new TransientError(`Other writers keep committing to ${start.label} first.`);
}

/** Removes snapshots, and lists their files as garbage. Undefined if a rival was first. */
export async function tryToExpire(
  table: IcebergTable,
  warehouse: Store,
  chosen: readonly Snapshot[],
): Promise<IcebergTable | undefined> {
  const held = heldSnapshotsOf(table.metadata);
  const leaving = chosen.filter((snapshot) => !held.has(snapshot['snapshot-id']));
  if (leaving.length === 0) return table;
  const ids = leaving.map((snapshot) => snapshot['snapshot-id']);
  const staying = table.metadata.snapshots!.filter((snapshot) => !ids.includes(snapshot['snapshot-id']));
  const existedAt = Math.max(...leaving.map((snapshot) => snapshot['sequence-number']));
  const uris = await unreachedAmong(table, await filesReachedBy(table, leaving), staying, existedAt);
  const replacedAt = replacementTimesOf(table.metadata);
  const sinceMs = Math.max(...ids.map((id) => replacedAt.get(id) ?? table.now()));
  await listAsGarbage(table, warehouse, { uris, existedAt }, sinceMs);
  const note = await noteOfRollback(table);
  const updates: TableUpdate[] = note ? [{ action: 'set-properties', updates: note }] : [];
  return table.update([...updates, { action: 'remove-snapshots', 'snapshot-ids': ids }]);
}

/** When each snapshot last stopped being the one that queries see. One that they never saw has no time. */
function replacementTimesOf(metadata: TableMetadata): Map<bigint, number> {
  const times = new Map<bigint, number>();
  for (const { 'parent-snapshot-id': parent, 'timestamp-ms': atMs } of ancestryOf(metadata))
    if (parent) times.set(parent, atMs);
  // The log also has rollbacks, but an expiry may have cut it short.
  const log = metadata['snapshot-log'] ?? [];
  log.slice(1).forEach((next, at) => times.set(log[at]!['snapshot-id'], next['timestamp-ms']));
  times.delete(metadata['current-snapshot-id'] ?? -1n);
  return times;
}

/** Those, and any past the newest `keepCount`, that the table's own settings do not keep. Newest first. */
export function snapshotsReplacedBefore(
  table: IcebergTable,
  beforeMs: number,
  keepCount = Infinity,
): Snapshot[] {
  const { metadata } = table;
  const { properties = {}, refs = {}, snapshots = [] } = metadata;
  const mostOf = (setting: 'min-snapshots-to-keep' | 'max-snapshot-age-ms') =>
    Math.max(
      Number(properties[`history.expire.${setting}`]) || 0,
      ...Object.values(refs).map((ref) => Number(ref[setting] ?? 0)),
    );
  const [leastCount, leastAgeMs] = [mostOf('min-snapshots-to-keep'), mostOf('max-snapshot-age-ms')];
  const [held, replacedAt, nowMs] = [heldSnapshotsOf(metadata), replacementTimesOf(metadata), table.now()];
  return snapshots
    .toSorted((a, b) => b['sequence-number'] - a['sequence-number'])
    .filter(({ 'snapshot-id': id, 'timestamp-ms': madeAtMs }, newerCount) => {
      if (held.has(id) || newerCount < leastCount || nowMs - madeAtMs < leastAgeMs) return false;
      const isTooOld = (replacedAt.get(id) ?? madeAtMs + STAGED_SNAPSHOT_MS) < beforeMs;
      return isTooOld || (newerCount > keepCount && replacedAt.has(id));
    });
}
