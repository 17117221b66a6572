import type { TableDraft } from '../../contracts/destination.js';
import { partitionValues } from '../../transform/partition-path.js';
import { isPastRetention, PERIOD } from '../../transform/retention.js';
import type { LakeTable } from './lake-table.js';

/** As in `20270103` or `2027010305`, from a `--var`. It could be an id, so it never gives an age. */
const COMPACT_DATE = /^20\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d)?$/;

/** The old partitions of this job. Those under another fixed value, such as `region=us`, are another's. */
export async function partitionsPastRetention(
  table: LakeTable,
  target: TableDraft,
  nowMs: number,
): Promise<string[]> {
  if (target.writer.retainDays === undefined) return [];
  // A level that tells the time changes from run to run, so any value there is this job's.
  const own = target.writer.partition.map(({ value, isTimed }) =>
    isTimed || PERIOD.test(value) || COMPACT_DATE.test(value) ? undefined : value,
  );
  const isOwn = (path: string) =>
    partitionValues(path).every((value, level) => (own[level] ?? value) === value);
  const sharedLevels = own.includes(undefined) ? own.indexOf(undefined) : own.length;
  const partitions = await table.partitionsUnder(
    target.partition.split('/').slice(0, sharedLevels).join('/'),
  );
  return partitions
    .filter(
      ([path, { readAtMs }]) =>
        readAtMs > 0 && isOwn(path) && isPastRetention(target.writer, path, readAtMs, nowMs),
    )
    .map(([path]) => path);
}
