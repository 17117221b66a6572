import { digestOf } from '../../base/ids.js';
import type { Job } from '../../contracts/job.js';
import type { Report, RunSummary } from '../../contracts/report.js';

/** Leaves out all that grows with the run's tables and lanes. */
export function summaryOf(run: RunSummary): RunSummary {
  const { status, runId, job, trigger, at, startedAt, endedAt, rows, parallelism, tableCounts } = run;
  const { vars, workId, sizeBytes, modelledCostUsd, isResumable, error, errorName } = run;
  return {
    ...{ status, runId, job, trigger, at, startedAt, endedAt, rows, parallelism, tableCounts },
    ...{ vars, workId, sizeBytes, modelledCostUsd, isResumable, error, errorName },
  };
}

/** What to tell people of a failed run that may have changed something all the same. */
export function partialChangeOf({ tables }: Report): string | undefined {
  const partial = tables.filter((table) => table.isUnpublished);
  if (partial.some((table) => table.sink)) return 'Rows of this run may already show at the destination.';
  return partial.length > 0 ? 'Queries may see a part of the change until it is published.' : undefined;
}

/** Equal for two runs of one job version that have the same window and the same variables. */
export function workIdOf({ version, time, readers, writers }: Job): string {
  return digestOf([version, time.windowStart, time.windowEnd, readers, writers]);
}
