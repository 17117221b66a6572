import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { sailfan, writeJob } from '../../cli/sailfan.js';
import { duckdb } from '../../rig/readers.js';
import { scratchFolder } from '../../rig/scratch.js';
import { readTable } from '../file/files.js';
import { EVERY_TYPE, hiveSource, LAKE, parquetFolder, readHive, writeLake } from './tables.js';

const run = (job: string, warehouse: string) => sailfan(['run', job, '--warehouse', warehouse, '--json']);

describe("a table of sailfan's", () => {
  it('carries every type from a folder to the lake, and on to another table', async () => {
    const warehouse = scratchFolder();
    await writeLake(warehouse, EVERY_TYPE, { partition_by: 'flag, day, big, price' });
    const job = writeJob({ reader: { class: 'hive', ...LAKE }, writer: { class: 'hive', db_name: 'copy' } });
    expect((await run(job, warehouse)).json).toMatchObject({ rows: { read: 3, written: 3 } });

    expect(await sailfan(['verify', job, '--warehouse', warehouse])).toMatchObject({ status: 0 });
    const preview = await sailfan(['preview', job, '--warehouse', warehouse, '--where', 'id = 2']);
    expect(preview.stdout).toContain('9007199254740993');

    const copy = `FROM '${warehouse}/copy/t/*.parquet'`;
    expect(await duckdb(`${copy} ORDER BY id`)).toEqual(await duckdb(EVERY_TYPE));
    const typesOf = (query: string) =>
      duckdb(`SELECT column_name, column_type FROM (DESCRIBE ${query}) ORDER BY 1`);
    expect(await typesOf(copy)).toEqual(await typesOf(EVERY_TYPE));
  });

  it('is read as it was planned, whatever is committed meanwhile', async () => {
    const warehouse = scratchFolder();
    await writeLake(warehouse, 'SELECT 1 AS id', { partition: 'dt=1' });
    await writeLake(warehouse, "SELECT 5000000000 AS id, 'new' AS note", { partition: 'dt=10' });
    const { source, table } = await hiveSource(LAKE, warehouse);
    await writeLake(warehouse, 'SELECT 3 AS id WHERE false', { partition: 'dt=1' });

    expect((await readTable(source, table)).rows).toEqual([
      ['1', null, '1'],
      ['5000000000', 'new', '10'],
    ]);
    expect((await readHive({ ...LAKE, partition: 'dt=1' }, warehouse)).rows).toEqual([]);
    await expect(readHive({ ...LAKE, partition: 'day=1' }, warehouse)).rejects.toThrow(
      'It is partitioned by dt',
    );

    rmSync(`${warehouse}/.sailfan/replaced`, { recursive: true });
    await expect(readTable(source, table)).rejects.toThrow(/is gone.*keep_replaced_days/);
  });

  it('is read as last published while a commit has yet to put its files in place', async () => {
    const warehouse = scratchFolder();
    const published = `${warehouse}/.sailfan/tables/lake/t/published.json`;
    await writeLake(warehouse, 'SELECT 1 AS id', { partition: 'dt=1' });
    const first = readFileSync(published);
    await writeLake(warehouse, 'SELECT 2 AS id', { partition: 'dt=2' });
    writeFileSync(published, first);
    expect((await readHive(LAKE, warehouse)).rows).toEqual(['1,1', '2,2']);

    rmSync(`${warehouse}/lake/t/dt=2`, { recursive: true });
    expect((await readHive(LAKE, warehouse)).rows).toEqual(['1,1']);
  });

  it('has the rows that other programs put beside its own', async () => {
    const warehouse = await parquetFolder({
      'lake/t/dt=1/a': 'SELECT 1 AS id',
      'lake/t/dt=2/a': 'SELECT 2 AS id',
    });
    expect((await readHive(LAKE, warehouse)).rows).toEqual(['1,1', '2,2']);
    await writeLake(warehouse, 'SELECT 3 AS id', { partition: 'dt=2', write_mode: 'append' });
    expect((await readHive(LAKE, warehouse)).rows).toEqual(['1,1', '2,2', '3,2']);
  });

  it("keeps a dirty value out of a run's output", async () => {
    const report = await writeLake(
      scratchFolder(),
      "SELECT TIMESTAMP_NS '1987-06-05 04:03:02.123456789' AS at",
    );
    expect(report).toMatchObject({ status: 'failed', rows: { dirty: 1 } });
    expect(JSON.stringify(report)).toContain('finer than a microsecond');
    expect(JSON.stringify(report)).not.toContain('1987');
  });
});
