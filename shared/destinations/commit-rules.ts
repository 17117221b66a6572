import { sumOf, unique } from '../base/collections.js';
import { CommitRefusedError } from '../base/errors.js';
import { digestOf } from '../base/ids.js';
import { counted } from '../base/wording.js';
import { describeCatalog, GLUE, isSameCatalog } from '../contracts/catalog-address.js';
import type { Target } from '../engine/plan/plan.js';
import { tableLabel } from '../store/paths.js';
import type { LakeTable } from './hive/lake-table.js';
import type { DataFile, Entries, Watermark } from './hive/manifest.js';
import { describePartition } from './hive/placement.js';

// The reasons to refuse a commit. Each is a way in which it would lose or double rows.

export function isSameStream(a: Watermark, b: Watermark): boolean {
  return a.job === b.job && a.source === b.source && a.filter === b.filter;
}

export function movesWatermark({ watermarks }: Target): boolean {
  return watermarks.some(
    ({ from, to }) => from?.mark !== to.mark || (from && from.destination !== to.destination),
  );
}

export function supersedeWatermarks(stored: readonly Watermark[], moves: Target['watermarks']): Watermark[] {
  return [
    ...stored.filter((watermark) => !moves.some(({ from, to }) => isSameStream(watermark, from ?? to))),
    ...moves.map(({ to }) => to),
  ];
}

export function checkWatermarks(
  stored: readonly Watermark[],
  target: Target,
  unmarkedSources: readonly string[] = [],
): void {
  for (const { from, to } of target.watermarks) {
    const now = stored.find((watermark) => isSameStream(watermark, from ?? to));
    if (!from && unmarkedSources.includes(to.source)) {
      throw new CommitRefusedError(
        `A whole copy of ${to.source} came into ${tableLabel(target.name)} while this run was reading, and a ` +
          'first incremental run would add its rows again. Undo that copy with `sailfan rollback`, or write to a new table.',
      );
    }
    if (now?.mark === from?.mark) continue;
    throw new CommitRefusedError(
      `The watermark of ${to.source} in ${tableLabel(target.name)} moved while this run was reading, because ` +
        'another run committed or was rolled back. The next run goes on from the new watermark.',
    );
  }
}

export function digestOfSources(sources: readonly string[]): string {
  return digestOf(unique(sources).sort());
}

/** A whole copy has no watermark, so an increment of the same tables cannot tell which rows it lacks. */
export function checkIsNotWholeCopy(target: Target, partition: string, entry: Entries['partition']): void {
  const sources = target.watermarks.map(({ to }) => to.source);
  if (sources.length === 0 || entry.replacedBy?.wholeCopyOf !== digestOfSources(sources)) return;
  throw new CommitRefusedError(
    `A whole copy of ${target.source} is in ${describePartition(target.name, partition)}, and an incremental run ` +
      'would add some of its rows again. Undo that copy with `sailfan rollback`, or write to another partition or table.',
  );
}

export function checkReadOrder(what: string, theirReadAtMs: number | undefined, readAtMs: number): void {
  if (theirReadAtMs === undefined || theirReadAtMs <= readAtMs) return;
  throw new CommitRefusedError(
    `A run that began later, at ${new Date(theirReadAtMs).toISOString()}, has already written ${what}. ` +
      'Its rows are newer, so they stay. Run the job again if you need another copy.',
  );
}

export function checkReplaceable(target: Target, partition: string, entry: Entries['partition']): void {
  const what = describePartition(target.name, partition);
  if (target.writer.mode === 'no_overwrite') {
    throw new CommitRefusedError(
      `"write_mode" is "no_overwrite", and ${what} exists. Use "overwrite" to replace it, or "append".`,
    );
  }
  const theirs = entry.replacedBy?.timeLabel;
  const ours = target.timeLabel;
  if (ours === undefined || theirs === undefined || ours === theirs || target.writer.overwriteOtherWindows)
    return;
  throw new CommitRefusedError(
    `Overwriting ${what} would replace the rows of one window (${theirs}) with those of another (${ours}). ` +
      'Give each window its own partition, as in "dt=${date},hour=${hour}", use "write_mode": "append", or ' +
      'set "overwrite_other_windows": true on the writer.',
  );
}

export function checkShrink(target: Target, before: readonly DataFile[], after: readonly DataFile[]): void {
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
export function checkSameCatalog(table: LakeTable, { name, catalog }: Target): void {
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
