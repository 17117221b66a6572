import { sumOf } from '../../base/collections.js';
import { CommitRefusedError, REFRESH, ConflictError } from '../../base/errors.js';
import { counted } from '../../base/wording.js';
import { isSameCatalog, GLUE, describeCatalog } from '../../contracts/catalog-address.js';
import type { DataFile, Commit } from '../../contracts/destination.js';
import { tableLabel } from '../../store/paths.js';
import { digestOfSources, wholeCopyError, checkKeepsOtherWindows } from '../commit-rules.js';
import { LakeTable } from './lake-table.js';
import type { Entries } from './manifest.js';
import { type HiveSpec, type HiveTarget, describePartition } from './placement.js';

// The reasons to refuse a commit that only this destination has. The others are in `commit-rules.ts`.

export function checkIsNotWholeCopy(
  target: HiveTarget,
  partition: string,
  entry: Entries['partition'],
): void {
  const sources = target.watermarks.map(({ to }) => to.source);
  if (sources.length === 0 || entry.replacedBy?.wholeCopyOf !== digestOfSources(sources)) return;
  const wayOut = `To replace the copy, run once with ${REFRESH}, or write to another partition or table.`;
  throw wholeCopyError(describePartition(target.name, partition), target, wayOut);
}

export function checkReplaceable(target: HiveTarget, partition: string, entry: Entries['partition']): void {
  const place = describePartition(target.name, partition);
  if (target.mode === 'no_overwrite') {
    throw new CommitRefusedError(
      `"write_mode" is "no_overwrite", and ${place} exists. Use "overwrite" to replace it, or "append".`,
    );
  }
  checkKeepsOtherWindows(place, entry.replacedBy, target);

  const [theirs, ours] = [entry.replacedBy?.subset, target.subset];
  const { partitionBy, overwriteOtherWindows } = target.writer;
  if (
    !theirs ||
    !ours ||
    theirs.conditions === ours.conditions ||
    partitionBy.length === 0 ||
    overwriteOtherWindows
  )
    return;
  // After an edit, the job's new filter stands for its old one.
  if (theirs.job === ours.job && theirs.jobVersion !== ours.jobVersion) return;
  throw new CommitRefusedError(
    `${place} holds the rows that job "${theirs.job}" took with another filter or other variables, and this run would replace them. ` +
      'Give each its own partitions, as "partition": "country=${country}" does. If each takes whole partitions, set ' +
      '"overwrite_other_windows": true on the writer.',
  );
}

/** A rewrite has read the table as it was when the run began, so it would lose whatever was committed since. */
export async function checkRewriteIsCurrent(
  table: LakeTable,
  { target, readAtMs }: Commit<HiveSpec>,
): Promise<void> {
  const { lastWrite = 0, lastReplace = 0 } = table.manifest?.state ?? {};
  const last = lastWrite > 0 ? await table.manifestAt(Math.max(lastWrite, lastReplace)) : undefined;
  const hasChanged = (await table.manifestsAfter(target.baseVersion)).some(
    ({ action }) => action.type !== 'expire',
  );
  if (!hasChanged && (last?.committedAtMs ?? 0) < readAtMs) return;
  throw new ConflictError(
    `${tableLabel(target.name)} had another commit while this run was rewriting it, whose rows would be lost. Run the job again.`,
  );
}

export function checkShrink(
  target: HiveTarget,
  before: readonly DataFile[],
  after: readonly DataFile[],
): void {
  const { maxShrink } = target.writer;
  const rowsOf = (files: readonly DataFile[]) => sumOf(files, (file) => file.rowCount);
  const [had, has] = [rowsOf(before), rowsOf(after)];
  if (maxShrink === undefined || had === 0 || (had - has) / had <= maxShrink) return;
  throw new CommitRefusedError(
    `This run would take ${describePartition(target.name, target.partition)} from ${counted(had, 'row')} to ` +
      `${counted(has, 'row')}, and "max_shrink" allows it to lose ${maxShrink} of them. Check the source; if ` +
      'the rows are rightly gone, run once with a higher "max_shrink".',
  );
}

/** A catalog that is left out of a commit goes on pointing at files that will expire. */
export function checkSameCatalog(table: LakeTable, { name, catalog }: HiveTarget): void {
  const known = table.manifest?.catalog;
  if (known === undefined || (catalog !== undefined && isSameCatalog(known, catalog))) return;
  const mend =
    known === GLUE
      ? 'Use Glue (--catalog glue, or on AWS no "metastore_properties")'
      : 'List one of those URIs in "metastore_properties", even if the metastore has moved, and give no --catalog';
  throw new CommitRefusedError(
    `${tableLabel(name)} is in ${describeCatalog(known)}, which would fall behind if the table were written with ` +
      `${describeCatalog(catalog)}. ${mend}, or write to another table.`,
  );
}
