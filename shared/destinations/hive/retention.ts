import type { TableDraft } from '../../contracts/destination.js';
import { partitionValues } from '../../transform/partition-path.js';
import { isPastRetention, runTimeLevels } from '../../transform/retention.js';
import type { LakeTable } from './lake-table.js';

/** The old partitions of this job. Those under another fixed value, such as `region=us`, are another's. */
export async function partitionsPastRetention(
  table: LakeTable,
  target: TableDraft,
  nowMs: number,
): Promise<string[]> {
  if (target.writer.retainDays === undefined) return [];
  // A level that tells the time changes from run to run, so any value there is this job's.
  const isTime = runTimeLevels(target, nowMs);
  const own = target.writer.partition.map(({ value }, level) => (isTime[level] ? undefined : value));
  const isOwn = (path: string) =>
    partitionValues(path).every((value, level) => (own[level] ?? value) === value);
  const sharedLevels = own.includes(undefined) ? own.indexOf(undefined) : own.length;
  const partitions = await table.partitionsUnder(
    target.partition.split('/').slice(0, sharedLevels).join('/'),
  );
  return partitions
    .filter(
      ([path, { readAtMs }]) => readAtMs > 0 && isOwn(path) && isPastRetention(target, path, readAtMs, nowMs),
    )
    .map(([path]) => path);
}
