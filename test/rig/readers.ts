import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { DuckDBInstance } from '@duckdb/node-api';
import { condaInstall, run } from './install.js';

let instance: Promise<DuckDBInstance> | undefined;

/**
 * Runs SQL in DuckDB, in UTC, and returns the last statement's rows. 64-bit integers (counts too), decimals,
 * dates, times and blobs come as DuckDB's text. Tables and views last from one call to the next.
 */
export async function duckdb(sql: string): Promise<Record<string, unknown>[]> {
  const connection = await (await (instance ??= openDuckdb())).connect();
  try {
    return (await connection.runAndReadAll(sql)).getRowObjectsJson();
  } finally {
    connection.closeSync();
  }
}

async function openDuckdb(): Promise<DuckDBInstance> {
  const { DuckDBInstance, DuckDBTimestampTZValue } = await import('@duckdb/node-api');
  // The client formats instants itself, in the host's zone unless told otherwise.
  DuckDBTimestampTZValue.timezoneOffsetInMinutes = 0;
  const opened = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  const connection = await opened.connect();
  // Tests rewrite a path within one tick of the file system's clock, which a cache would not notice.
  await connection.run(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false`);
  connection.closeSync();
  return opened;
}

export type ArrowText = string | null | ArrowText[];

export interface ArrowTable {
  /** Types as pyarrow prints them: `int32`, `decimal128(20, 0)`, `timestamp[us, tz=UTC]`. */
  readonly schema: { name: string; type: string; nullable: boolean }[];
  readonly rows: Record<string, ArrowText>[];
}

/**
 * Reads Parquet files of one schema with pyarrow, in order, with its full validation. Values are text:
 * `true`, `-12.50`, `1.0`, `2024-02-29`, `2024-02-29 13:00:00.000000` (UTC), and binary in lower-case hex.
 */
export async function pyarrowRead(files: string[]): Promise<ArrowTable> {
  const script = fileURLToPath(new URL('pyarrow-read.py', import.meta.url));
  return JSON.parse(await python(script, files)) as ArrowTable;
}

/** Runs Python source, or the path of a `.py` file, with pyarrow installed. Returns what it printed. */
export async function python(script: string, args: readonly string[] = []): Promise<string> {
  const prefix = await condaInstall('pyarrow', ['pyarrow']);
  const source = /^[^\n]*\.py$/.test(script) ? [script] : ['-c', script];
  return run(join(prefix, 'bin', 'python'), ['-I', ...source, ...args]);
}
