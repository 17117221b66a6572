import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pyicebergScript } from '../../test/rig/iceberg.js';
import { run } from '../../test/rig/install.js';
import { duckdb } from '../../test/rig/readers.js';
import { scratchFolder } from '../../test/rig/scratch.js';
import { checkSame, type Checksum } from '../checksum.js';
import { lineitemColumns } from '../lineitem.js';
import { LAKE_DATABASE } from '../sailfan.js';
import { TABLE } from '../source.js';

export const COLUMNS = lineitemColumns('duckdb', 1).map(({ name }) => name);

const LIST_FILES = `
import json
from pyiceberg.table import StaticTable
tasks = [task for path in args for task in StaticTable.from_metadata(path).scan().plan_files()]
print(json.dumps([{'path': t.file.file_path, 'deletes': [d.file_path for d in t.delete_files]} for t in tasks]))`;

export function folderOf(warehouse: string, table = TABLE): string {
  return join(warehouse, LAKE_DATABASE, table);
}

/** The metadata file that was written last, by whichever program. */
export function newestMetadata(folder: string): string {
  const paths = readdirSync(join(folder, 'metadata'))
    .filter((name) => name.endsWith('.metadata.json'))
    .map((name) => join(folder, 'metadata', name));
  return paths.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs)[0]!;
}

/** The tables' live rows as one relation for DuckDB, from the files that pyiceberg finds. */
export async function liveRows(
  warehouse: string,
  tables = [TABLE],
): Promise<{ relation: string; fileCount: number }> {
  const listed = await pyicebergScript(
    LIST_FILES,
    ...tables.map((table) => newestMetadata(folderOf(warehouse, table))),
  );
  const files = JSON.parse(listed) as { path: string; deletes: string[] }[];
  const deletes = [...new Set(files.flatMap((file) => file.deletes))];
  const local = (uri: string) => `regexp_replace(${uri}, '^file:/+', '/')`;
  const listOf = (uris: string[]) => `[${uris.map((uri) => local(`'${uri}'`)).join()}]`;
  const data = `read_parquet(${listOf(files.map(({ path }) => path))}, filename = true, file_row_number = true) AS data`;
  const lessDeleted = ` ANTI JOIN read_parquet(${listOf(deletes)}) ON data.filename = ${local('file_path')} AND data.file_row_number = pos`;
  return {
    relation: `(SELECT ${COLUMNS.join()} FROM ${data}${deletes.length > 0 ? lessDeleted : ''})`,
    fileCount: files.length + deletes.length,
  };
}

/** Only DuckDB can compute this one, and it takes a tenth of the time of the checksum that databases can. */
export async function quickChecksum(relation: string): Promise<Checksum> {
  const [checksum] = await duckdb(
    `SELECT count(*) AS "rows", sum(hash(${COLUMNS.join()})) AS hash FROM ${relation}`,
  );
  return checksum as unknown as Checksum;
}

export async function checkTable(
  name: string,
  warehouse: string,
  expected: Checksum,
  checksumOf = quickChecksum,
): Promise<void> {
  checkSame(name, await checksumOf((await liveRows(warehouse)).relation), expected);
}

/** Returns a way to put a warehouse back as it is now. Iceberg's paths are absolute, so a copy elsewhere would not do. */
export async function keepVersion(warehouse: string): Promise<() => Promise<void>> {
  const kept = join(scratchFolder(), 'warehouse');
  // No program here changes a file in place, so links will do.
  await run('cp', ['-al', warehouse, kept]);
  await run('sync', []);
  return async () => {
    rmSync(warehouse, { recursive: true });
    await run('cp', ['-al', kept, warehouse]);
  };
}
