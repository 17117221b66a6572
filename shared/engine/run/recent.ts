import { SailfanError } from '../../base/errors.js';
import { MINUTE_MS, notAfter } from '../../base/time.js';
import type { RunSummary } from '../../contracts/report.js';
import type { Store } from '../../contracts/store.js';
import type { Schedule } from '../../job/schedule.js';
import { runOfHistoryEntry, warehouseKeys } from '../../store/paths.js';
import { readRecord, requireRecord, writeRecord } from '../../store/records.js';
import { readJobVersion } from './job-versions.js';

export const RECENT_RUNS = 12;

export interface RecentRuns {
  /** Newest first. */
  readonly runs: readonly RunSummary[];
  /** The success with the latest logical time, however many runs have come since. */
  readonly freshest?: RunSummary;
  /** That of the newest run's version of the job. */
  readonly schedule?: Schedule;
}

/** Ids tell the time only to the second, so ties are ordered by their ends. */
export function newestFirst(runs: readonly RunSummary[]): RunSummary[] {
  const placed = runs.map((run) => ({
    run,
    place: run.runId.split('-', 1)[0]! + (run.endedAt ?? 'not yet'),
  }));
  return placed.sort((a, b) => (a.place > b.place ? -1 : 1)).map(({ run }) => run);
}

/** A run for a time to come must not stay the latest until then. */
export function rankedTimeOf({ at, startedAt, endedAt }: RunSummary): string {
  return notAfter(at, Date.parse(endedAt ?? startedAt) + MINUTE_MS);
}

/** Whether the summary can no longer change. */
export function isFinal({ status, isResumable }: RunSummary): boolean {
  return status !== 'running' && !isResumable;
}

/**
 * The newest runs in one job's folder of the history, as a rule in two requests. The listing says which runs
 * there are, and the job's digest only spares reading those that are final. So a digest that is stale,
 * damaged or overwritten by a rival costs requests, and never a run.
 */
export async function readRecentRuns(store: Store, historyFolder: string): Promise<RecentRuns> {
  const [entries, digest] = await Promise.all([
    store.listKeys(historyFolder, RECENT_RUNS),
    readRecord<RecentRuns>(store, warehouseKeys.recentRuns(historyFolder)).catch((error: unknown) => {
      if (!(error instanceof SailfanError)) throw error;
    }),
  ]);
  if (entries.length === 0) return { runs: [] };
  const known = new Map(digest?.runs.filter(isFinal).map((run) => [run.runId, run]));
  const runs = newestFirst(
    await Promise.all(
      entries.map(async (key) => known.get(runOfHistoryEntry(key)) ?? requireRecord<RunSummary>(store, key)),
    ),
  );

  let freshest = digest?.freshest;
  for (const run of runs.toReversed()) {
    if (run.status === 'succeeded' && (!freshest || rankedTimeOf(run) >= rankedTimeOf(freshest)))
      freshest = run;
  }
  const { job } = runs[0]!;
  const isSameVersion = digest?.runs[0]?.job.version === job.version;
  const schedule = isSameVersion ? digest.schedule : (await readJobVersion(store, job))?.schedule;
  return { runs, freshest, schedule };
}

/** Brings a job's digest up to date. */
export async function storeRecentRuns(store: Store, job: string): Promise<void> {
  const folder = warehouseKeys.jobHistory(job);
  await writeRecord(store, warehouseKeys.recentRuns(folder), await readRecentRuns(store, folder), {
    durable: false,
  });
}
