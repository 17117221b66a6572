import type { AppliedMask } from './lineage.js';
import type { RowSample } from './source.js';

/** What sailfan remembers of a table from one run to the next, whatever its destination. */
export interface TableState {
  readonly watermarks: readonly Watermark[];
  /** Sources whose rows are here with no watermark, so that a first incremental run would double them. */
  readonly unmarkedSources: readonly string[];
  /** The masks and exclusions that all its rows are known to have. Only a lake keeps track of them. */
  readonly masks?: readonly AppliedMask[];
  /** The latest for each source, oldest first. */
  readonly definitions?: readonly Definition[];
}

export const EMPTY_STATE: TableState = { watermarks: [], unmarkedSources: [] };

/** A source table as a run found it, and what the job made of its columns. The next run is held against it. */
export interface Definition {
  readonly job: string;
  /** Absent if that is not known, and then it stands for any source. */
  readonly source?: string;
  /** The server's own id for the table, within which `columnId`s hold. */
  readonly tableId?: number;
  /** The job wrote the table as a mirror, so a run that cannot go on may copy it again unasked. */
  readonly isMirror?: true;
  /** For a mirror: a digest of the constants that the job adds. */
  readonly constants?: string;
  /** In the source's order. */
  readonly columns: readonly DefinedColumn[];
}

export interface DefinedColumn {
  readonly name: string;
  readonly columnId?: number;
  /** The kind of its type, such as `string`. */
  readonly kind?: string;
  /** For a mirror: the server's own name for its type. */
  readonly sourceType?: string;
  /** The name under which it is written. Absent if it is left out. */
  readonly output?: string;
  /** The names under which it seems to have been written before the source renamed it. */
  readonly formerOutputs?: readonly string[];
  /** For a mirror: a digest of the column's cast and mask, if it has either. */
  readonly rules?: string;
  /** It is masked or left out. */
  readonly isHidden?: true;
}

/** How far one job has read one source table into this table. */
export interface Watermark {
  readonly job: string;
  readonly jobVersion: string;
  readonly source: string;
  /** A digest of the reader's filter: two filters over one table advance apart. */
  readonly filter: string;
  /** The same for the reader's and the writer's `where`. Absent if that is not known, and then it stands for any. */
  readonly where?: string;
  /** A digest of both without the values of their variables. Absent if they have no quoted variable. */
  readonly template?: string;
  readonly column: string;
  /** Absent while the source has had no rows. */
  readonly mark?: string;
  /** The mark that the first run started from, if it left out older rows. */
  readonly origin?: string;
  /** The database that the writer's connection named, which the table's name in the warehouse leaves out. */
  readonly destination?: string;
  /** Absent if nothing tells which rows below the mark have been copied, so that none may be read again. */
  readonly overlap?: Overlap;
  readonly sample?: RowSample;
  /** For a change log: the lowest `_sequence` that no row has yet. */
  readonly sequence?: number;
}

/** The times just below a watermark, where a row may still appear, and the rows there that have been copied. */
export interface Overlap {
  /** It reaches from above this time up to the watermark. */
  readonly above: string;
  /** The server's clock when the watermark last moved. */
  readonly markedAtMs: number;
  readonly basis: Basis;
  readonly files: readonly OverlapFile[];
}

/** What the fingerprints of an overlap's rows are made from, besides their times. */
export interface Basis {
  readonly columns: readonly string[];
  /** Whether the columns tell all rows apart. */
  readonly hasKey: boolean;
  /** A digest of their types and masks. */
  readonly signature: string;
}

/** It holds 8 bytes for each row's fingerprint and, with no key, 8 more for that of its time. It never changes. */
export interface OverlapFile {
  readonly key: string;
  readonly rowCount: number;
  /** The latest time in it, as a batch holds that column. */
  readonly newest: number;
}

/** A watermark as a run found it, and as the run leaves it. */
export interface WatermarkMove {
  readonly from?: Watermark;
  readonly to: Watermark;
  /** Set if no more late rows are due. An overlap with more rows than this is then not read again. */
  readonly overlapLimit?: number;
  /** Set if the run goes by this overlap, since the fingerprints of `from` cannot be compared any more. */
  readonly reopened?: Overlap;
  /** What the plan and the report should tell people. */
  readonly note?: string;
}

/** What a commit does to a table's state. Plain data, so that another run can finish a commit that was cut short. */
export interface StateChange {
  readonly watermarks: readonly WatermarkMove[];
  readonly unmarkedSources: readonly string[];
  readonly definition?: Definition;
  /** No earlier row remains, so no earlier watermark does. */
  readonly replacesAll: boolean;
}

/** Whether two watermarks follow the same rows, so that the later takes the place of the earlier. */
export function isSameStream(a: Watermark, b: Watermark): boolean {
  const isSameWhere = a.where === undefined || b.where === undefined || a.where === b.where;
  return a.job === b.job && a.source === b.source && a.filter === b.filter && isSameWhere;
}

/** The first source whose rows are in the table, and that a run with these watermarks does not go on with. */
export function findOtherSource(state: TableState, moves: readonly WatermarkMove[]): string | undefined {
  const other = state.watermarks.find((old) => !moves.some(({ from, to }) => isSameStream(old, from ?? to)));
  if (other) return `${other.source}, from job "${other.job}"`;
  return state.unmarkedSources.find((source) => !moves.some(({ to }) => to.source === source));
}
