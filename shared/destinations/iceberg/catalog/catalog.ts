import { CommitRefusedError } from '../../../base/errors.js';
import type { TableName } from '../../../contracts/catalog.js';
import { tableLabel } from '../../../store/paths.js';
import {
  KEPT_METADATA_FILES,
  type NewTable,
  type TableMetadata,
  type TableUpdate,
} from '../format/metadata.js';
import type { TableFiles } from './table-files.js';

export type { TableFiles };

/** One version of a table. */
export interface LoadedTable {
  readonly name: TableName;
  readonly metadata: TableMetadata;
  readonly metadataLocation: string;
  readonly files: TableFiles;
}

/** Knows each table's current metadata, and changes it by compare-and-swap. */
export interface IcebergCatalog {
  /** The catalog compacts, expires and removes orphans itself, and may allow no list or delete (S3 Tables). */
  readonly maintainsTables: boolean;
  /** Undefined if there is none. Throws a `CommitRefusedError` if the name is a Hive table's. */
  load(name: TableName): Promise<LoadedTable | undefined>;
  /** Creates the database too. If a rival was first, gives the rival's table. Field ids may come back renumbered. */
  create(name: TableName, table: NewTable): Promise<LoadedTable>;
  /**
   * Applies the updates unless the table has changed since `base`. Undefined means that they were not applied, and
   * never will be. After an error they may have been, or may yet be, so the caller deletes nothing, reloads, and looks
   * for its snapshot. If a reply was lost, the result is the table as it was then found, perhaps with rivals' commits on top.
   *
   * A REST catalog compares the snapshots that refs name, the schema and the partition spec, and not the properties.
   * It keeps a rival's change of anything else, so the result can differ from `base` by more than `updates`.
   */
  commit(base: LoadedTable, updates: readonly TableUpdate[]): Promise<LoadedTable | undefined>;
}

const DELETES_OLD_METADATA = 'write.metadata.delete-after-commit.enabled';

/** Without these properties, which every engine follows, each commit leaves a metadata file behind for ever. */
export function withMetadataExpiry(table: NewTable): NewTable {
  const expiry = {
    [DELETES_OLD_METADATA]: 'true',
    'write.metadata.previous-versions-max': String(KEPT_METADATA_FILES),
  };
  return { ...table, properties: { ...expiry, ...table.properties } };
}

export function deletesOldMetadata({ properties }: TableMetadata): boolean {
  return properties?.[DELETES_OLD_METADATA] === 'true';
}

export function notIceberg(name: TableName, place: string): CommitRefusedError {
  return new CommitRefusedError(
    `${tableLabel(name)} in ${place} is a Hive table or some other kind, and not an Iceberg one. Nothing was ` +
      'changed. Give the writer another "db_name" or "table_name".',
  );
}
