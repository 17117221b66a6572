import { DAY_MS } from '../base/time.js';
import type { TableDraft } from '../contracts/destination.js';
import { endDayOf, type PartitionTuple } from './hidden-partitions.js';
import { partitionValues } from './partition-path.js';

const PERIOD = /^(\d{4})-(0[1-9]|1[0-2])(?:-([0-3]\d))?(?:-\d\d)?$/;
/** As in `20270103` or `2027010305`. It has other readings, so it never gives an age. */
const COMPACT_DATE = /^(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:\d\d)?$/;
/** A fixed level that a `--var` fills in is taken for a date only this near the run's own time. */
const NEAR_MS = 400 * DAY_MS;

type Partitioning = Pick<TableDraft, 'writer' | 'partitionKeys' | 'watermarks'>;

/** The end of the day, or of the month, that a partition value such as `2027-01-03` names. */
function endOfPeriodMs(value: string, pattern = PERIOD): number | undefined {
  const match = pattern.exec(value);
  if (!match) return undefined;
  const [year, month] = [Number(match[1]), Number(match[2]) - 1];
  return match[3] === undefined ? Date.UTC(year, month + 1) : Date.UTC(year, month, Number(match[3]) + 1);
}

/** For each fixed level, whether it tells when a run took place, and so changes from run to run. */
export function runTimeLevels({ writer }: Partitioning, nowMs: number): boolean[] {
  return writer.partition.map(({ value, isTimed }) => {
    const endMs = endOfPeriodMs(value) ?? endOfPeriodMs(value, COMPACT_DATE) ?? Infinity;
    return isTimed ?? Math.abs(endMs - nowMs) <= NEAR_MS;
  });
}

/** For each level of `partition_by`, whether it holds a time from the rows themselves. */
export function rowTimeLevels({ writer, partitionKeys }: Partitioning): boolean[] {
  const keys = partitionKeys.slice(writer.partition.length);
  return writer.partitionBy.map(({ unit }, level) => unit !== undefined || keys[level]!.type.kind === 'date');
}

/** Whether a run copies a table's row only when it changes, so that the run's date says nothing of the row's age. */
export function copiesChangedRows({ watermarks }: Partitioning): boolean {
  // Files and topics have no column to follow, and give a word in brackets.
  return watermarks.some(({ to }) => !to.column.startsWith('('));
}

/**
 * Says whether `retain_days` has run out for a partition. Its age is that of the first level that is known to be
 * a time or, if it has none, of its last write. A value that only looks like a date, as SKU 1234-05 does, is no age.
 */
export function isPastRetention(
  table: Partitioning,
  partition: string,
  writtenAtMs: number,
  nowMs: number,
): boolean {
  const { retainDays, iceberg, partitionBy } = table.writer;
  if (retainDays === undefined || partition === '') return false;
  const byRows = copiesChangedRows(table);
  const isTime = [...runTimeLevels(table, nowMs).map((is) => is && !byRows), ...rowTimeLevels(table)];
  const values = iceberg ? (JSON.parse(partition) as PartitionTuple) : partitionValues(partition);
  const dated = values
    .map((value, level) => {
      if (!isTime[level] || value === null) return undefined;
      return iceberg ? endDayOf(partitionBy[level]!, value) * DAY_MS : endOfPeriodMs(value);
    })
    .find((end) => end !== undefined);
  // Rows whose own time is NULL have no age.
  if (dated === undefined && byRows) return false;
  return (dated ?? writtenAtMs) <= nowMs - retainDays * DAY_MS;
}
