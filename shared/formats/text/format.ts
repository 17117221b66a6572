import type { ValueSpelling } from '../../columns/spelling.js';

/** Each is one ASCII character, or absent where the format has none. */
export type Quoting = { readonly quote?: string; readonly escape?: string };

/** The text, outside quotes, that the job says stands for NULL. */
type Nulls = { readonly nullText?: string };

/** For formats whose records name their values. */
type Keys = {
  readonly ignoresCase: boolean;
  /** Whether to report the columns whose key no record has. */
  readonly requiresKeys?: boolean;
};

export type CsvFormat = Quoting &
  Nulls & {
    readonly kind: 'csv';
    /** Absent where the job names none. */
    readonly delimiter?: string;
    /** The job does not say whether values are quoted. */
    readonly isQuoteAssumed?: boolean;
    /** Whether a space after a delimiter is no part of the next value. */
    readonly isSpaced?: boolean;
    /** What a row of nothing but delimiters is. If absent, it is dirty, unless it ends a file. */
    readonly emptyRows?: 'skip' | 'keep';
  };

export type KeyValueFormat = Quoting &
  Nulls &
  Keys & {
    readonly kind: 'kv';
    readonly entryDelimiter: string;
    readonly valueDelimiter: string;
  };

export type JsonFormat = Keys & { readonly kind: 'json' };

/** How one record, a line or a message, holds a row. `raw` has one column, which is the whole record. */
export type RecordFormat = ValueSpelling &
  (CsvFormat | JsonFormat | KeyValueFormat | { readonly kind: 'raw' });
