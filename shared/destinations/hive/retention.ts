import { DAY_MS } from '../../base/time.js';
import type { Target } from '../../engine/plan/plan.js';
import { partitionValues } from '../../transform/partition-path.js';
import type { LakeTable } from './lake-table.js';

const PERIOD = /^(\d{4})-(\d\d)(?:-(\d\d))?(?:-\d\d)?$/;
/** As in `20270103` or `2027010305`, from a `--var`. It could be an id, so it never gives an age. */
const COMPACT_DATE = /^20\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d)?$/;

/** The end of the day, or of the month, that a partition value such as `2027-01-03` names. */
function endOfPeriodMs(value: string): number | undefined {
  const match = PERIOD.exec(value);
  if (!match) return undefined;
  const [year, month] = [Number(match[1]), Number(match[2]) - 1];
  return match[3] === undefined ? Date.UTC(year, month + 1) : Date.UTC(year, month, Number(match[3]) + 1);
}

/**
 * Says whether `retain_days` has run out for a partition. Its age is that of the first date in its path
 * or, if it has none, of its last write.
 */
export function isPastRetention(
  target: Target,
  partition: string,
  writtenAtMs: number,
  nowMs: number,
): boolean {
  const { retainDays } = target.writer;
  if (retainDays === undefined || partition === '') return false;
  const dated = partitionValues(partition)
    .map(endOfPeriodMs)
    .find((end) => end !== undefined);
  return (dated ?? writtenAtMs) <= nowMs - retainDays * DAY_MS;
}

/** The old partitions of this job. Those under another fixed value, such as `region=us`, are another's. */
export async function partitionsPastRetention(
  table: LakeTable,
  target: Target,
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
      ([path, { readAtMs }]) => readAtMs > 0 && isOwn(path) && isPastRetention(target, path, readAtMs, nowMs),
    )
    .map(([path]) => path);
}
