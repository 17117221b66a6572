import { CommitRefusedError, REFRESH, ConflictError } from '../../base/errors.js';
import { isSameCatalog, GLUE, describeCatalog } from '../../contracts/catalog-address.js';
import type { Commit } from '../../contracts/destination.js';
import { tableLabel } from '../../store/paths.js';
import {
  digestOfSources,
  wholeCopyError,
  checkKeepsOtherWindows,
  checkKeepsOtherSubsets,
} from '../commit-rules.js';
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
  checkKeepsOtherSubsets(place, entry.replacedBy?.subset, target);
}

/** A rewrite has read the table as it was when the run began, so it would lose whatever was committed since. */
export async function checkRewriteIsCurrent(
  table: LakeTable,
  { target, readAtMs }: Commit<HiveSpec>,
): Promise<void> {
  const { lastWrite = 0, lastReplace = 0 } = table.manifest?.state ?? {};
  const last = lastWrite > 0 ? await table.manifestAt(Math.max(lastWrite, lastReplace)) : undefined;
  const hasChanged = (await table.manifestsAfter(target.baseVersion)).some(
    ({ action }) => action.type !== 'expire' && action.type !== 'compact',
  );
  if (!hasChanged && (last?.committedAtMs ?? 0) < readAtMs) return;
  throw new ConflictError(
    `${tableLabel(target.name)} had another commit while this run was rewriting it, whose rows would be lost. Run the job again.`,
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
