import { unique } from '../../base/collections.js';
import { CommitRefusedError, FORCE } from '../../base/errors.js';
import { digestOf } from '../../base/ids.js';
import { notAfter } from '../../base/time.js';
import type { Commit, PlanRequest, TableDraft } from '../../contracts/destination.js';
import type { Store } from '../../contracts/store.js';
import { sinkKeys, warehouseKeys } from '../../store/paths.js';
import { readRecord, writeRecord } from '../../store/records.js';
import {
  checkKeepsHistory,
  checkKeepsOtherWindows,
  checkReadOrder,
  digestOfSources,
  wholeCopyError,
  type EarlierWrite,
} from '../commit-rules.js';
import { type SinkSpec, type SinkTarget, stateNameOf } from './load.js';

// A sink has no manifest, so a record for each window or partition says which run wrote it last.

interface SinkWrite extends EarlierWrite {
  readonly runId: string;
  readonly committedAtMs: number;
  readonly at: string;
  readonly replacementId?: string;
}

const latestIdOf = (job: string) => digestOf(['latest', job]);
const copyIdOf = (sources: readonly string[]) => digestOf(['copy', digestOfSources(sources)]);

/** An upsert's record only keeps a slower run from following it, so it is kept where it expires. */
function keyOf(target: SinkTarget, id: string): string {
  const name = stateNameOf(target);
  const isUpsert = !target.writer.sink!.effect && id === target.spec.replacementId;
  return isUpsert
    ? warehouseKeys.readOrder + digestOf([name.database, name.table, id])
    : sinkKeys.lastWrite(name, id);
}

async function readWrite(store: Store, target: SinkTarget, id: string | undefined) {
  let write: SinkWrite | undefined;
  // Format 1 kept every record with its table.
  for (const key of id === undefined
    ? []
    : unique([keyOf(target, id), sinkKeys.lastWrite(stateNameOf(target), id)]))
    write ??= await readRecord<SinkWrite>(store, key);
  return write && { ...write, at: notAfter(write.at, write.readAtMs) };
}

/** Whether a second run would leave its rows beside the first's. */
export function onlyAdds({ writer }: TableDraft): boolean {
  return writer.sink!.effect?.kind === 'adds';
}

/** For a run that is about to load or commit, and may be slow or resumed late. */
export async function checkIsNewest(store: Store, target: SinkTarget, readAtMs: number): Promise<void> {
  const last = await readWrite(store, target, target.spec.replacementId);
  if (!last || last.readAtMs === readAtMs) return;
  if (onlyAdds(target) && last.committedAtMs > readAtMs) throw alreadyAdded(target, last);
  checkReadOrder(`these rows of ${target.spec.table.label}`, last, readAtMs);
}

/** For a run that is being planned. */
export async function checkEarlierWrites(
  store: Store,
  target: SinkTarget,
  { job, force }: PlanRequest,
): Promise<void> {
  const { table, replacementId } = target.spec;
  const { effect } = target.writer.sink!;
  if (target.watermarks.length > 0) {
    if (force || !onlyAdds(target) || target.watermarks.some(({ from }) => from)) return;
    if (!(await readWrite(store, target, copyIdOf(target.watermarks.map(({ to }) => to.source))))) return;
    throw wholeCopyError(
      table.label,
      target,
      `Use "write_mode": "upsert", or delete them and run once with ${FORCE}.`,
    );
  }

  const last = effect && (await readWrite(store, target, replacementId));
  if (!last) return;
  if (effect.kind === 'adds') {
    if (!force) throw alreadyAdded(target, last);
    return;
  }
  const place = effect.partition
    ? `the partition ${effect.partition} of ${table.label}`
    : `all of ${table.label}`;
  if (!effect.isTimed) {
    if (!force) checkKeepsOtherWindows(place, last, target, job.time.at);
    return;
  }
  checkKeepsOtherWindows(place, last, target);
  const latest = force ? undefined : await readWrite(store, target, latestIdOf(job.name));
  if (latest?.replacementId !== replacementId) checkKeepsHistory(place, latest, target, job.time.at);
}

/** The lake can replace a window's rows when the window is run again. A sink that only adds cannot find them. */
function alreadyAdded({ spec, timeLabel }: SinkTarget, { runId }: SinkWrite): CommitRefusedError {
  return new CommitRefusedError(
    `Run ${runId} has added the rows of this window (${timeLabel}) to ${spec.table.label}, and this run would ` +
      `add them again. If you have deleted them, run it with ${FORCE}. A job that must be repeatable can ` +
      'upsert, or replace a partition.',
  );
}

export async function recordWrite(
  store: Store,
  { runId, target, job, readAtMs }: Commit<SinkSpec>,
  { rowCount, committedAtMs }: { rowCount: number; committedAtMs: number },
): Promise<void> {
  const { writer, timeLabel, unmarkedSources } = target;
  const { replacementId } = target.spec;
  const { effect } = writer.sink!;
  // A window that had no rows yet may be tried again.
  if (rowCount === 0 && onlyAdds(target)) return;
  const { at } = job.time;
  const write: SinkWrite = { runId, readAtMs, committedAtMs, at, timeLabel, replacementId };
  const ids = replacementId === undefined ? [] : [replacementId];
  if (target.isAtomic && unmarkedSources.length > 0 && rowCount > 0) ids.push(copyIdOf(unmarkedSources));
  if (effect?.kind === 'replaces' && effect.isTimed) {
    const latest = await readWrite(store, target, latestIdOf(job.name));
    if (!latest || latest.at <= at) ids.push(latestIdOf(job.name));
  }
  for (const id of ids) await writeRecord(store, keyOf(target, id), write);
}
