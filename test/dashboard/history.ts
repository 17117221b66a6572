import pMap from 'p-map';
import { newRunId } from '../../shared/base/ids.js';
import { HOUR_MS } from '../../shared/base/time.js';
import type { RunSummary } from '../../shared/contracts/report.js';
import type { Store } from '../../shared/contracts/store.js';
import { storeRecentRuns } from '../../shared/engine/run/recent.js';
import { warehouseKeys } from '../../shared/store/paths.js';
import { writeRecord } from '../../shared/store/records.js';

/** A made-up run that took a minute. */
export function summaryAt(
  job: string,
  atMs: number,
  status: 'succeeded' | 'failed' = 'succeeded',
): RunSummary {
  const at = new Date(atMs).toISOString();
  const read = 1000 + ((atMs / HOUR_MS) % 7) * 100;
  return {
    ...{
      status,
      runId: newRunId(new Date(atMs), job),
      job: { name: job, version: '0' },
      trigger: 'schedule',
    },
    ...{ at, startedAt: at, endedAt: new Date(atMs + 60_000).toISOString() },
    rows: { read, written: read, dirty: 0, filtered: 0, variance: 0 },
    parallelism: { reader: 1, writer: 1 },
    tableCounts: status === 'failed' ? { committed: 0, failed: 1 } : { committed: 1, failed: 0 },
    ...{ sizeBytes: 40 * read, modelledCostUsd: 0.001, isResumable: false },
    error: status === 'failed' ? 'The server closed the connection.' : undefined,
  };
}

/** Stores one run of a job for each hour up to `lastMs`, as those runs would have left the history. */
export async function storeHourlyRuns(
  store: Store,
  job: string,
  runCount: number,
  lastMs: number,
): Promise<void> {
  const summaries = Array.from({ length: runCount }, (_, back) => summaryAt(job, lastMs - back * HOUR_MS));
  await pMap(
    summaries,
    (run) => writeRecord(store, warehouseKeys.historyEntry(job, run.runId), run, { durable: false }),
    { concurrency: 8 },
  );
  await storeRecentRuns(store, job);
}
