import pMap from 'p-map';
import { groupBy, sumOf, unique } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { typeName, type Field } from '../../columns/types.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Store } from '../../contracts/store.js';
import { tablesIn } from '../../destinations/hive/job-tables.js';
import { LakeTable } from '../../destinations/hive/lake-table.js';
import { partitionOfSlice, type Action, type Entries, type Manifest, type TableState, type Watermark } from '../../destinations/hive/manifest.js';
import { shownMark } from '../../engine/plan/watermarks.js';
import { tableLabel, warehouseKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { isAmong, WITHHELD, Withholding } from './withheld.js';

const MOST_TABLES = 100;
const MOST_PARTITIONS = 1000;
const VERSIONS_AT_ONCE = 100;
const concurrently = { concurrency: STORE_CONCURRENCY };

export interface Column {
  readonly name: string;
  readonly type: string;
  readonly isPartitionKey: boolean;
}

export interface TableListing {
  readonly name: string;
  readonly columnCount: number;
  readonly partitionKeys: readonly string[];
  readonly version: number;
  readonly committedAt: string;
  readonly action: VersionAction;
}

export interface Size {
  readonly rowCount: number;
  readonly fileCount: number;
  readonly sizeBytes: number;
}

export interface TableView extends Size, TableListing {
  readonly columns: readonly Column[];
  readonly hiddenColumns: readonly string[];
  readonly watermarks: readonly Pick<Watermark, 'source' | 'column' | 'mark'>[];
  readonly isPublished: boolean;
  readonly partitionCount: number;
  /** The last by path, which for dates are the newest. */
  readonly partitions: readonly Partition[];
}

interface Partition extends Size {
  readonly path: string;
  /** The path has had a value taken out, and no longer names the partition. */
  readonly isWithheld: boolean;
  readonly runId: string;
}

type VersionAction =
  | { readonly type: 'write'; readonly runId: string; readonly job: string }
  | { readonly type: 'rollback'; readonly undoes: number }
  | { readonly type: 'expire' };

export interface TableVersion {
  readonly version: number;
  readonly committedAt: string;
  readonly action: VersionAction;
  readonly notes: readonly string[];
  readonly isUndone: boolean;
  readonly rowsAdded: number;
  readonly rowsRemoved: number;
  readonly partitions: readonly string[];
  /** A column with no type `before` was added, and one with none `after` was taken out. */
  readonly schemaChanges: readonly {
    readonly name: string;
    readonly before?: string;
    readonly after?: string;
  }[];
}

/** The first tables whose names hold `search`, and how many do. */
export async function listTables(
  store: Store,
  search: string,
): Promise<{ count: number; tables: TableListing[] }> {
  const databases = await store.listFolders(warehouseKeys.tables);
  const names = (await pMap(databases, (database) => tablesIn(store, database), concurrently))
    .flat()
    .filter((name) => tableLabel(name).includes(search.toLowerCase()));
  const opened = await pMap(names.slice(0, MOST_TABLES), (name) => LakeTable.open(store, name), concurrently);
  const tables = opened.filter((table) => table.manifest).map(listingOf);
  return { count: names.length - opened.length + tables.length, tables };
}

/** A table of the lake, by its name as `database.table`. */
export async function openTable(store: Store, label: string): Promise<LakeTable> {
  const [, database, table] = /^(\w+)\.(\w+)$/.exec(label) ?? [];
  const opened = table && (await LakeTable.open(store, { database, table } as TableName));
  if (opened && opened.manifest) return opened;
  throw new InvalidJobError(
    `${store.locationOf('')} has no table ${label}. A table appears with its first commit.`,
  );
}

export async function viewTable(table: LakeTable): Promise<TableView> {
  const { state } = table.manifest!;
  const slices = await table.list('slice');
  const withholding = await Withholding.of(table);
  const byPath = [...groupBy(slices, ([name]) => partitionOfSlice(name))];
  const partitions = await pMap(
    byPath.slice(-MOST_PARTITIONS).reverse(),
    async ([stored, same]): Promise<Partition> => {
      const path = await withholding.pathOf(same[0]![0]);
      const runId = same.at(-1)![0].slice(stored.length + 1);
      return { path, isWithheld: path !== stored, runId, ...sizeOf(same.map(([, slice]) => slice)) };
    },
    concurrently,
  );
  return {
    ...listingOf(table),
    ...sizeOf(slices.map(([, slice]) => slice)),
    columns: columnsOf(state),
    hiddenColumns: state.hiddenColumns,
    watermarks: state.watermarks.map(({ source, column, mark }) => ({
      source,
      column,
      mark: mark && (isAmong(withholding.hidden, column) ? WITHHELD : shownMark(mark)),
    })),
    isPublished: table.publishedVersion >= table.version,
    partitionCount: byPath.length,
    partitions,
  };
}

/** Some versions, from `newest` back, each with what it changed. */
export async function readVersions(table: LakeTable, newest = table.version): Promise<TableVersion[]> {
  const first = Math.min(newest, table.version);
  const numbers = Array.from({ length: Math.min(first, VERSIONS_AT_ONCE + 1) }, (_, back) => first - back);
  const manifests = await pMap(numbers, (version) => table.manifestAt(version), concurrently);
  const undone = new Set([
    ...table.manifest!.undone,
    ...manifests.flatMap(({ action }) => (action.type === 'rollback' ? action.undoes : [])),
  ]);
  const withholding = await Withholding.of(table);
  const versionOf = async (manifest: Manifest, place: number): Promise<TableVersion> => {
    const slices = manifest.changes.filter((change) => change.kind === 'slice');
    const { action } = manifest;
    return {
      ...commitOf(manifest),
      notes: action.type === 'write' ? await withholding.notesOf(action.runId, action.notes) : [],
      isUndone: undone.has(manifest.version),
      rowsAdded: sizeOf(slices.flatMap((slice) => slice.after ?? [])).rowCount,
      rowsRemoved: sizeOf(slices.flatMap((slice) => slice.before ?? [])).rowCount,
      partitions: await withholding.partitionsOf(manifest),
      schemaChanges: schemaChanges(manifests[place + 1]?.state, manifest.state),
    };
  };
  return pMap(manifests.slice(0, VERSIONS_AT_ONCE), versionOf, concurrently);
}

export function columnsOf({ fields, partitionKeys }: TableState): Column[] {
  const describe = (isPartitionKey: boolean) => (field: Field) => ({
    name: field.name,
    type: typeName(field.type),
    isPartitionKey,
  });
  return [...fields.map(describe(false)), ...partitionKeys.map(describe(true))];
}

function schemaChanges(former: TableState | undefined, state: TableState): TableVersion['schemaChanges'] {
  const typesOf = (columns: Column[]) => new Map(columns.map(({ name, type }) => [name, type]));
  const [before, after] = [typesOf(former ? columnsOf(former) : []), typesOf(columnsOf(state))];
  return unique([...after.keys(), ...before.keys()])
    .map((name) => ({ name, before: before.get(name), after: after.get(name) }))
    .filter((change) => change.before !== change.after);
}

function listingOf({ name, manifest }: LakeTable): TableListing {
  const { fields, partitionKeys } = manifest!.state;
  return {
    name: tableLabel(name),
    columnCount: fields.length + partitionKeys.length,
    partitionKeys: partitionKeys.map((key) => key.name),
    ...commitOf(manifest!),
  };
}

function commitOf({
  version,
  committedAtMs,
  action,
}: Manifest): Pick<TableVersion, 'version' | 'committedAt' | 'action'> {
  return {
    version,
    committedAt: new Date(committedAtMs).toISOString(),
    action: actionOf(action),
  };
}

function actionOf(action: Action): VersionAction {
  if (action.type === 'write') return { type: action.type, runId: action.runId, job: action.job };
  return action.type === 'rollback' ? { type: action.type, undoes: action.undoes } : action;
}

function sizeOf(slices: readonly Entries['slice'][]): Size {
  const files = slices.flatMap((slice) => slice.files);
  return {
    rowCount: sumOf(files, (file) => file.rowCount),
    fileCount: files.length,
    sizeBytes: sumOf(files, (file) => file.sizeBytes),
  };
}
