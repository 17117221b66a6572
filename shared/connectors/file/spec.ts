import type { Field } from '../../columns/types.js';
import type { RecordFormat } from '../../formats/text/format.js';
import type { SourceFile } from '../../store/external/storage.js';

/** What the job says. Days count from 1970. */
export type FileSettings = {
  /** Globs of absolute paths or `s3://` URLs. Only with `collect` may they hold day fields. */
  readonly patterns: readonly string[];
  readonly format: RecordFormat;
  /** Absent for UTF-8. */
  readonly encoding?: string;
  /** Absent where a header names them. */
  readonly columns?: readonly Pick<Field, 'name' | 'type'>[];
  readonly skipLines: number;
  /** Absent to look at each file. */
  readonly hasHeader?: boolean;
  readonly allowsMissingColumns: boolean;
  readonly allowsNoFiles: boolean;
  readonly collect?: CollectSettings;
};

export type CollectSettings = {
  /** Present if a pattern has day fields. */
  readonly days?: { readonly first: number; readonly last: number; readonly late: number };
  readonly quietSeconds: number;
  readonly onChange: 'fail' | 'ignore' | 'collect';
};

/** Long enough to tell a file that is being copied. */
export const USUAL_QUIET_SECONDS = 2;

export type FileSpec = { readonly files: readonly SourceFile[] };

/** The start of a record: a place in `files`, and an offset in that file's text. */
export type Position = {
  readonly file: number;
  readonly offset: number;
  /** How many lines come before it, where that is known. */
  readonly line?: number;
};

export type FileRange = { readonly from: Position; readonly to: Position };

/** A cut is proved by reading this far at most, so it is less than the limit for a database's row. */
export const MAX_RECORD_BYTES = 16_000_000;
