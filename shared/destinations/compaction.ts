import { sumOf } from '../base/collections.js';
import { inTurn } from '../base/in-turn.js';
import type { Upkeep } from '../contracts/destination.js';

// Which of a partition's files to merge. Iceberg and the Hive layout choose alike.

const MB = 1024 * 1024;
/** A row that compresses well still takes time, so a value counts for at least this much. */
const LEAST_BYTES_PER_VALUE = 0.5;
const MOST_GROUP_BYTES = 128 * MB;
/** A file of this size is not merged again. */
export const FULL_BYTES = MOST_GROUP_BYTES / 2;
/** Small files are left until this many commits have added some. */
export const LEAST_COMMITS = 8;

/** What one compaction may read. */
export interface Budget {
  readonly bytes: number;
  readonly files: number;
}

/** It takes a second or so and little memory, so the tables of a run can do it side by side. */
export const LIGHT: Budget = { bytes: MB, files: 64 };
/** It takes about a minute of a Lambda's time. */
export const HEAVY: Budget = { bytes: 256 * MB, files: 400 };

/** Files of one partition that one commit added. Its lanes wrote them side by side, and they are merged only with others. */
export interface Piece<File> {
  readonly files: readonly File[];
  /** As `weightOf` gives it. */
  readonly bytes: number;
  /** Only pieces of the same kind can share a file. Undefined for one that must stay as it is. */
  readonly kind: string | undefined;
}

/** A file's size, as far as the time to rewrite it goes. */
export function weightOf(file: { sizeBytes: number; rowCount: number }, columnCount: number): number {
  return Math.max(file.sizeBytes, file.rowCount * columnCount * LEAST_BYTES_PER_VALUE);
}

export function costOf(pieces: readonly Piece<unknown>[]): Budget {
  return { bytes: sumOf(pieces, ({ bytes }) => bytes), files: sumOf(pieces, ({ files }) => files.length) };
}

export function isWithin(cost: Budget, budget: Budget): boolean {
  return cost.bytes <= budget.bytes && cost.files <= budget.files;
}

/**
 * Runs of neighbouring pieces that are each worth merging into one file. No piece is more than half of its run, so a
 * row's file at least doubles each time that it is rewritten, and a partition keeps a few files for each doubling.
 */
export function groupsToMerge<P extends Piece<unknown>>(pieces: readonly P[]): P[][] {
  const groups: P[][] = [];
  for (let first = 0; first < pieces.length;) {
    const group = pieces.slice(first, endOfGroupAt(pieces, first));
    if (group.length > 0) groups.push(group);
    first += Math.max(1, group.length);
  }
  return groups;
}

/** The end of the longest group that begins at `first`, or `first` if none does. */
function endOfGroupAt(pieces: readonly Piece<unknown>[], first: number): number {
  let [end, bytes, fileCount, largest] = [first, 0, 0, 0];
  for (let next = first; next < pieces.length; next++) {
    const piece = pieces[next]!;
    bytes += piece.bytes;
    fileCount += piece.files.length;
    largest = Math.max(largest, piece.bytes);
    if (piece.kind === undefined || piece.kind !== pieces[first]!.kind || piece.bytes >= FULL_BYTES) break;
    if (bytes > MOST_GROUP_BYTES || fileCount > HEAVY.files) break;
    const isEnough = next - first + 1 >= LEAST_COMMITS || bytes >= FULL_BYTES || fileCount > HEAVY.files / 2;
    if (isEnough && 2 * largest <= bytes) end = next + 1;
  }
  return end;
}

/** As many of the jobs as fit in a budget, those first that are rid of the most files for their size. */
export function affordable<Job extends readonly Piece<unknown>[]>(
  jobs: readonly Job[],
  budget: Budget,
): Job[] {
  const priced = jobs.map((job) => ({ job, ...costOf(job) }));
  let spent: Budget = { bytes: 0, files: 0 };
  return priced
    .sort((a, b) => a.bytes / a.files - b.bytes / b.files)
    .flatMap(({ job, bytes, files }) => {
      const total = { bytes: spent.bytes + bytes, files: spent.files + files };
      if (!isWithin(total, budget)) return [];
      spent = total;
      return [job];
    });
}

/** Does a compaction of these pieces once there is memory for it. Undefined if the run has no time left by then. */
export function whenAllowed<T>(
  pieces: readonly Piece<unknown>[],
  upkeep: Upkeep,
  compact: () => Promise<T>,
): Promise<T | undefined> {
  const start = async () => ((await upkeep.mayCompact()) ? compact() : undefined);
  return isWithin(costOf(pieces), LIGHT) ? start() : inTurn(start);
}
