import { sumOf } from '../../../base/collections.js';
import { IntegerRanges } from '../../../columns/integer-ranges.js';
import type { SourceKeys } from '../../../contracts/destination.js';
import type { WantedField } from '../../../formats/parquet/read-file.js';
import type { ContentFile } from '../format/manifests.js';
import type { FileWithDeletes } from './delete-files.js';
import { extentOf, KeyBounds, type Extent } from './key-bounds.js';
import { LIMITS } from './limits.js';
import type { FileSettings } from './rewrite.js';

/** What a merge brings, and how it writes. Plain data. */
export interface Merge extends FileSettings {
  readonly key: readonly WantedField[];
  /** Of two changes of one key, the one with the higher value here wins. */
  readonly version?: WantedField;
  /** Seeds the codes of keys. */
  readonly salt: string;
  readonly rewriteThreshold: number;
  /** The files of changed rows, in the source's order. */
  readonly changes: readonly ContentFile[];
  readonly sourceKeys?: SourceKeys;
}

/** A merge held against some files, and cut into tasks. Plain data. */
export interface Work extends Merge {
  /** The files that may lose rows. The first `foldCount` are `changes`, in which later rows overtake earlier ones. */
  readonly targets: readonly FileWithDeletes[];
  readonly foldCount: number;
  /** One task removes rows from the targets of each group. */
  readonly groups: readonly (readonly number[])[];
  /** Set if the keys are too many for one task to hold. */
  readonly shuffle?: { readonly scans: readonly (readonly Slice[])[]; readonly bucketCount: number };
}

/** The row groups of a file that start in `from` up to `to`. */
export interface Slice {
  readonly role: 'changes' | 'listed' | 'targets';
  readonly file: number;
  readonly from: number;
  readonly to: number;
}

export interface MergeTask {
  readonly stage: 'scan' | 'match' | 'remove';
  readonly index: number;
  readonly rowCount: number;
}

const rowsOf = (files: readonly { rowCount: number }[]) => sumOf(files, (file) => file.rowCount);

/** How many keys the old rows are looked up in, at most. */
export function keyCountOf({ changes, sourceKeys }: Merge): number {
  return rowsOf(changes) + rowsOf(sourceKeys?.files ?? []);
}

/** Tells the files and row groups that may lose a row from those that cannot. */
export class Reach {
  readonly bounds: KeyBounds;
  readonly unchanged: IntegerRanges;

  constructor(private readonly merge: Merge) {
    this.bounds = new KeyBounds(merge.key, merge.changes);
    this.unchanged = IntegerRanges.joining(merge.sourceKeys?.unchanged ?? []);
  }

  hasFile(file: ContentFile): boolean {
    return this.has((place) => extentOf(file, this.merge.key[place]!));
  }

  has(extentAt: (place: number) => Extent): boolean {
    if (this.mayHaveDeleted(extentAt(0))) return true;
    return this.merge.changes.length > 0 && this.bounds.mayOverlap(extentAt);
  }

  mayHaveDeleted({ min, max, nullCount }: Extent): boolean {
    if (!this.merge.sourceKeys) return false;
    const isKnown = typeof min === 'bigint' && typeof max === 'bigint' && nullCount === 0;
    return !(isKnown && this.unchanged.covers(min, max));
  }
}

/** With `folds`, the changes are held against each other too. */
export function planWork(merge: Merge, old: readonly FileWithDeletes[], folds: boolean): Work {
  const own = folds ? merge.changes.map((file) => ({ file, deletes: [] })) : [];
  const targets = [...own, ...old];
  const weights = weightsOf(merge, targets);
  const work = {
    ...{ ...merge, targets, foldCount: own.length },
    groups: cut([...targets.keys()], (place) => weights[place]!),
  };
  const keyCount = keyCountOf(merge);
  if (keyCount <= LIMITS.indexKeys || targets.length === 0) return work;

  const slicesOf = (role: Slice['role'], files: readonly { rowCount: number }[], skipped = 0) =>
    files.flatMap(({ rowCount }, file) =>
      Array.from({ length: file < skipped ? 0 : Math.ceil(rowCount / scanRows()) }, (_, part) => {
        const from = part * scanRows();
        return { role, file, from, to: Math.min(rowCount, from + scanRows()) };
      }),
    );
  // Keys must reach a bucket in this order, so no scan has files of two roles.
  const scans = [
    slicesOf('changes', merge.changes),
    slicesOf('listed', merge.sourceKeys?.files ?? []),
    slicesOf(
      'targets',
      targets.map(({ file }) => file),
      own.length,
    ),
  ].flatMap((slices) => cut(slices, ({ from, to }) => (to - from) / scanRows() + 1 / LIMITS.files));
  const oldRows = rowsOf(old.map(({ file }) => file));
  // Hashing fills buckets almost evenly, so a tenth is enough to spare.
  const bucketCount = Math.ceil(Math.max((1.1 * keyCount) / LIMITS.indexKeys, oldRows / scanRows()));
  return { ...work, shuffle: { scans, bucketCount } };
}

/** A row that is shuffled costs more than one that is looked up. */
function scanRows(): number {
  return LIMITS.rows / 2;
}

/** Each stage needs all tasks of the one before. */
export function stagesOf(work: Work): MergeTask[][] {
  const { shuffle, groups, targets } = work;
  const tasksOf = (stage: MergeTask['stage'], rowCounts: number[]) =>
    rowCounts.map((rowCount, index) => ({ stage, index, rowCount }));
  const removals = tasksOf(
    'remove',
    groups.map((group) => rowsOf(group.map((place) => targets[place]!.file))),
  );
  if (!shuffle) return [removals];
  const scans = tasksOf(
    'scan',
    shuffle.scans.map((slices) => sumOf(slices, ({ from, to }) => to - from)),
  );
  const bucketRows = Math.ceil(rowsOf(scans) / shuffle.bucketCount);
  return [scans, tasksOf('match', new Array<number>(shuffle.bucketCount).fill(bucketRows)), removals];
}

/** Whether all of it takes about as long as one task may. */
export function isSmall(work: Work): boolean {
  return work.groups.length <= 1 && (!work.shuffle || rowsOf(stagesOf(work)[0]!) <= scanRows());
}

/** The share of a task that each file takes at worst: if the change is spent on rewriting as many bytes as it can. */
function weightsOf(merge: Merge, targets: readonly FileWithDeletes[]): number[] {
  const reach = new Reach(merge);
  const needs = targets.map(({ file, deletes }) =>
    reach.mayHaveDeleted(extentOf(file, merge.key[0]!))
      ? 0
      : Math.max(1, merge.rewriteThreshold * file.rowCount - rowsOf(deletes)),
  );
  const priceOf = (place: number) => needs[place]! / targets[place]!.file.sizeBytes;
  const weights = targets.map(({ file }) => file.rowCount / LIMITS.rows + 1 / LIMITS.files);
  const changedRows = rowsOf(merge.changes);

  const reachable = [...targets.keys()].filter((place) => needs[place]! <= changedRows);
  const bytesOf = (place: number) => targets[place]!.file.sizeBytes;
  let [rowsLeft, mostBytes] = [changedRows, 0];
  for (const place of reachable.toSorted((a, b) => priceOf(a) - priceOf(b))) {
    if (rowsLeft < 0) break;
    rowsLeft -= needs[place]!;
    mostBytes += bytesOf(place);
  }
  if (mostBytes > LIMITS.rewrittenBytes / 2)
    for (const place of reachable) weights[place]! += bytesOf(place) / LIMITS.rewrittenBytes;
  return weights;
}

/** Runs of neighbours whose weights add up to at most 1, or that are alone. */
function cut<T>(items: readonly T[], weightOf: (item: T) => number): T[][] {
  const runs: T[][] = [];
  let weight = Infinity;
  for (const item of items) {
    if ((weight += weightOf(item)) > 1) {
      weight = weightOf(item);
      runs.push([]);
    }
    runs.at(-1)!.push(item);
  }
  return runs;
}
