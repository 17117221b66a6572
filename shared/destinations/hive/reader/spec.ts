import type { ColumnType } from '../../../columns/types.js';
import type { CatalogAddress } from '../../../contracts/catalog-address.js';
import type { SourceTable } from '../../../contracts/source.js';
import type { RowGroupRange } from '../../../formats/parquet/read-file.js';

/** Partition levels by their lower-case names, with values unescaped, and NULL as `NULL_PARTITION`. */
export type Levels = Readonly<Record<string, string>>;

export type HiveSettings = {
  /** A folder or file to read in place of a table. */
  readonly path?: string;
  readonly metastore?: CatalogAddress;
  /** The version to read of a table of ours. By default the newest. */
  readonly version?: number;
  /** A partition is read if it has all the levels of one of these. All are, if there is none. */
  readonly partitions: readonly Levels[];
  /** From `columns`, by lower-case name. */
  readonly types: Readonly<Record<string, ColumnType>>;
};

export interface HiveSpec {
  readonly table: string;
  /** In lower case. These columns come from each file's `levels`. */
  readonly partitionKeys: readonly string[];
}

export type TableFile = { readonly sizeBytes: number; readonly levels: Levels } &
  /** One that a manifest names, by its key in the warehouse. */
  (
    | { readonly key: string; readonly rowCount: number; readonly rank?: number }
    /** One that a listing found. */
    | { readonly location: string; readonly version: string }
  );

/** A file, or some of its row groups. */
export type Piece = TableFile & { readonly groups?: RowGroupRange };

export type Cursor = [piece: number, rowsRead: number];

export interface Column {
  readonly name: string;
  /** Undefined if sailfan cannot read it. */
  readonly type: ColumnType | undefined;
  /** Why `type` is undefined, for the error message. */
  readonly fault?: string;
}

/** The chosen partitions of a table, at one moment. */
export interface Listing extends Pick<SourceTable, 'rowOrder' | 'versionColumn'> {
  readonly label: string;
  readonly columns: readonly Column[];
  readonly partitionKeys: readonly Column[];
  readonly files: readonly TableFile[];
  readonly estimatedRows: number;
  /** How the files were found, as a sentence. */
  readonly note: string;
}
