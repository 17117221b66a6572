import type { Batch } from '../../../columns/batch.js';
import type { ColumnType } from '../../../columns/types.js';
import type { SourceName } from '../../../contracts/source.js';
import type { Limit } from './limits.js';

/** How values get into a column with nothing changed. */
export type Fit = {
  /** What the run converts them to. */
  readonly type: ColumnType;
  /** For an array, these bound its elements. */
  readonly limits: readonly Limit[];
  readonly stagingType: string;
  /** The dialect's own word on how a value is made from what is sent. */
  readonly via?: string;
};

export interface TargetColumn {
  readonly name: string;
  /** Differs whenever the column would take other values. */
  readonly sqlType: string;
  readonly isNullable: boolean;
  readonly hasDefault: boolean;
  readonly isGenerated: boolean;
  /** The server counts it from a sequence, which written values do not move. */
  readonly hasSequence?: boolean;
  /** It can be inserted and never updated. */
  readonly isFixed?: boolean;
  /** Throws if no value could be written safely. */
  fit(from: ColumnType): Fit | Promise<Fit>;
}

export interface Target {
  readonly name: SourceName;
  readonly columns: readonly TargetColumn[];
  /** The columns of each unique index that covers whole values of all rows. */
  readonly uniqueKeys: readonly { readonly columns: readonly string[]; readonly isPrimary: boolean }[];
  /** Tables whose rows the server deletes or changes along with this one's. */
  cascadesTo(): Promise<string[]>;
}

export type StagedColumn = Fit & {
  readonly name: string;
  readonly sqlType: string;
  readonly isRequired: boolean;
  /** The partition's value, which every row must have. */
  readonly onlyValue?: string;
};

/** The statement that moves rows, in parts. Names are quoted. */
export interface Move {
  readonly target: string;
  readonly columns: readonly string[];
  readonly select: string;
  /** Absent for a plain insert. */
  readonly upsert?: {
    readonly key: readonly string[];
    /** Each column to update, and its new value in terms of the select's table. */
    readonly updates: readonly (readonly [column: string, value: string])[];
    readonly keyValues: readonly string[];
  };
}

export type Need = 'SELECT' | 'INSERT' | 'UPDATE' | 'DELETE';

/** One connection. It is never opened again, so no statement can slip out of its transaction. */
export interface WriteSession {
  readonly server: string;
  readonly isOpen: boolean;
  /** Undefined if there is no such table. Throws if it is one that cannot be written in a transaction. */
  inspect(table: string | SourceName): Promise<Target | undefined>;
  /** Throws unless the login may do these to the table, and create tables in the staging schema. */
  checkGrants(target: Target, needs: readonly Need[], stagingSchema: string): Promise<void>;
  query(sql: string): Promise<(readonly (string | null)[])[]>;
  /** Returns how many rows the statement touched. A warning is a failure. */
  change(sql: string): Promise<number>;
  /** Starts a transaction at READ COMMITTED, once no other holds the lock of that name. */
  begin(lockName: string): Promise<void>;
  commit(): Promise<void>;
  /** Returns how many rows the server took. A warning is a failure. */
  upload(table: string, columns: readonly StagedColumn[], batches: AsyncIterable<Batch>): Promise<number>;
  /** Rolls back, and fails whatever is waiting. */
  close(): void;
}

/** What differs between MySQL and PostgreSQL. */
export interface Dialect {
  quoteName(this: void, name: string): string;
  quoteText(this: void, text: string): string;
  /** `onOpening` is given the means to give up. */
  open(onOpening: (close: () => void) => void): Promise<WriteSession>;
  /** The type to suggest for a new column. */
  typeFor(this: void, type: ColumnType, isKey: boolean): string;
  /** Follows the columns in CREATE TABLE. */
  readonly tableOptions: string;
  /** Whether staging tables get a primary key, which some servers demand. */
  readonly keysStaging: boolean;
  readonly shareLock: string;
  /** The column's value for the target, from the quoted name of its staged one. */
  stagedValue(column: StagedColumn, staged: string): string;
  moveSql(move: Move): string;
}

export function quoteTable({ quoteName }: Dialect, { schema, table }: SourceName): string {
  return `${quoteName(schema)}.${quoteName(table)}`;
}
