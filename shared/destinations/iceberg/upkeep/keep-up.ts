import { DAY_MS, HOUR_MS } from '../../../base/time.js';
import type { Upkeep } from '../../../contracts/destination.js';
import type { Store } from '../../../contracts/store.js';
import type { Snapshot } from '../format/metadata.js';
import type { IcebergTarget } from '../spec.js';
import { isRolledBackByOthers } from '../foreign-rollback.js';
import type { IcebergTable } from '../table.js';
import { compact } from './compact.js';
import { snapshotsReplacedBefore, tryToExpire, whyNothingExpires } from './expire.js';
import { deleteGarbage, pendingGarbage, remindOfOrphans } from './garbage.js';
import { keepMetadataSmall } from './metadata-size.js';
import { deleteUnusedOverlaps, findOrphans } from './orphans.js';

/** The files of an expired snapshot serve only running queries, and Athena lets none run for longer than this. */
const LONGEST_QUERY_MS = 4 * HOUR_MS;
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

  if (upkeep.hasChanged && start.catalog.maintainsTables) await keepMetadataSmall(start);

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

/** The snapshots that are too old or too many for the writer. */
function snapshotsDue(table: IcebergTable, { writer }: IcebergTarget): Snapshot[] {
  const { keepSnapshots } = writer.iceberg!;
  const beforeMs = table.now() - writer.keepReplacedDays * DAY_MS + 1;
  const due = snapshotsReplacedBefore(table, beforeMs, keepSnapshots);
  // An expiry is a commit of its own, so a busy table lets a few snapshots gather.
  const isWorthIt = due.length > keepSnapshots / 5 || snapshotsReplacedBefore(table, beforeMs).length > 0;
  return isWorthIt ? due.slice(-MOST_SNAPSHOTS_AT_ONCE) : [];
}
