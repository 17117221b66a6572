import { sumOf } from '../../base/collections.js';
import { digestOf } from '../../base/ids.js';
import type { TableName } from '../../contracts/catalog.js';
import type { DataFile, RunTable, Target } from '../../contracts/destination.js';
import type { Load, SinkTable } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import type { PartLimits } from './part-writer.js';

export interface SinkSpec {
  readonly table: SinkTable;
  readonly partLimits: PartLimits;
  /** Equal for two runs that write the same rows, where the later read must stand, and only once. */
  readonly replacementId?: string;
  /** Where the table's state is kept, if an earlier run spelled its name otherwise. */
  readonly stateName?: TableName;
}

export type SinkTarget = Target<SinkSpec>;
export type SinkRunTable = RunTable<SinkSpec>;

export function stateNameOf({ name, spec }: SinkTarget): TableName {
  return spec.stateName ?? name;
}

/** Stored once a table's rows have passed the audit, and before its sink hears of the run. */
interface PartList {
  readonly files: readonly DataFile[];
}

/** Stores the list of a table's parts, and returns whichever list stands. */
export async function claimParts(
  store: Store,
  { runId, table }: SinkRunTable,
  files: readonly DataFile[],
): Promise<readonly DataFile[]> {
  return (await claimRecord<PartList>(store, runKeys.partList(runId, table), { files })).files;
}

/** Undefined if the sink has not heard of the run. */
export async function readLoad(
  store: Store,
  { runId, table, target }: SinkRunTable,
): Promise<Load | undefined> {
  const list = await readRecord<PartList>(store, runKeys.partList(runId, table));
  return (
    list && {
      id: digestOf([runId, table]).slice(0, 16),
      table: target.spec.table,
      fields: target.fields,
      partCount: list.files.length,
      rowCount: sumOf(list.files, (file) => file.rowCount),
    }
  );
}

/** The indexes of the parts that a loader has seen to their end, in any round. */
export async function loadedParts(store: Store, { runId, table }: SinkRunTable): Promise<Set<number>> {
  const folder = runKeys.loadedParts(runId, table);
  return new Set((await store.listKeys(folder)).map((key) => Number(key.slice(folder.length))));
}
