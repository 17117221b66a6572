import pMap from 'p-map';
import { sumOf } from '../collections.js';
import { InvalidJobError } from '../errors.js';
import type { LaneProgress } from '../lane/heartbeat.js';
import { readReceipts, rowsReadAt } from '../lane/receipt.js';
import { estimatedRowsOf, type RunPlan } from '../plan/plan.js';
import type { Store } from '../store/store.js';
import { runningSummary } from './build-report.js';
import { startOfRun, type RunRef } from './ids.js';
import { runKeys, warehouseKeys } from './keys.js';
import { readRecord, requireRecord, STORE_CONCURRENCY, writeRecord } from './records.js';
import type { Report, RunSummary } from './report.js';
import { latestRound, readRound } from './round.js';
import { summaryOf } from './summary.js';

/** Ids tell the time only to the second, so a few more runs are read, and ties are ordered by their ends. */
const MOST_TIED = 8;

const concurrently = { concurrency: STORE_CONCURRENCY };

export function recordInHistory(store: Store, summary: RunSummary): Promise<void> {
  return writeRecord(store, warehouseKeys.historyEntry(summary.job.name, summary.runId), summary);
}

/** Newest first. */
export async function listRuns(
  store: Store,
  { job, limit }: { job?: string; limit: number },
): Promise<RunSummary[]> {
  const folders =
    job === undefined
      ? (await store.listFolders(warehouseKeys.history)).map((name) => `${warehouseKeys.history}${name}/`)
      : [warehouseKeys.jobHistory(job)];
  const nameOf = (key: string) => key.slice(key.lastIndexOf('/'));
  const newest = (await pMap(folders, (folder) => store.list(folder, limit + MOST_TIED), concurrently))
    .flat()
    .sort((a, b) => (nameOf(a.key) < nameOf(b.key) ? -1 : 1))
    .slice(0, limit + MOST_TIED);
  const runs = await pMap(newest, ({ key }) => requireRecord<RunSummary>(store, key), concurrently);
  const placeOf = ({ runId, endedAt = 'not yet' }: RunSummary) => startOfRun(runId).toISOString() + endedAt;
  return runs.sort((a, b) => (placeOf(a) > placeOf(b) ? -1 : 1)).slice(0, limit);
}

export interface RunProgress {
  readonly rowsRead: number;
  readonly estimatedRows: number;
  readonly laneCount: number;
  /** Lanes that wait for a connection's limit on readers. */
  readonly waitingLanes: number;
  /** The last sign of life. A run that was killed on a laptop stays `running` until it is swept. */
  readonly updatedAt: string;
}

export type RunStatus = RunRef & { readonly summary: RunSummary } & (
    | { readonly report: Report; readonly progress?: undefined }
    | { readonly report?: undefined; readonly progress: RunProgress }
  );

export function unknownRun(store: Store, runId: string): InvalidJobError {
  return new InvalidJobError(
    `${store.locationOf('')} has no run ${runId}, or the run is still being planned. \`sailfan runs\` lists them.`,
  );
}

export async function readStatus(store: Store, runId: string): Promise<RunStatus> {
  const ref = await latestRound(store, runId);
  const report = await readRecord<Report>(store, runKeys.report(ref));
  if (report) return { ...ref, summary: summaryOf(report), report };
  const plan = await readRecord<RunPlan>(store, runKeys.plan(runId));
  if (!plan) throw unknownRun(store, runId);

  const [round, receipts, beats] = await Promise.all([
    readRound(store, ref),
    readReceipts(store, runId),
    store.list(runKeys.progress(ref)),
  ]);
  const lanes = new Map<number, LaneProgress>();
  for (const { lane, positions, startedAt, durationMs } of receipts) {
    const rowsRead = rowsReadAt(positions);
    lanes.set(lane, { rowsRead, isWaiting: false, updatedAtMs: Date.parse(startedAt) + durationMs });
  }
  await pMap(
    beats,
    async ({ key }) => {
      const lane = parseInt(key.slice(runKeys.progress(ref).length));
      const beat = await requireRecord<LaneProgress>(store, key);
      if (beat.updatedAtMs >= (lanes.get(lane)?.updatedAtMs ?? 0)) lanes.set(lane, beat);
    },
    concurrently,
  );
  const all = [...lanes.values()];
  const updatedAtMs = Math.max(plan.startedAtMs, round.startedAtMs, ...all.map((lane) => lane.updatedAtMs));
  const progress: RunProgress = {
    rowsRead: sumOf(all, (lane) => lane.rowsRead),
    estimatedRows: estimatedRowsOf(plan),
    laneCount: plan.lanes.length,
    waitingLanes: all.filter((lane) => lane.isWaiting).length,
    updatedAt: new Date(updatedAtMs).toISOString(),
  };
  return { ...ref, summary: runningSummary(plan), progress };
}
