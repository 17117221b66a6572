import { DAY_MS } from '../base/time.js';
import type { Writer } from '../contracts/job.js';
import { partitionValues } from './partition-path.js';

export const PERIOD = /^(\d{4})-(\d\d)(?:-(\d\d))?(?:-\d\d)?$/;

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
  { retainDays }: Writer,
  partition: string,
  writtenAtMs: number,
  nowMs: number,
): boolean {
  if (retainDays === undefined || partition === '') return false;
  const dated = partitionValues(partition)
    .map(endOfPeriodMs)
    .find((end) => end !== undefined);
  return (dated ?? writtenAtMs) <= nowMs - retainDays * DAY_MS;
}
