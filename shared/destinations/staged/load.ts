import { sumOf } from '../../base/collections.js';
import { digestOf } from '../../base/ids.js';
import type { TableName } from '../../contracts/catalog.js';
import type { DataFile, PartitionFile, RunTable, Target } from '../../contracts/destination.js';
import type { Load, SinkTable } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import type { DuplicateRule } from './duplicates.js';
import type { PartLimits } from './part-writer.js';

export interface SinkSpec {
  readonly table: SinkTable;
  readonly partLimits: PartLimits;
  /** Equal for two runs that write the same rows, where the later read must stand, and only once. */
  readonly replacementId?: string;
  readonly duplicates?: DuplicateRule;
  /** Where the table's state is kept, if an earlier run spelled its name otherwise. */
  readonly stateName?: TableName;
}

export type SinkTarget = Target<SinkSpec>;
export type SinkRunTable = RunTable<SinkSpec>;

export function stateNameOf({ name, spec }: SinkTarget): TableName {
  return spec.stateName ?? name;
}

export interface PartFile extends DataFile {
  /** How many of its rows give way to a later row with the same key, and are not loaded. */
  readonly skippedCount?: number;
}

export function loadedRowsOf({ rowCount, skippedCount = 0 }: PartFile): number {
  return rowCount - skippedCount;
}

/** Stored once a table's rows have passed the audit, and before its sink hears of the run. */
interface PartList {
  readonly files: readonly PartFile[];
  /** In all, with the rows of the parts that had none left. */
  readonly skippedCount?: number;
}

/** Stores the list of a table's parts, and returns whichever list stands. */
export async function claimParts(
  store: Store,
  runTable: SinkRunTable,
  staged: readonly PartitionFile[],
): Promise<readonly PartFile[]> {
  const key = runKeys.partList(runTable.runId, runTable.table);
  if (!runTable.target.spec.duplicates)
    return (await claimRecord<PartList>(store, key, { files: staged })).files;
  const known = await readRecord<PartList>(store, key);
  if (known) return known.files;
  const { keepLastRows } = await import('./keep-last.js');
  const files = await keepLastRows(store, runTable, staged);
  const skippedCount = sumOf(files, (file) => file.skippedCount ?? 0);
  return (await claimRecord<PartList>(store, key, { files: files.filter(loadedRowsOf), skippedCount })).files;
}

/** Undefined if the sink has not heard of the run. */
export async function readLoad(
  store: Store,
  { runId, table, target }: SinkRunTable,
): Promise<(Load & Pick<PartList, 'skippedCount'>) | undefined> {
  const list = await readRecord<PartList>(store, runKeys.partList(runId, table));
  return (
    list && {
      id: digestOf([runId, table]).slice(0, 16),
      table: target.spec.table,
      fields: target.fields,
      partCount: list.files.length,
      rowCount: sumOf(list.files, loadedRowsOf),
      skippedCount: list.skippedCount,
    }
  );
}

/** The indexes of the parts that a loader has seen to their end, in any round. */
export async function loadedParts(store: Store, { runId, table }: SinkRunTable): Promise<Set<number>> {
  const folder = runKeys.loadedParts(runId, table);
  return new Set((await store.listKeys(folder)).map((key) => Number(key.slice(folder.length))));
}
