import { CommitRefusedError } from '../../base/errors.js';
import { digestOf } from '../../base/ids.js';
import type { Job } from '../../contracts/job.js';
import type { Store } from '../../contracts/store.js';
import type { RunPlan, SinkTarget, Target } from '../../engine/plan/plan.js';
import { sinkKeys } from '../../store/paths.js';
import { readRecord, writeRecord } from '../../store/records.js';
import { checkReadOrder, digestOfSources } from '../commit-rules.js';
import type { Watermark } from '../hive/manifest.js';

// A sink has no manifest. These records of what runs wrote there keep a later run from losing or doubling it.

interface Written {
  readonly runId: string;
  readonly readAtMs: number;
  readonly committedAtMs: number;
  /** The run's logical time. */
  readonly at: string;
  readonly timeLabel?: string;
  readonly replacementId?: string;
}

const FORCE = '--force ("force": true in an execution\'s input)';

const latestIdOf = (job: Job) => digestOf(['latest', job.name]);
const copyIdOf = (sources: readonly string[]) => digestOf(['copy', digestOfSources(sources)]);

async function readWritten(store: Store, { name }: Target, id: string | undefined) {
  return id === undefined ? undefined : readRecord<Written>(store, sinkKeys.replacement(name, id));
}

/** Whether a second run would leave its rows beside the first's. */
export function onlyAdds({ writer }: Target): boolean {
  return writer.sink?.effect?.kind === 'adds';
}

/** For a run that is about to load or commit, and may be slow or resumed late. */
export async function checkIsFreshest(store: Store, target: SinkTarget, readAtMs: number): Promise<void> {
  const last = await readWritten(store, target, target.replacementId);
  if (!last || last.readAtMs === readAtMs) return;
  if (onlyAdds(target) && last.committedAtMs > readAtMs) throw alreadyAdded(target, last);
  checkReadOrder(`these rows of ${target.sink.table.label}`, last.readAtMs, readAtMs);
}

/** For the plan of a run with no watermark. */
export async function checkKeepsEarlierRuns(
  store: Store,
  job: Job,
  target: SinkTarget,
  force: boolean,
): Promise<void> {
  const { writer, timeLabel, replacementId } = target;
  const { effect } = writer.sink!;
  const last = effect && (await readWritten(store, target, replacementId));
  if (!last) return;
  if (effect.kind === 'adds') {
    if (force) return;
    throw alreadyAdded(target, last);
  }

  const { label } = target.sink.table;
  const place = effect.partition ? `the partition ${effect.partition} of ${label}` : `all of ${label}`;
  if (timeLabel === undefined) {
    const latest = effect.isTimed && !force && (await readWritten(store, target, latestIdOf(job)));
    if (!latest || latest.at <= job.time.at || latest.replacementId === replacementId) return;
    throw new CommitRefusedError(
      `The reader uses no time variable, so this run would put today's rows in ${place}, which is older than ` +
        `the job's latest. If that is what you want, run it with ${FORCE}.`,
    );
  }
  if (last.timeLabel === undefined || last.timeLabel === timeLabel || writer.overwriteOtherWindows) return;
  const problem = `Replacing ${place} would put the rows of one window (${timeLabel}) in place of`;
  if (effect.isTimed) {
    throw new CommitRefusedError(
      `${problem} another's (${last.timeLabel}). Give each window its own partition, with \${hour} in it, ` +
        'add the rows in place of replacing them, or set "overwrite_other_windows": true on the writer.',
    );
  }
  // With no time in its partition, the job asks for the newest window alone.
  if (last.at <= job.time.at || force) return;
  throw new CommitRefusedError(
    `${problem} a later one's (${last.timeLabel}). If that is what you want, run it with ${FORCE}.`,
  );
}

/** For the plan of an incremental run that starts at the first row of `sources`. */
export async function checkHasNoCopy(
  store: Store,
  target: SinkTarget,
  sources: readonly string[],
): Promise<void> {
  const copy = onlyAdds(target) && (await readWritten(store, target, copyIdOf(sources)));
  if (!copy) return;
  throw new CommitRefusedError(
    `Run ${copy.runId} copied ${target.source} to ${target.sink.table.label} with no watermark, and a first ` +
      `incremental run would add those rows again. Use "write_mode": "upsert", or delete them and run once with ${FORCE}.`,
  );
}

/** For the plan of an incremental run: another database lacks the rows below the watermark. */
export function checkSameDestination(
  { name, sink }: SinkTarget,
  starts: readonly (Watermark | undefined)[],
): void {
  const other = starts.find((start) => start && start.destination !== sink.database);
  if (!other) return;
  const named = (database: string | undefined) => (database ? `the database "${database}"` : 'no database');
  throw new CommitRefusedError(
    `The writer's connection named ${named(other.destination)} at the last run and now names ${named(sink.database)}, ` +
      `which would get only the newest rows. To start from the first row, delete ${sinkKeys.state(name)} in the ` +
      `warehouse. If it has the earlier rows, run once with ${FORCE}.`,
  );
}

function alreadyAdded({ sink, timeLabel }: SinkTarget, { runId }: Written): CommitRefusedError {
  return new CommitRefusedError(
    `Run ${runId} has added the rows of this window (${timeLabel}) to ${sink.table.label}, and this run would ` +
      `add them again. If you have deleted them, run it with ${FORCE}. A job that must be repeatable can ` +
      'upsert, or replace a partition.',
  );
}

export async function recordFreshness(
  store: Store,
  target: SinkTarget,
  { runId, job, startedAtMs }: RunPlan,
  { rowCount, committedAtMs }: { rowCount: number; committedAtMs: number },
): Promise<void> {
  const { writer, timeLabel, replacementId, unmarkedSources } = target;
  const { effect } = writer.sink!;
  // A window that had no rows yet may be tried again.
  if (rowCount === 0 && onlyAdds(target)) return;
  const { at } = job.time;
  const written: Written = { runId, readAtMs: startedAtMs, committedAtMs, at, timeLabel, replacementId };
  const ids = replacementId === undefined ? [] : [replacementId];
  if (target.sink.table.isAtomic && unmarkedSources.length > 0 && rowCount > 0)
    ids.push(copyIdOf(unmarkedSources));
  if (effect?.kind === 'replaces' && effect.isTimed) {
    const latest = await readWritten(store, target, latestIdOf(job));
    if (!latest || latest.at <= at) ids.push(latestIdOf(job));
  }
  for (const id of ids) await writeRecord(store, sinkKeys.replacement(target.name, id), written);
}
