import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { onTestFinished } from 'vitest';
import { openServices } from '../../../cli/runner/services.js';
import { NO_SERVER_CONNECTION } from '../../../shared/contracts/connection.js';
import { openSource } from '../../../shared/registry.js';
import { sailfan, writeJob } from '../../cli/sailfan.js';
import { readerOf } from '../../job/jobs.js';
import { duckdb } from '../../rig/readers.js';
import { scratchFolder } from '../../rig/scratch.js';
import { readTable } from '../file/files.js';
import { describeOne, throughJson } from '../sources.js';

/** Has DuckDB write each query's rows to its path under the folder, which is returned. */
export async function parquetFolder(queries: Record<string, string>, folder = scratchFolder()) {
  for (const [path, query] of Object.entries(queries)) {
    mkdirSync(dirname(`${folder}/${path}`), { recursive: true });
    await duckdb(`COPY (${query}) TO '${folder}/${path}' (FORMAT parquet, ROW_GROUP_SIZE 2048)`);
  }
  return folder;
}

export function hiveReader(keys: object, options?: object) {
  return throughJson(
    readerOf({ class: 'hive', connection: undefined, table_name: undefined, ...keys }, options),
  );
}

export async function hiveSource(keys: object, warehouse = scratchFolder()) {
  const reader = hiveReader(keys);
  const services = await openServices({ warehouse, connections: new Map() });
  const connection = NO_SERVER_CONNECTION;
  const source = await openSource({ reader, connection, endpoint: connection.replicas[0]!, services });
  onTestFinished(() => source.close());
  return { source, table: await describeOne(source, (reader.select as any).tables[0]) };
}

/** With its rows as sorted text, and its columns as `name type`. */
export async function readHive(keys: object, warehouse?: string) {
  const { source, table } = await hiveSource(keys, warehouse);
  const { rows, dirty } = await readTable(source, table, 3);
  const columns = table.fields.map(({ name, sourceType }) => `${name} ${sourceType}`).join(', ');
  return { rows: rows.map((row) => row.map(String).join()).sort(), dirty, columns };
}

/** Copies a query's rows to `lake.t`, by a run of the command line, and returns its report. */
export async function writeLake(warehouse: string, query: string, writer: object = {}) {
  const reader = { class: 'hive', file_path: await parquetFolder({ 'a.parquet': query }) };
  const job = writeJob({ reader, writer: { class: 'hive', db_name: 'lake', table_name: 't', ...writer } });
  return (await sailfan(['run', job, '--warehouse', warehouse, '--json'])).json;
}

export const LAKE = { db_name: 'lake', table_name: 't' };

/** Each type of the lake at both of its ends, and NULL. */
export const EVERY_TYPE = `FROM (VALUES
  (1, true, (-128)::TINYINT, (-32768)::SMALLINT, -9223372036854775807 - 1, 0.1::FLOAT, 5e-324, -9999999.99::DECIMAL(9,2),
    '-${'9'.repeat(28)}.0000000001'::DECIMAL(38,10), DATE '1000-01-01', TIMESTAMP '1969-12-31 23:59:59.999999',
    TIMESTAMPTZ '2024-02-29 13:00:00.000001Z', 'é😀"', '\\x00\\xFF'::BLOB, [9007199254740993, NULL], ['a', '']),
  (2, false, 127::TINYINT, 32767::SMALLINT, 9007199254740993, -1.5e30::FLOAT, 0.30000000000000004::DOUBLE, 0.01, 1, DATE '9999-12-31',
    TIMESTAMP '9999-12-31 23:59:59', TIMESTAMPTZ '1970-01-01 00:00:00Z', '', ''::BLOB, [], [NULL]),
  (3${', NULL'.repeat(15)})
) AS t(id, flag, tiny, small, big, single, wide, price, exact, day, clock, instant, note, blob, numbers, words)`;
