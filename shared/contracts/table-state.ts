import type { AppliedMask } from './lineage.js';

/** What sailfan remembers of a table from one run to the next, whatever its destination. */
export interface TableState {
  readonly watermarks: readonly Watermark[];
  /** Sources whose rows are here with no watermark, so that a first incremental run would double them. */
  readonly unmarkedSources: readonly string[];
  /** The masks and exclusions that all its rows are known to have. Only a lake keeps track of them. */
  readonly masks?: readonly AppliedMask[];
}

export const EMPTY_STATE: TableState = { watermarks: [], unmarkedSources: [] };

/** How far one job has read one source table into this table. */
export interface Watermark {
  readonly job: string;
  readonly jobVersion: string;
  readonly source: string;
  /** A digest of the reader's filter: two filters over one table advance apart. */
  readonly filter: string;
  readonly column: string;
  /** Absent while the source has had no rows. */
  readonly mark?: string;
  /** The mark that the first run started from, if it left out older rows. */
  readonly origin?: string;
  /** The database that the writer's connection named, which the table's name in the warehouse leaves out. */
  readonly destination?: string;
}

/** A watermark as a run found it, and as the run leaves it. */
export interface WatermarkMove {
  readonly from?: Watermark;
  readonly to: Watermark;
}

/** What a commit does to a table's state. Plain data, so that another run can finish a commit that was cut short. */
export interface StateChange {
  readonly watermarks: readonly WatermarkMove[];
  readonly unmarkedSources: readonly string[];
  /** No earlier row remains, so no earlier watermark does. */
  readonly replacesAll: boolean;
}

/** Whether two watermarks follow the same rows, so that the later takes the place of the earlier. */
export function isSameStream(a: Watermark, b: Watermark): boolean {
  return a.job === b.job && a.source === b.source && a.filter === b.filter;
}
