import { unique } from '../../base/collections.js';
import { type RunSummary, SILENT_MS } from '../../contracts/report.js';
import type { Store } from '../../contracts/store.js';
import { historyFolders, readStatus, type RunProgress } from '../../engine/run/history.js';
import { readRecentRuns, type RecentRuns } from '../../engine/run/recent.js';
import { nextFiring, type Schedule, windowAt } from '../../job/schedule.js';
import { warehouseKeys } from '../../store/paths.js';
import { mapConcurrently } from '../../store/records.js';
import { readUndoneRuns } from '../../store/undone.js';

/** A job that is given as a file or deployed, whether or not it has run. */
export interface GivenJob {
  readonly name: string;
  readonly schedule?: Schedule;
  /** Why its file cannot be used. */
  readonly fault?: string;
}

/** The most pressing first. */
const HEALTHS = ['failed', 'silent', 'invalid', 'late', 'undone', 'running', 'succeeded', 'new'] as const;
export type Health = (typeof HEALTHS)[number];

export interface TrendPoint {
  readonly status: RunSummary['status'] | 'undone';
  readonly written: number;
}

export interface JobState extends GivenJob {
  readonly health: Health;
  /** The newest run that has ended. */
  readonly last?: Pick<RunSummary, 'runId' | 'status' | 'endedAt' | 'rows' | 'error'> & {
    readonly isUndone: boolean;
  };
  /** The newest run, if it has not ended. */
  readonly running?: RunProgress & { readonly runId: string };
  /** The logical time of the freshest success that has not been rolled back. */
  readonly freshAsOf?: string;
  /** The latest scheduled time whose grace has run out with no success for it. */
  readonly missedAt?: string;
  readonly nextAt?: string;
  /** Oldest first. */
  readonly trend: readonly TrendPoint[];
}

export interface Clock {
  readonly nowMs: number;
  /** How long after its scheduled time a job may take to succeed. */
  readonly graceMs: number;
  /** A deployment fires no schedule but those of its jobs, whatever other jobs had when they last ran. */
  readonly isDeployment: boolean;
}

/** Every job that is given or has run, with what needs attention first. */
export async function readJobStates(
  store: Store,
  given: readonly GivenJob[],
  clock: Clock,
): Promise<JobState[]> {
  const byFolder = new Map(given.map((job) => [warehouseKeys.jobHistory(job.name), job]));
  const [stored, undone] = await Promise.all([historyFolders(store), readUndoneRuns(store)]);
  const folders = unique([...stored, ...byFolder.keys()]);
  const timesOf = scheduleTimes(clock);
  const states = await mapConcurrently(
    folders,
    async (folder) => (await stateIn(store, folder, byFolder.get(folder), clock, timesOf, undone)) ?? [],
  );
  const rankOf = ({ health }: JobState) => HEALTHS.indexOf(health);
  return states.flat().sort((a, b) => rankOf(a) - rankOf(b) || (a.name < b.name ? -1 : 1));
}

/** Undefined if the job is not given and has never run. */
export async function readJobState(
  store: Store,
  name: string,
  given: GivenJob | undefined,
  clock: Clock,
): Promise<JobState | undefined> {
  return stateIn(
    store,
    warehouseKeys.jobHistory(name),
    given,
    clock,
    scheduleTimes(clock),
    await readUndoneRuns(store),
  );
}

async function stateIn(
  store: Store,
  folder: string,
  given: GivenJob | undefined,
  { nowMs, isDeployment }: Clock,
  timesOf: ReturnType<typeof scheduleTimes>,
  undone: ReadonlySet<string>,
): Promise<JobState | undefined> {
  const recent = await readRecentRuns(store, folder);
  const { runs } = recent;
  const name = given?.name ?? runs[0]?.job.name;
  if (name === undefined) return undefined;

  const schedule = isDeployment || (given && !given.fault) ? given?.schedule : recent.schedule;
  const times = schedule && timesOf(schedule);
  const freshAsOf = [recent.freshest ?? [], runs]
    .flat()
    .filter(({ status, runId }) => status === 'succeeded' && !undone.has(runId))
    .map(({ at }) => at)
    .sort()
    .at(-1);
  const ended = runs.find((run) => run.status !== 'running');
  const state: Omit<JobState, 'health'> = {
    name,
    schedule,
    fault: given?.fault,
    last: ended && {
      runId: ended.runId,
      status: ended.status,
      endedAt: ended.endedAt,
      rows: ended.rows,
      error: ended.error,
      isUndone: undone.has(ended.runId),
    },
    running: await progressOf(store, recent),
    freshAsOf,
    missedAt: times && runs.length > 0 && (freshAsOf ?? '') < times.dueAt ? times.dueAt : undefined,
    nextAt: times?.nextAt,
    trend: runs.toReversed().map(({ runId, status, rows }) => ({
      status: status === 'succeeded' && undone.has(runId) ? 'undone' : status,
      written: rows.written,
    })),
  };
  return { ...state, health: healthOf(state, nowMs) };
}

async function progressOf(store: Store, { runs: [newest] }: RecentRuns): Promise<JobState['running']> {
  if (newest?.status !== 'running') return undefined;
  const { runId, progress } = await readStatus(store, newest.runId);
  return progress && { runId, ...progress };
}

function healthOf({ fault, last, running, missedAt }: Omit<JobState, 'health'>, nowMs: number): Health {
  if (running) return nowMs - Date.parse(running.updatedAt) > SILENT_MS ? 'silent' : 'running';
  if (fault) return 'invalid';
  if (last?.status === 'failed') return 'failed';
  if (missedAt) return 'late';
  if (last?.isUndone) return 'undone';
  return last ? 'succeeded' : 'new';
}

/** Jobs share a few schedules, and each takes milliseconds to search. */
function scheduleTimes({ nowMs, graceMs }: Clock) {
  const found = new Map<string, { dueAt: string; nextAt: string }>();
  return (schedule: Schedule) => {
    const key = `${schedule.expression} ${schedule.timeZone}`;
    const times = found.get(key) ?? {
      dueAt: windowAt(schedule, new Date(nowMs - graceMs)).end.toISOString(),
      nextAt: nextFiring(schedule, new Date(nowMs)).toISOString(),
    };
    found.set(key, times);
    return times;
  };
}
