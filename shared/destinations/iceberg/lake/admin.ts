import { isDeepStrictEqual } from 'node:util';
import { unique } from '../../../base/collections.js';
import { SailfanError, TransientError } from '../../../base/errors.js';
import type { Batch } from '../../../columns/batch.js';
import type { Field } from '../../../columns/types.js';
import type { TableName } from '../../../contracts/catalog.js';
import type {
  LakeFile,
  PlacedFile,
  QueryView,
  Replacement,
  TableAdmin,
  TableVersion,
  VersionHead,
  WriteAction,
} from '../../../contracts/lake.js';
import type { AppliedMask, Lineage } from '../../../contracts/lineage.js';
import type { LakeServices } from '../../../contracts/services.js';
import type { Store } from '../../../contracts/store.js';
import type { TableAddress } from '../address.js';
import { openIcebergCatalog } from '../catalog/open.js';
import type { Snapshot } from '../format/metadata.js';
import { readDeletedRows, readLiveRows } from '../read-rows.js';
import { actionOf } from '../state.js';
import { IcebergTable } from '../table.js';
import { storedFieldsOf, withDroppedColumns, withIds } from './columns.js';
import { FileIndex, type ListedFile } from './files.js';
import { queryView } from './query-view.js';
import { checkCanRollBack, rollBack, standingWrites } from './rollback.js';
import { headOf, isUndone, snapshotAt, versionOf } from './versions.js';

/** Undefined before the table's first snapshot. */
export async function openAdmin(
  name: TableName,
  { catalog }: TableAddress,
  services: LakeServices,
): Promise<TableAdmin | undefined> {
  const table = await IcebergTable.open(await openIcebergCatalog(catalog, services), name, services.now);
  return table?.snapshot && new IcebergTableAdmin(table, table.snapshot, services.store);
}

class IcebergTableAdmin implements TableAdmin {
  readonly name: TableName;
  readonly current: VersionHead;
  readonly isPublished = true;
  readonly keepReplacedDays: number;
  private readonly index: FileIndex;

  constructor(
    private readonly table: IcebergTable,
    private readonly snapshot: Snapshot,
    private readonly warehouse: Store,
  ) {
    this.name = table.name;
    this.current = headOf(table, snapshot);
    // Nothing expires in a table that no job has written.
    this.keepReplacedDays = table.state.upkeep?.keepReplacedDays ?? Infinity;
    this.index = new FileIndex(table, warehouse);
  }

  async versionNumbers(): Promise<number[]> {
    return this.snapshots.map((snapshot) => snapshot['sequence-number']);
  }

  async versionAt(version: number): Promise<TableVersion> {
    const snapshot = snapshotAt(this.table.metadata, version);
    if (!snapshot) throw new SailfanError(`Version ${version} of ${this.table.label} has expired.`);
    return versionOf(this.table, this.index, snapshot);
  }

  isUndone(version: number): boolean | undefined {
    return isUndone(this.table.metadata, version);
  }

  /** A job whose rows were replaced or rolled back counts while a snapshot holds them. */
  async writers(): Promise<string[]> {
    const earlier = this.snapshots.map(actionOf).flatMap((each) => (each?.type === 'write' ? each.job : []));
    return unique([...this.table.state.jobs, ...earlier]);
  }

  async files(partition?: string): Promise<LakeFile[]> {
    const files = await this.index.describe(await this.index.listed(this.snapshot));
    return files.filter((file) => partition === undefined || file.partition === partition);
  }

  queryView(): Promise<QueryView> {
    return queryView(this.table, this.index);
  }

  async replacedFiles(): Promise<LakeFile[]> {
    const byPath = new Map<string, ListedFile>();
    for (const snapshot of this.snapshots)
      for (const listed of await this.index.listed(snapshot)) byPath.set(listed.file.path, listed);
    for (const { file } of await this.index.listed(this.snapshot)) byPath.delete(file.path);
    return this.index.describe([...byPath.values()]);
  }

  async foreignFiles(): Promise<PlacedFile[]> {
    return [];
  }

  async fieldsOf(file: PlacedFile): Promise<Field[]> {
    return storedFieldsOf(this.table, this.find(file).file).catch((error: Error) => this.failToRead(error));
  }

  async lineageOf(): Promise<Lineage | undefined> {
    return this.table.state.lineages[''];
  }

  async *read(file: PlacedFile, fields: readonly Field[], rows?: 'deleted'): AsyncIterable<Batch> {
    const { metadata, loaded } = this.table;
    try {
      const live = this.find(file);
      const deleted = rows === 'deleted' && (await readDeletedRows(loaded.files, live));
      if (deleted && deleted.count === 0) return;
      yield* readLiveRows(
        { metadata: withDroppedColumns(metadata), files: loaded.files },
        live,
        withIds(metadata, fields),
        deleted ? { deleted: { has: (position) => !deleted.has(position) } } : {},
      );
    } catch (error) {
      await this.failToRead(error as Error);
    }
  }

  standingWrites(): AsyncIterable<TableVersion<WriteAction>> {
    return standingWrites(this.table, this.index);
  }

  async checkCanRollBack(version: number): Promise<void> {
    checkCanRollBack(this.table, version);
  }

  rollBack(version: number): Promise<void> {
    return rollBack(this.table, version, this.warehouse);
  }

  async replaceFiles(_replacement: Replacement): Promise<void> {
    throw new SailfanError(`The files of ${this.table.label} cannot be replaced.`);
  }

  async confirmMasks(masks: readonly AppliedMask[]): Promise<void> {
    const { table } = this;
    if (isDeepStrictEqual(table.state.masks, masks)) return;
    const state = { ...table.state, masks };
    await table.commit({ action: { type: 'confirm-masks' }, added: [], removed: [], state });
  }

  async expire(_beforeMs: number): Promise<void> {}

  async forgetVersions(): Promise<void> {}

  /** Oldest first. */
  private get snapshots(): Snapshot[] {
    return this.table.metadata.snapshots!.toSorted((a, b) => a['sequence-number'] - b['sequence-number']);
  }

  private find({ key }: PlacedFile): ListedFile {
    const found = this.index.find(key);
    if (found) return found;
    throw new SailfanError(`${key} is no file of ${this.table.label}.`);
  }

  /** A later commit may have deleted the file, and a caller that opens the table again will not ask for it. */
  private async failToRead(cause: Error): Promise<never> {
    const isNewest =
      (await this.table.reload()).loaded.metadataLocation === this.table.loaded.metadataLocation;
    throw isNewest ? cause : new TransientError(cause.message, { cause });
  }
}
