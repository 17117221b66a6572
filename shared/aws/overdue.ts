import { digestOf } from '../base/ids.js';
import type { RunSummary } from '../contracts/report.js';
import type { Store } from '../contracts/store.js';
import { listRuns } from '../engine/run/history.js';
import { rankedTimeOf } from '../engine/run/recent.js';
import { type Schedule, windowAt } from '../job/schedule.js';
import { mapConcurrently, readRecord, writeRecord } from '../store/records.js';

export interface Overdue {
  readonly job: string;
  /** The latest scheduled time whose grace has run out. */
  readonly dueAt: string;
  /** The newest run for that time or a later one. */
  readonly latest?: RunSummary;
}

interface Watch {
  readonly schedule: Schedule;
  /** When the schedule was first seen. Nothing was due before. */
  readonly sinceMs: number;
  readonly toldAtMs?: number;
}

/** A job that stays overdue gets another alert only after this long, however often it is scheduled. */
const REMINDER_MS = 12 * 3_600_000;

/** Counts the jobs that have not succeeded since they were last due, and calls `tell` when one needs an alert. */
export async function watchSchedules(
  jobs: readonly { name: string; schedule: Schedule }[],
  { store, nowMs, graceMs }: { store: Store; nowMs: number; graceMs: number },
  tell: (overdue: Overdue) => Promise<void>,
): Promise<number> {
  const isOverdue = async ({ name, schedule }: (typeof jobs)[number]) => {
    const key = `.sailfan/watch/${digestOf(name)}.json`;
    const watch = await readRecord<Watch>(store, key);
    if (!watch || digestOf(watch.schedule) !== digestOf(schedule)) {
      await writeRecord(store, key, { schedule, sinceMs: nowMs } satisfies Watch);
      return false;
    }
    const due = windowAt(schedule, new Date(nowMs - graceMs)).end;
    if (due.getTime() < watch.sinceMs) return false;

    const runs = await runsSince(store, name, due);
    if (runs.some(hasSucceeded)) {
      if (watch.toldAtMs !== undefined) await writeRecord(store, key, { ...watch, toldAtMs: undefined });
      return false;
    }
    if (nowMs - (watch.toldAtMs ?? -Infinity) >= REMINDER_MS) {
      await tell({ job: name, dueAt: due.toISOString(), latest: runs[0] });
      await writeRecord(store, key, { ...watch, toldAtMs: nowMs });
    }
    return true;
  };
  return (await mapConcurrently(jobs, isOverdue)).filter(Boolean).length;
}

const hasSucceeded = (run: RunSummary) => run.status === 'succeeded';

/** The runs for `due` or later, newest first, as far back as the first success. A backfill's may lie between. */
async function runsSince(store: Store, job: string, due: Date): Promise<RunSummary[]> {
  for (let limit = 1; ; limit *= 8) {
    const runs = await listRuns(store, { job, limit });
    const relevant = runs.filter((run) => new Date(rankedTimeOf(run)) >= due);
    if (runs.length < limit || relevant.some(hasSucceeded) || new Date(runs.at(-1)!.startedAt) < due)
      return relevant;
  }
}
