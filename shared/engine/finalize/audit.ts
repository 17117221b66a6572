import { groupBy, sumOf } from '../../base/collections.js';
import { DirtyRowsError, InvalidJobError, SailfanError } from '../../base/errors.js';
import { counted, formatCount } from '../../base/wording.js';
import { missingFromBoth, type MissingKey } from '../../columns/batch.js';
import type { DirtyGroup, RowCounts, SplitReport } from '../../contracts/report.js';
import type { PartitionFile } from '../../destinations/hive/propose-write.js';
import type { Piece, Receipt, SplitCounts } from '../copy/receipt.js';
import type { Plan, Target } from '../plan/plan.js';
import type { Round } from '../run/round.js';

/** What the receipts say of one table. */
export interface Tally {
  readonly isComplete: boolean;
  readonly rows: RowCounts;
  /** What the lanes read for all the tables of its feed, each of which must have been given every row. */
  readonly feedRowCount: number;
  readonly splits: readonly SplitReport[];
  /** What a commit takes. */
  readonly files: readonly PartitionFile[];
  readonly zeroDates: number;
  readonly missingKeys: readonly MissingKey[];
  readonly dirty: readonly DirtyGroup[];
  readonly quarantine: readonly string[];
}

export function addRows(counts: readonly Omit<RowCounts, 'variance'>[]): RowCounts {
  const total = (name: keyof SplitCounts & keyof RowCounts) => sumOf(counts, (each) => each[name]);
  const [read, written, dirty, filtered] = [
    total('read'),
    total('written'),
    total('dirty'),
    total('filtered'),
  ];
  return { read, written, dirty, filtered, variance: read - written - dirty - filtered };
}

/** By the tables' places in the plan. */
export function tallyTables(plan: Plan, round: Round, receipts: readonly Receipt[]): Tally[] {
  const counting = receipts
    .flatMap((receipt) => receipt.pieces)
    .filter((piece) => piece.round >= (round.rereadSince[piece.feed] ?? 0));
  const piecesByTable = groupBy(counting, (piece) => piece.table);
  const splitsByFeed = groupBy(
    plan.lanes
      .flatMap(({ splits }, lane) => splits.map((split) => ({ ...split, lane })))
      .sort((a, b) => a.index - b.index),
    (split) => split.feed,
  );

  const lastReceipts = new Map(receipts.map((receipt) => [receipt.lane, receipt]));
  const positionsByFeed = groupBy(
    [...lastReceipts.values()].flatMap((receipt) => Object.entries(receipt.positions)),
    ([feed]) => Number(feed),
  );

  const tallies: Tally[] = [];
  plan.feeds.forEach((feed, feedIndex) => {
    const feedRowCount = sumOf(positionsByFeed.get(feedIndex) ?? [], ([, position]) => position.rowsRead);
    for (const table of feed.tables) {
      const pieces = piecesByTable.get(table) ?? [];
      const counts = groupBy(
        pieces.flatMap((piece) => piece.splits),
        (each) => each.split,
      );
      const splits = splitsByFeed.get(feedIndex)!.map(({ index, input, lane }): SplitReport => {
        const parts = counts.get(index) ?? [];
        const isDone = parts.filter((part) => part.isDone).length === 1;
        return { split: index, source: feed.inputs[input]!.origin, lane, isDone, rows: addRows(parts) };
      });
      tallies[table] = tallyOf(pieces, splits, feedRowCount);
    }
  });
  return tallies;
}

function tallyOf(pieces: readonly Piece[], splits: readonly SplitReport[], feedRowCount: number): Tally {
  // In the reader's order, whichever lane had a split, so that a sink can tell the later of two rows.
  const firstSplitOf = (piece: Piece) => piece.splits[0]?.split ?? 0;
  const files = pieces.toSorted((a, b) => firstSplitOf(a) - firstSplitOf(b)).flatMap((piece) => piece.files);
  const withRows = files.filter((file) => file.rowCount > 0);
  const groups = groupBy(
    pieces.flatMap((piece) => piece.dirty),
    ({ column, reason }) => `${column}\n${reason}`,
  );
  const [missingKeys = [], ...moreMissing] = pieces.flatMap((piece) =>
    piece.missingKeys ? [piece.missingKeys] : [],
  );
  return {
    isComplete: splits.every((split) => split.isDone),
    rows: addRows(splits.map((split) => split.rows)),
    feedRowCount,
    splits,
    files: withRows.length > 0 ? withRows : files,
    zeroDates: sumOf(pieces, (piece) => piece.zeroDates),
    missingKeys: moreMissing.reduce(missingFromBoth, missingKeys),
    dirty: [...groups.values()]
      .map((same) => ({ ...same[0]!, count: sumOf(same, (group) => group.count) }))
      .sort((a, b) => b.count - a.count),
    quarantine: pieces.flatMap((piece) => piece.quarantine),
  };
}

/** The dirty gate. The count can fail a table that was not read to its end; the fraction cannot. */
export function dirtyError(target: Target, tally: Tally, runId: string): DirtyRowsError | undefined {
  const { maxCount = Infinity, maxFraction = Infinity } = target.dirty;
  const { dirty, read } = tally.rows;
  const limit =
    dirty > maxCount
      ? `the job allows ${maxCount === 0 ? 'none' : formatCount(maxCount)} ("dirty_records_count_threshold")`
      : tally.isComplete && dirty / read > maxFraction
        ? `that is ${Number((dirty / read).toPrecision(3))}, and "dirty_records_percentage_threshold" allows ${maxFraction}`
        : undefined;
  if (limit === undefined) return undefined;
  const { column, reason } = tally.dirty[0]!;
  return new DirtyRowsError(
    `${formatCount(dirty)} of ${tally.isComplete ? '' : 'the first '}${counted(read, 'row')} ` +
      `${dirty === 1 ? 'is' : 'are'} dirty; ${limit}. The commonest cause is in column ${column}: ${reason}. ` +
      `See them with \`sailfan dirty ${runId}\`, then mend the rows or raise the threshold.`,
  );
}

/**
 * A column that no record has, beside keys that no column takes, is most likely misnamed. A run that goes on from a
 * watermark may read too few records to meet a rare key, so there it takes a key of almost the same name.
 */
export function missingKeyError(target: Target, tally: Tally): InvalidJobError | undefined {
  const isSample = target.watermarks.some(({ from }) => from !== undefined);
  const missing =
    tally.missingKeys.find(({ similarKey }) => similarKey !== undefined) ??
    tally.missingKeys.find(({ hasUnreadKeys }) => hasUnreadKeys && !isSample);
  if (!missing) return undefined;
  const hint = missing.similarKey === undefined ? '' : ` Some have "${missing.similarKey}".`;
  return new InvalidJobError(
    `No record has the key "${missing.column}", so that column would be NULL in every row.${hint} Correct its name ` +
      'in "columns", or set "allow_missing_columns" if the key is optional.',
  );
}

/** Every row that was read must be in a file, in quarantine or filtered out, and in only one of them. */
export function auditError(tally: Tally): SailfanError | undefined {
  const inFiles = sumOf(tally.files, (file) => file.rowCount);
  const { read, written, dirty, filtered } = tally.rows;
  const isBalanced = tally.splits.every((split) => split.rows.variance === 0);
  if (isBalanced && inFiles === written && read === tally.feedRowCount) return undefined;
  return new SailfanError(
    `The audit does not balance: ${tally.feedRowCount} rows were read, ${written} written, ${dirty} dirty and ${filtered} ` +
      `filtered, and the files hold ${inFiles}. This is a fault in sailfan: run the job again, and report it.`,
  );
}
