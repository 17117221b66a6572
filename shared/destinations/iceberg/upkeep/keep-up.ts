import { DAY_MS, HOUR_MS } from '../../../base/time.js';
import type { Upkeep } from '../../../contracts/destination.js';
import type { Store } from '../../../contracts/store.js';
import type { Snapshot } from '../format/metadata.js';
import type { IcebergTarget } from '../spec.js';
import { isRolledBackByOthers } from '../foreign-rollback.js';
import type { IcebergTable } from '../table.js';
import { compact } from './compact.js';
import { heldSnapshotsOf, replacementTimesOf, tryToExpire, whyNothingExpires } from './expire.js';
import { deleteGarbage, pendingGarbage, remindOfOrphans } from './garbage.js';
import { deleteUnusedOverlaps, findOrphans } from './orphans.js';

/** The files of an expired snapshot serve only running queries, and Athena lets none run for longer than this. */
const LONGEST_QUERY_MS = 4 * HOUR_MS;
/** Another engine may yet publish a snapshot that it has staged. Iceberg's own expiry gives it this long. */
const STAGED_SNAPSHOT_MS = 5 * DAY_MS;
const MOST_SNAPSHOTS_AT_ONCE = 100;
const MOST_LISTS_AT_ONCE = 100;

/** A table's upkeep after a run. Each part tries once: after a lost race, the rival's run or the next one takes it up. */
export async function keepUp(
  start: IcebergTable,
  target: IcebergTarget,
  upkeep: Upkeep,
  warehouse: Store,
): Promise<void> {
  // An expiry would wipe out the only sign that the table's state is ahead of its rows.
  if (await isRolledBackByOthers(start)) return;
  const keptMs = target.writer.keepReplacedDays * DAY_MS;
  const mayDelete = !whyNothingExpires(start);
  const pending = await pendingGarbage(start, warehouse);

  // Looking for orphans lists the whole table, so it is done at most once a day, and only after a change.
  const reminders = pending.filter(({ isReminder }) => isReminder);
  const isLookDue = reminders.some(({ sinceMs }) => start.now() - sinceMs >= DAY_MS);
  if (isLookDue) await warehouse.delete(reminders.map(({ key }) => key));
  if (upkeep.hasChanged && (isLookDue || reminders.length === 0)) await remindOfOrphans(start, warehouse);
  if (isLookDue && mayDelete) await findOrphans(start, warehouse);

  let table = start;
  try {
    if (upkeep.hasChanged && !table.catalog.maintainsTables) table = await compact(table, target, upkeep);
  } finally {
    // A file that cannot be compacted must not keep snapshots from expiring.
    if (mayDelete) {
      const expired = (await tryToExpire(table, warehouse, snapshotsDue(table, target))) ?? table;
      const lists = expired === table ? pending : await pendingGarbage(table, warehouse);
      const beforeMs = table.now() - Math.min(keptMs, LONGEST_QUERY_MS);
      const due = lists.filter(({ isReminder, sinceMs }) => !isReminder && sinceMs <= beforeMs);
      await deleteGarbage(expired, warehouse, due.slice(0, MOST_LISTS_AT_ONCE));
    }
  }
  if (isLookDue) await deleteUnusedOverlaps(table, warehouse);
}

/** The snapshots that are too old or too many for the writer, and that the table's own settings do not keep. */
function snapshotsDue(table: IcebergTable, { writer }: IcebergTarget): Snapshot[] {
  const { metadata } = table;
  const { properties = {}, refs = {}, snapshots = [] } = metadata;
  const { keepSnapshots } = writer.iceberg!;
  const [nowMs, keptMs] = [table.now(), writer.keepReplacedDays * DAY_MS];
  const mostOf = (setting: 'min-snapshots-to-keep' | 'max-snapshot-age-ms') =>
    Math.max(
      Number(properties[`history.expire.${setting}`]) || 0,
      ...Object.values(refs).map((ref) => Number(ref[setting] ?? 0)),
    );
  const [leastCount, leastAgeMs] = [mostOf('min-snapshots-to-keep'), mostOf('max-snapshot-age-ms')];
  const [held, replacedAt] = [heldSnapshotsOf(metadata), replacementTimesOf(metadata)];

  const isTooOld = ({ 'snapshot-id': id, 'timestamp-ms': madeAtMs }: Snapshot) =>
    nowMs - (replacedAt.get(id) ?? madeAtMs + STAGED_SNAPSHOT_MS) >= keptMs;
  const due = snapshots
    .toSorted((a, b) => b['sequence-number'] - a['sequence-number'])
    .filter((snapshot, newerCount) => {
      const { 'snapshot-id': id, 'timestamp-ms': madeAtMs } = snapshot;
      if (held.has(id) || newerCount < leastCount || nowMs - madeAtMs < leastAgeMs) return false;
      return isTooOld(snapshot) || (newerCount > keepSnapshots && replacedAt.has(id));
    });
  // An expiry is a commit of its own, so a busy table lets a few snapshots gather.
  return due.some(isTooOld) || due.length > keepSnapshots / 5 ? due.slice(-MOST_SNAPSHOTS_AT_ONCE) : [];
}
