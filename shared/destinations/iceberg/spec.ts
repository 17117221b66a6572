import type { Field } from '../../columns/types.js';
import type { Target } from '../../contracts/destination.js';
import type { PartitionSpec, SchemaField } from './format/metadata.js';

/** What the plan settles for the lanes and the commit. */
export interface IcebergSpec {
  readonly uuid: string;
  readonly location: string;
  /** The target's fields, with their ids. */
  readonly fields: readonly Field[];
  readonly partitionSpec: PartitionSpec;
  /** Set if the commit changes the table's columns, which must then still be those that the plan saw. */
  readonly schemaChange?: {
    readonly columns: readonly SchemaField[];
    readonly lastColumnId: number;
    readonly baseSchemaId: number;
    readonly baseLastColumnId: number;
  };
  /** Set if the run brings a new mask or exclusion. `schemaChange` then includes it. */
  readonly masking?: Masking;
  /** What the run's rows take the place of: nothing, every row, or the partitions that they are in. */
  readonly replaces: 'nothing' | 'table' | 'partitions';
  /** For a merge whose rows may repeat a key: the one of `fields` whose highest value wins. */
  readonly versionColumn?: string;
  /** The source's batches have ranks, which order its rows where no column does. */
  readonly isRanked?: boolean;
  /** The run was started with `--force`. */
  readonly isForced?: boolean;
}

/** The table's columns once the masked ones have new ids. */
export interface Masking {
  readonly columns: readonly SchemaField[];
  readonly lastColumnId: number;
  /** The new id for each old one, or null for a column that is excluded. */
  readonly moves: Readonly<Record<number, number | null>>;
}

export type IcebergTarget = Target<IcebergSpec>;

/** Where one run's data files and delete files are, below the table's location. */
export function runFolderOf(runId: string): string {
  return `data/${runId}/`;
}

/** The run that wrote a file, or undefined if sailfan did not. */
export function runOfPath(path: string): string | undefined {
  return /\/data\/(\d{8}T\d{6}Z-[0-9a-f]{10})\/[^/]+$/.exec(path)?.[1];
}
