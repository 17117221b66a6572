import { sumOf, unique } from '../../base/collections.js';
import { CommitRefusedError, ConflictError, failureOf, REFRESH, TransientError } from '../../base/errors.js';
import { notAfter } from '../../base/time.js';
import { counted } from '../../base/wording.js';
import { TasksFirst, type Commit, type Outcome } from '../../contracts/destination.js';
import type { Store } from '../../contracts/store.js';
import { mapInFull } from '../../store/rules.js';
import { hasMask, rulesOf } from '../../transform/lineage.js';
import { checkShrink, movesWatermark, nextState } from '../commit-rules.js';
import { checkCommit } from './checks.js';
import { contentFileOf, partitionPathOf } from './data-files.js';
import type { ContentFile } from './format/manifests.js';
import { checkMasksStillFit, lineagesAfter } from './lake/masks.js';
import { layoutUpdates } from './layout.js';
import { planMerge, type MergePlan } from './merge/merge.js';
import { replacedFiles } from './replaced-files.js';
import { retentionOf } from './retention.js';
import type { TableChange } from './snapshot.js';
import { runFolderOf, type IcebergSpec } from './spec.js';
import {
  actionOf,
  forgottenUntilOf,
  runsOf,
  windowEntryOf,
  windowsOf,
  withRun,
  withWindows,
  type IcebergState,
} from './state.js';
import type { IcebergTable } from './table.js';
import { tagOf } from './tags.js';

/** Each lost race means that a rival has committed, so only a table under a flood of writers loses this many. */
const MOST_TRIES = 20;

/** Commits a run's files as one snapshot. After a lost race it works the change out again, on the rival's version. */
export async function commitFiles(
  open: () => Promise<IcebergTable>,
  commit: Commit<IcebergSpec>,
  warehouse: Store,
): Promise<Outcome> {
  try {
    let table = await open();
    for (let tries = 0; !hasCommitted(table, commit.runId); tries++) {
      if (tries === MOST_TRIES)
        throw new TransientError(`Other writers keep committing to ${table.label} first.`);
      try {
        await checkCommit(table, commit);
        const change = await changeOf(table, commit, warehouse);
        if (!('action' in change)) return outcomeOf(table, commit, change.notes);
        await checkFilesRemain(table, commit);
        table = (await table.commit(change)) ?? (await table.reload());
      } catch (error) {
        if (error instanceof TransientError || error instanceof TasksFirst) throw error;
        // A twin may have committed since this version, and deleted the files that its commit had no use for.
        table = await table.reload();
        if (hasCommitted(table, commit.runId)) break;
        // A merge reads the run's files, and so misses them first.
        if (!(error instanceof CommitRefusedError)) await checkFilesRemain(table, commit);
        throw error;
      }
    }
    return outcomeOf(table, commit);
  } catch (error) {
    if (error instanceof TransientError || error instanceof TasksFirst) throw error;
    return { status: 'failed', failure: failureOf(error), isFinal: error instanceof CommitRefusedError };
  }
}

export function hasCommitted(table: IcebergTable, runId: string): boolean {
  return runsOf(table.metadata).some((run) => run.runId === runId);
}

function outcomeOf(
  table: IcebergTable,
  { runId, target }: Commit<IcebergSpec>,
  idleNotes: string[] = [],
): Outcome {
  const version = runsOf(table.metadata).find((run) => run.runId === runId)?.version;
  const snapshot = table.metadata.snapshots?.find((each) => each['sequence-number'] === version);
  const action = snapshot && actionOf(snapshot);
  const { notes = idleNotes, unusedPartitions = [], hasDroppedRows } = action ?? {};
  const isIdleMerge = version === undefined && target.mode === 'merge';
  const merged = isIdleMerge ? { inserted: 0, updated: 0, deleted: 0 } : action?.merged;
  const location = target.spec.location.replace(/^file:\/\/|\/$/g, '');
  return { status: 'committed', version, location, notes, unusedPartitions, hasDroppedRows, merged };
}

/** What the run does to this version of the table, or only its notes if it changes nothing. */
async function changeOf(
  table: IcebergTable,
  commit: Commit<IcebergSpec>,
  warehouse: Store,
): Promise<TableChange | { notes: string[] }> {
  const { runId, target, job, readAtMs } = commit;
  const { spec } = target;
  const tag = tagOf(target);
  const specId = spec.partitionSpec['spec-id'];
  const updates = layoutUpdates(table, spec);
  const live = (await table.liveFiles()).map(({ file }) => file);
  checkMasksStillFit(table, target, live.length > 0);

  // A backfill ages partitions by its own time, so that it does not drop what it has just written.
  const nowMs = Math.min(readAtMs, Date.parse(job.time.at));
  const isExpired = retentionOf(target, nowMs);
  const merge = target.mode === 'merge' ? await planMerge(table, commit, warehouse) : undefined;
  const written = commit.files
    .filter(({ change }) => change !== 'remove')
    .map((file) => contentFileOf(file, table.uriOf(runFolderOf(runId)), specId));
  const added = (merge?.added ?? written).filter((file) => !isExpired(file));
  const superseded = await replacedFiles(table, target, added, readAtMs);
  const replaced = new Set(superseded.map(({ file }) => file));
  const expired = live.filter((file) => isExpired(file) && !replaced.has(file));
  const removed = unique([...replaced, ...expired, ...(merge?.removed ?? [])]);
  const rowsOf = (files: Iterable<ContentFile>) => sumOf(files, (file) => file.rowCount);
  const deletes = new Set(superseded.flatMap(({ deletes }) => deletes));
  const rowsReplaced = Math.max(0, rowsOf(replaced) - rowsOf(deletes));
  if (merge) checkShrink(table.label, target, merge.rowsBefore, merge.rowsAfter);
  else checkShrink(table.label, target, rowsReplaced, rowsOf(added));

  const lacks = merge ? lackingRowsNotes(commit, merge) : [];
  const isIdle =
    added.length + removed.length + updates.length === 0 && !movesWatermark(target) && !target.definition;
  // An overwrite is recorded even if it had no rows to replace, so that an earlier read cannot follow it.
  if (isIdle && table.snapshot && spec.replaces === 'nothing') return { notes: lacks };

  const unusedPartitions = unique(written.filter(isExpired).map(partitionPathOf));
  const agedCount = unique([...expired.map(partitionPathOf), ...unusedPartitions]).length;
  const isDrained = merge?.rowsAfter === 0 && merge.counts.deleted > 0 && replaced.size === 0;
  const losses = [
    ...(rowsReplaced > 0 && added.length === 0
      ? [`The run has no rows, and removes the ${counted(rowsReplaced, 'row')} that it replaces.`]
      : []),
    ...(isDrained
      ? [`The source has no rows, so the run deletes the table's ${counted(merge.rowsBefore, 'row')}.`]
      : []),
    ...(agedCount > 0 ? [`"retain_days" drops ${counted(agedCount, 'partition')}.`] : []),
  ];
  const earlierWindows = spec.replaces === 'table' ? [] : windowsOf(table.metadata);
  const windows =
    tag === undefined
      ? earlierWindows
      : [...earlierWindows, windowEntryOf(tag, rowsOf(added), notAfter(job.time.at, readAtMs))];
  return {
    action: {
      type: 'write',
      runId,
      job: job.name,
      notes: [...losses, ...lacks, ...target.notes],
      hasDroppedRows: losses.length > 0 || undefined,
      unusedPartitions,
      merged: merge?.counts,
      window: windows[earlierWindows.length],
      clearedWindows:
        earlierWindows.length < windowsOf(table.metadata).length ? windowsOf(table.metadata) : undefined,
    },
    added,
    removed,
    updates,
    settlesWatermarks: target.watermarks.length > 0 || spec.replaces === 'table',
    state: stateAfter(
      table,
      isDrained ? fromFirstRow(commit) : commit,
      live.length === replaced.size + expired.length,
    ),
    properties: {
      ...withRun(table.metadata, {
        runId,
        job: job.name,
        version: table.version + 1,
        readAtMs,
        tag,
      }),
      ...(windows.length + windowsOf(table.metadata).length > 0 && withWindows(windows)),
    },
  };
}

/**
 * A row that is put back, or gets another key, below the watermark is listed but never read. A recopy would also bring
 * back rows that were erased or deleted here, so that is left to the user.
 */
function lackingRowsNotes({ target, sourceKeys }: Commit<IcebergSpec>, merge: MergePlan): string[] {
  const { writer, dirty } = target;
  // These give a table fewer rows than its source has.
  const dropsRows = dirty.maxCount !== 0 || writer.retainDays !== undefined || writer.iceberg!.primaryKey;
  if (!sourceKeys || dropsRows) return [];
  const lacking = sumOf(sourceKeys, (file) => file.rowCount) - merge.rowsAfter;
  // A busy source gains rows during every run, though fewer than between two runs.
  if (lacking <= merge.counts.inserted) return [];
  return [
    `The source has ${counted(lacking, 'row')} more than the table. Rows that are newer than this run arrive with the next, but one ` +
      `that was restored or given another key with its old "incremental" value does not. \`sailfan verify\` lists those, and ${REFRESH} copies them.`,
  ];
}

/** An emptied source is often filled again with its old rows, which are below the watermark. */
function fromFirstRow({ target, ...commit }: Commit<IcebergSpec>): Commit<IcebergSpec> {
  const watermarks = target.watermarks.map(({ from, to }) => ({
    from,
    to: { ...to, mark: undefined, overlap: undefined, sample: undefined },
  }));
  return { ...commit, target: { ...target, watermarks } };
}

function stateAfter(
  table: IcebergTable,
  { target, job, readAtMs }: Commit<IcebergSpec>,
  isEmptied: boolean,
): IcebergState {
  const { state } = table;
  const { writer, isRewrite, timeLabel, subset } = target;
  const replacesAll = target.spec.replaces === 'table' && !isRewrite;
  const write = {
    readAtMs: Math.max(readAtMs, replacesAll ? 0 : (state.lastWrite?.readAtMs ?? 0)),
    at: job.time.at,
    timeLabel,
    subset,
  };
  const lastWrite = isRewrite
    ? state
    : { key: target.mode === 'merge' ? target.key : undefined, hiddenColumns: target.hiddenColumns };
  const latest = { at: notAfter(job.time.at, readAtMs), job: job.name, tag: tagOf(target) };
  const rules = rulesOf(target.lineage);
  return {
    ...state,
    ...lastWrite,
    ...nextState(state, {
      watermarks: target.inherits?.watermarks.map((to) => ({ to })) ?? target.watermarks,
      unmarkedSources: isRewrite ? [] : target.unmarkedSources,
      definition: target.definition,
      replacesAll,
    }),
    fields: target.spec.fields,
    jobs: unique([...(replacesAll ? [] : state.jobs), job.name]),
    ...lineagesAfter(table, target),
    masks: state.jobs.length === 0 && isEmptied ? rules : rules.filter((rule) => hasMask(state.masks, rule)),
    lastWrite: write,
    forgottenUntilMs: target.spec.replaces === 'table' ? undefined : forgottenUntilOf(table.metadata, state),
    latest: !replacesAll && state.latest && state.latest.at > latest.at ? state.latest : latest,
    inheritedAt: replacesAll ? undefined : (target.inherits?.at ?? state.inheritedAt),
    lastOverwrite: target.spec.replaces === 'table' ? write : state.lastOverwrite,
    upkeep: { keepReplacedDays: writer.keepReplacedDays, keepSnapshots: writer.iceberg!.keepSnapshots },
  };
}

/** Another program's removal of orphans takes a run's files for orphans, if the run is resumed days later. */
async function checkFilesRemain(table: IcebergTable, { runId, files }: Commit<IcebergSpec>): Promise<void> {
  if (files.length === 0) return;
  const { store, key } = await table.loaded.files.resolve(table.uriOf(runFolderOf(runId)));
  const present = table.catalog.maintainsTables
    ? await mapInFull(files, async (file) =>
        (await store.get(file.key, { start: 0, end: 1 })) ? file.key : '',
      )
    : await store.listKeys(key);
  const keys = new Set(present);
  if (files.every((file) => keys.has(file.key))) return;
  throw new ConflictError(
    `Files that this run wrote for ${table.label} have been deleted, probably as orphans. Run the job again.`,
  );
}
