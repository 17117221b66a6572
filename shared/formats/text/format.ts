/** How values are spelled, whatever holds them. */
export type ValueSpelling = {
  /** The text, outside quotes, that stands for NULL. */
  readonly nullText?: string;
  /** Java patterns, which are tried before the usual spellings. */
  readonly datePatterns?: readonly string[];
  /** What a number in a date or timestamp column counts since 1970. */
  readonly epochUnit?: 'second' | 'millisecond';
  readonly hasDecimalComma?: boolean;
};

/** Each is one ASCII character, or absent where the format has none. */
export type Quoting = { readonly quote?: string; readonly escape?: string };

export type CsvFormat = Quoting & {
  readonly kind: 'csv';
  /** Absent where the job names none. */
  readonly delimiter?: string;
  /** Whether a space after a delimiter is no part of the next value. */
  readonly isSpaced?: boolean;
  /** What a row of nothing but delimiters is. If absent, it is dirty, unless it ends a file. */
  readonly emptyRows?: 'skip' | 'keep';
};

export type KeyValueFormat = Quoting & {
  readonly kind: 'kv';
  readonly entryDelimiter: string;
  readonly valueDelimiter: string;
  readonly ignoresCase: boolean;
};

export type JsonFormat = { readonly kind: 'json'; readonly ignoresCase: boolean };

/** How one record, a line or a message, holds a row. `raw` has one column, which is the whole record. */
export type RecordFormat = ValueSpelling &
  (CsvFormat | JsonFormat | KeyValueFormat | { readonly kind: 'raw' });
