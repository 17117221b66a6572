import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { hashed } from '../engine/forgetting.js';
import { searchableBytes } from '../iceberg/tables.js';
import { useAws } from '../rig/aws.js';
import { pyiceberg } from '../rig/iceberg.js';
import { startRestCatalog } from '../rig/rest-catalog.js';
import { scratchFolder } from '../rig/scratch.js';
import { writeJob } from './sailfan.js';
import { expectStatus, filesUnder, useShop } from './shop.js';

const shop = useShop();
const KEY = 'a key that is long enough for a mask';
let restUrl: string;
let tableCount = 0;

beforeAll(async () => void (restUrl = await startRestCatalog(await useAws())));

/** Ten people in a new table, and commands about a job that mirrors it. Person 7 has the highest email, a bound. */
async function setUp(place: 'a directory' | 'a REST catalog', { reader = {}, writer = {} } = {}) {
  const table = `people_${++tableCount}`;
  await shop.database.query(`
    CREATE TABLE ${table} (id INT PRIMARY KEY, version INT NOT NULL, email VARCHAR(60), card BIGINT, placed DATE);
    INSERT INTO ${table} SELECT seq, seq, IF(seq = 7, 'private@x.org', CONCAT('clear', seq, '@x.org')), 4111000 + seq,
      '2024-01-01' + INTERVAL seq % 3 DAY FROM seq_1_to_10`);
  const root = scratchFolder();
  const [warehouse, tables] = [join(root, 'warehouse'), join(root, 'tables')];
  const catalog = place === 'a directory' ? undefined : `${restUrl}?warehouse=${tables}`;
  const job = {
    common: { job_name: table },
    reader: {
      class: 'mysql',
      connection: 'shop',
      table_name: table,
      incremental: { column: 'version' },
      ...reader,
    } as any,
    writer: { class: 'iceberg', db_name: 'lake', hive_parquet_compression: 'none', catalog, ...writer },
  };
  const env = { SAILFAN_WAREHOUSE: warehouse, SAILFAN_MASK_KEY: KEY };
  const read = () =>
    catalog
      ? pyiceberg(`lake.${table}`, { catalog: { type: 'rest', uri: restUrl, warehouse: tables } })
      : pyiceberg(join(warehouse, 'lake', table));
  const textOf = (rows: object[]) => rows.map((row) => Object.values(row).join()).sort();
  return {
    job,
    read,
    change: (sql: string) => shop.database.query(sql.replaceAll('people', table)),
    command: async (status: number, name: string, ...args: string[]) =>
      expectStatus(
        await shop.sailfan([name, name === 'runs' ? table : writeJob(job), ...args], { env }),
        status,
      ),
    lakeRows: async () => textOf((await read()).rows.map(({ id, email }) => [id, email])),
    sourceRows: async () => textOf(await shop.database.query(`SELECT id, email FROM ${table}`)),
    holding: (text: string) =>
      filesUnder(root).filter((path) => searchableBytes(path, readFileSync(path)).includes(text)),
  };
}

describe.each(['a directory', 'a REST catalog'] as const)('an Iceberg table in %s', (place) => {
  it('is verified, and rolled back with its columns and watermark', async () => {
    const { command, change, read, lakeRows, sourceRows } = await setUp(place);
    await command(0, 'run');
    const first = await read();
    await change(`ALTER TABLE people ADD note TEXT; DELETE FROM people WHERE id = 2;
      UPDATE people SET email = 'new', version = 11 WHERE id = 1; INSERT INTO people (id, version) VALUES (11, 12)`);
    const { tables } = (await command(1, 'verify', '--json')).json;
    const samples = tables[0].differences.flatMap((each) => each.samples);
    expect(samples.map(({ key, problem }) => `${key.id} ${problem}`).sort()).toEqual([
      '1 different',
      '11 missing from the lake',
      '2 only in the lake',
    ]);
    const { runId } = (await command(0, 'run', '--json')).json;
    expect((await read()).files.flatMap((file) => file.deleteFiles)).toHaveLength(1);
    await command(0, 'verify');
    await change('UPDATE people SET version = 13 WHERE id = 3');
    await command(0, 'run');

    const { stdout } = await command(0, 'rollback', '--since', runId, '--table', 'people_*', '--yes');
    expect(stdout.trim()).toBe('2 runs are undone in 1 table.');
    expect(await read()).toMatchObject({ schema: first.schema, rows: first.rows });
    expect((await command(0, 'runs')).stdout.match(/rolled back/g)).toHaveLength(2);
    await command(0, 'run');
    expect(await lakeRows()).toEqual(await sourceRows());

    expect((await command(0, 'purge', '--yes')).stdout).toContain('from 1 table');
    const { snapshots, files } = await read();
    expect([snapshots.length, files.flatMap((file) => file.deleteFiles)]).toEqual([1, []]);
    expect((await command(2, 'rollback', '--yes')).stderr).toContain('can no longer be undone');
  });

  it('loses every byte of an erased person, and then of a masked column', async () => {
    const { job, command, change, read, lakeRows, sourceRows, holding } = await setUp(place, {
      reader: { incremental: { column: 'version', deletes: false } },
    });
    await command(0, 'run');
    await change('UPDATE people SET version = 11, card = 0 WHERE id = 7');
    await command(0, 'run');
    await change('DELETE FROM people WHERE id = 7');
    expect(holding('private@').join()).toMatch(/\.avro/);

    const { stdout } = await command(0, 'erase', '--where', 'id = 7', '--yes');
    expect(stdout.trim()).toBe('Erased 1 row, 1 in replaced files and 0 in quarantine.');
    expect([await lakeRows(), holding('private@')]).toEqual([await sourceRows(), []]);

    await change('UPDATE people SET version = 12 WHERE id = 1');
    job.reader.mask = { email: 'hash', card: 'hash' };
    expect((await command(0, 'run', '--json')).json.rows).toMatchObject({ read: 1, updated: 1 });
    expect((await read()).rows.find(({ id }) => id === '2')).toMatchObject({
      email: hashed('clear2@x.org', KEY),
      card: hashed('4111002', KEY),
    });
    expect(holding('@x.org')).toEqual([]);
    await command(0, 'verify');
  });
});

it('recopies a mirror for a new mask, and keeps no snapshot of the clear values', async () => {
  const { job, command, change, read, holding } = await setUp('a directory');
  await command(0, 'run');
  await change('DELETE FROM people WHERE id = 7');
  await command(0, 'run');
  job.reader.mask = { email: 'hash' };
  expect((await command(0, 'run', '--json')).json.tables[0].recopied).toContain('email');
  const { rows, snapshots } = await read();
  expect([rows.length, holding('@x.org')]).toEqual([9, []]);
  expect(snapshots.map(({ summary }) => summary['total-records'])).toEqual(snapshots.map(() => '9'));
});

it('undoes a backfill of an Iceberg table', async () => {
  const { command, lakeRows } = await setUp('a directory', {
    reader: { incremental: undefined, filter: "placed = '${date}'" },
    writer: { partition_by: 'placed' },
  });
  await command(0, 'run', '--at', '2024-01-01');
  const before = await lakeRows();
  await command(0, 'backfill', '--from', '2024-01-02', '--to', '2024-01-03');
  expect([before.length, (await lakeRows()).length]).toEqual([3, 10]);
  await command(0, 'verify', '--at', '2024-01-02');
  await command(0, 'rollback', '--backfill', '--yes');
  expect(await lakeRows()).toEqual(before);
});
