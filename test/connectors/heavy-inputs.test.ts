import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { sailfan, writeJob } from '../cli/sailfan.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { folderWith, typed } from './file/files.js';
import { upTo } from './sources.js';

const PRINT_PEAK = `process.on('exit', () => console.error('peak', process.resourceUsage().maxRSS))`;
/** A process starts with its parent's peak, so a small one stands between. */
const START = `child_process.spawnSync(process.execPath, process.argv.slice(1), { stdio: 'inherit' })`;

/** Runs the built program, which must stay under a lane's limit. */
async function copy(reader: object) {
  const warehouse = scratchFolder();
  const job = writeJob({
    common: { job_name: 'heavy', dirty_records_count_threshold: 1 },
    reader,
    writer: { class: 'hive', db_name: 'lake', table_name: 't' },
  });
  const hook = `${folderWith({ 'peak.cjs': PRINT_PEAK })}/peak.cjs`;
  const { json, stderr } = await sailfan(['run', job, '--warehouse', warehouse, '--json'], {
    wrap: ([node, ...rest]) => [node!, '-e', START, '--', '--require', hook, ...rest],
  });

  expect(json.status).toBe('succeeded');
  expect(Number(/peak (\d+)/.exec(stderr)![1]) / 1024).toBeLessThan(384);
  return { report: json, warehouse, lake: `'${warehouse}/lake/t/*.parquet'` };
}

async function parquetOf(query: string) {
  const file_path = `${scratchFolder()}/a.parquet`;
  await duckdb(`COPY (${query}) TO '${file_path}'`);
  return { class: 'hive', file_path };
}

describe('a lane stays under 384 MB', () => {
  it.each([
    ['pages of 74 MB in 8 columns', 8, 122_880, 122_880],
    ['dictionaries of 7 MB in 50 columns', 50, 24_000, 12_000],
  ])("with DuckDB's %s", async (_, columnCount, rowCount, distinctCount) => {
    const columns = upTo(columnCount).map(
      (at) => `repeat(md5((i % ${distinctCount} * 50 + ${at})::VARCHAR), 19) AS c${at}`,
    );
    const reader = await parquetOf(`SELECT i, ${columns} FROM range(${rowCount}) AS r(i)`);
    const digestOf = (files: string) => duckdb(`SELECT count(*), sum(hash(i, COLUMNS('c.+'))) FROM ${files}`);

    const { lake } = await copy(reader);
    expect(await digestOf(lake)).toEqual(await digestOf(`'${reader.file_path}'`));
  });

  it('with a JSON list of 14 MB', async () => {
    const file_path = folderWith({ a: `{"l":[null${',1,2'.repeat(3_500_000)}]}` });
    const { lake } = await copy({
      class: 'file',
      file_path,
      content_type: 'json',
      columns: typed('l list<long>'),
    });

    expect(
      await duckdb(`SELECT len(l)::INT AS n, list_sum(l)::INT AS sum, l[1] AS first FROM ${lake}`),
    ).toEqual([{ n: 7_000_001, sum: 10_500_000, first: null }]);
  });

  it('with a dirty row of 60 MiB, which quarantine keeps whole', async () => {
    const copies = 60 * 2 ** 17;
    const reader = await parquetOf(`SELECT 7 AS id, repeat('abc"😀', ${copies}) AS s`);
    const { report, warehouse } = await copy({ ...reader, cast: { s: 'int' } });

    const folder = `${warehouse}/.sailfan/quarantine/lake/t/${report.runId}`;
    const { value, row } = JSON.parse(readFileSync(`${folder}/${readdirSync(folder)[0]}`, 'utf8'));
    expect([value === 'abc"😀'.repeat(copies), row.s === value, row.id]).toEqual([true, true, '7']);
    expect((await sailfan(['dirty', report.runId, '--warehouse', warehouse])).stdout).toContain('😀abc');
  });

  it('with a CSV of 10,000 columns, which costs one chunk for each', async () => {
    const lineOf = (cell: (column: number) => unknown) => `${upTo(10_000).map(cell)}\n`;
    const rows = upTo(200).map((row) => lineOf((column) => (row * column) % 97));
    const { lake } = await copy({
      class: 'file',
      file_path: folderWith({ a: lineOf((at) => `c${at}`) + rows.join('') }),
    });

    expect(
      await duckdb(
        `SELECT count(*)::INT AS chunks, sum(num_values)::INT AS cells FROM parquet_metadata(${lake})`,
      ),
    ).toEqual([{ chunks: 10_000, cells: 2_000_000 }]);
  });
});
