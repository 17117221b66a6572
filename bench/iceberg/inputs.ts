import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../../test/rig/install.js';
import { duckdb } from '../../test/rig/readers.js';
import { scratchFolder } from '../../test/rig/scratch.js';
import { lineitemSql } from '../lineitem.js';
import { measureNode, type Usage } from '../measure.js';
import { LAKE_DATABASE, SAILFAN } from '../sailfan.js';
import { SHIP_DAYS, TABLE } from '../source.js';

/** One row in this many is changed, which is 100,000 of 3 million. */
export const CHANGE_SPACING = 30;

/** Has DuckDB write a query's rows, and returns their folder, which is kept for later runs. */
export function parquetOf(query: string, before: readonly string[] = []): Promise<string> {
  return cached('bench-parquet', [query, before], async (folder) => {
    mkdirSync(folder);
    await duckdb([...before, `COPY (${query}) TO '${folder}/rows.parquet'`].join(';'));
  });
}

export const rowsIn = (folder: string): string => `'${folder}/*.parquet'`;

/** The headline table as a relation for DuckDB. */
export async function lineitemRows(rows: number): Promise<string> {
  const statements = lineitemSql('duckdb', { name: TABLE, firstId: 1, rows, shipDays: SHIP_DAYS });
  // DuckDB is slow to keep an index, and none is needed.
  const unkeyed = statements.map((sql) =>
    sql.replace('CREATE', 'CREATE TEMPORARY').replace(', PRIMARY KEY (id)', ''),
  );
  return rowsIn(await parquetOf(`FROM ${TABLE}`, unkeyed));
}

/** SQL for a relation's rows after an update of those that meet the condition. */
export function updated(relation: string, condition = 'true'): string {
  return `(SELECT * REPLACE (suppkey + (${condition})::INT AS suppkey) FROM ${relation})`;
}

/** Writes a job that takes a folder of Parquet files to an Iceberg table, in one lane, and returns the job's path. */
export function writeIcebergJob(folder: string, mode: 'overwrite' | 'merge', table = TABLE): string {
  const reader = { class: 'hive', file_path: folder, reader_parallelism_num: 1 };
  const writer = {
    ...{ class: 'iceberg', db_name: LAKE_DATABASE, table_name: table, writer_parallelism_num: 1 },
    ...{ write_mode: mode, primary_key: mode === 'merge' ? ['id'] : undefined },
  };
  const file = join(scratchFolder(), 'job.json');
  writeFileSync(file, JSON.stringify({ job: { common: { job_name: table }, reader, writer } }));
  return file;
}

export function runJob(jobFile: string, warehouse: string): Promise<Usage> {
  return measureNode([SAILFAN, 'run', jobFile, '--warehouse', warehouse], {});
}
