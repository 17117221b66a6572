import type { ValueSpelling } from '../columns/spelling.js';
import type { ColumnType, Field } from '../columns/types.js';
import type { Mask, PartitionBy, Writer } from '../contracts/job.js';
import type { Condition } from './condition/condition.js';

/** What happens to one column, in this order: cast, mask, then the writer's type and length. */
export interface ColumnPlan extends Field {
  /** Set for a column that the job adds. */
  readonly added?: 'origin' | { readonly constant: string | number | boolean };
  /** As in `SourceField`. */
  readonly isUntyped?: true;
  readonly spelling?: ValueSpelling;
  readonly cast?: ColumnType;
  readonly mask?: Mask;
  /** Absent for a column that is left out. */
  readonly output?: ColumnOutput;
}

export interface ColumnOutput extends Field {
  readonly maxLength?: number;
  /** What the writer's `columns` ask for, where a sink then converts that to its own column's type. */
  readonly via?: ColumnOutput;
}

/** A column as a condition sees it, which is never masked. */
export interface TestedColumn {
  readonly flow: number;
  readonly isCast: boolean;
}

export interface PartitionLevel extends Pick<PartitionBy, 'name' | 'unit' | 'bucket' | 'truncate'> {
  readonly flow: number;
  /** Iceberg's kind: the column stays in the files, and the value is in no path. A table's levels are all of one kind. */
  readonly isHidden?: true;
}

/** How one source table's rows become one writer's. Plain data: the plan stores it for the lanes. */
export interface PipelineSpec {
  /** The files' columns. */
  readonly fields: readonly Field[];
  /** Those of the writer's `partitionBy`. */
  readonly partitionKeys: readonly Field[];
  readonly needsMaskKey: boolean;
  /** The source's columns that are masked or left out. */
  readonly hiddenColumns: readonly string[];
  /** The primary key's names in `fields` or `partitionKeys`. Empty unless they still tell all rows apart. */
  readonly keyColumns: readonly string[];
  /** For people. */
  readonly columns: readonly {
    readonly source?: string;
    readonly sourceType?: string;
    readonly name: string;
    readonly type: string;
    readonly note?: string;
  }[];

  /**
   * One for each of a batch's columns, then the added ones. `fileFlows`, `keyFlows` and each `flow` are places
   * in this list. Stored plans hold these names, so they cannot change without a new format.
   */
  readonly flows: readonly ColumnPlan[];
  /** One for each of `fields`. */
  readonly fileFlows: readonly number[];
  readonly keyFlows: readonly number[];
  readonly levels: readonly PartitionLevel[];
  readonly condition?: Condition<TestedColumn>;
  readonly datePrecision: Writer['datePrecision'];
}

export function testedField(flows: readonly ColumnPlan[], { flow, isCast }: TestedColumn): Field {
  const { name, type, cast } = flows[flow]!;
  return { name, type: isCast ? cast! : type };
}
