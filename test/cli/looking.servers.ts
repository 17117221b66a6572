import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createDatabase } from '../rig/databases.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan, writeJob } from './sailfan.js';
import { filesUnder } from './shop.js';

describe.each([
  { engine: 'mariadb', kind: 'mysql', numbers: 'seq_1_to_5000' },
  { engine: 'postgres', kind: 'postgres', numbers: 'generate_series(1, 5000) AS seq' },
] as const)('looking at $engine', ({ engine, kind, numbers }) => {
  let db, env;
  const run = (...args) => sailfan(args, { env });
  const jobOf = (table, reader = {}, writer = {}) =>
    writeJob({
      reader: { class: kind, connection: 'shop', table_name: table, ...reader },
      writer: { class: 'hive', db_name: 'lake', table_name: table, ...writer },
    });
  const createPeople = (table, key = 'PRIMARY KEY') =>
    db.query(`
      CREATE TABLE ${table} (id BIGINT ${key}, email VARCHAR(50), paid DECIMAL(30,2), born DATE);
      INSERT INTO ${table} SELECT seq, CONCAT('p', seq, '@example.com'), seq / 4.0,
        CASE WHEN seq % 2 = 0 THEN DATE '2000-01-31' END FROM ${numbers}`);

  beforeAll(async () => {
    db = await createDatabase(engine);
    env = { SAILFAN_CONNECTION_SHOP: db.url, SAILFAN_MASK_KEY: 'a key for the masks of these tests' };
    await createPeople('people');
  });
  afterAll(() => db.close());

  it('verify names the ranges and keys that differ, and exits 1', async () => {
    await createPeople('changing');
    const job = jobOf(
      'changing',
      { reader_parallelism_num: 2, mask: { email: 'hash' } },
      { partition_by: ['born'] },
    );
    const lake = ['--warehouse', scratchFolder()];
    await run('run', job, ...lake);
    expect(await run('verify', job, ...lake)).toMatchObject({
      status: 0,
      stdout: 'lake.changing equals the source: 5,000 rows.\n',
    });

    await db.query(`
      UPDATE changing SET paid = paid + 0.01 WHERE id = 17; UPDATE changing SET born = NULL WHERE id = 18;
      DELETE FROM changing WHERE id = 2500; INSERT INTO changing (id) VALUES (9007199254740993)`);
    const { status, json } = await run('verify', job, ...lake, '--json');
    const { differences } = json.tables[0];
    expect(status).toBe(1);
    expect(differences.map(({ range }) => range.replace(/\d+/g, 'n'))).toEqual([
      'id < n',
      'n <= id < n',
      'n <= id',
    ]);
    expect(
      differences.flatMap(({ samples }) => samples.map(({ key, problem }) => `${key.id} ${problem}`)).sort(),
    ).toEqual([
      '17 different',
      '18 different',
      '2500 only in the lake',
      '9007199254740993 missing from the lake',
    ]);
  });

  it('verify finds a lost file, in a table with no key', async () => {
    await createPeople('heap', '');
    const [job, warehouse] = [jobOf('heap'), scratchFolder()];
    await run('run', job, '--warehouse', warehouse);
    expect((await run('verify', job, '--warehouse', warehouse)).status).toBe(0);
    const folder = join(warehouse, 'lake/heap');
    rmSync(join(folder, readdirSync(folder)[0]));
    const { status, stdout } = await run('verify', job, '--warehouse', warehouse);
    expect(status).toBe(1);
    expect(stdout).toMatch(/5,000 rows in the source, 0 in the lake[^]*missing from the lake/);
  });

  it('preview shows rows as they would be written, in each format', async () => {
    const job = jobOf('people', { mask: { email: { keep_last: 4 } } }, { partition_by: ['month(born)'] });
    const preview = (format) => run('preview', job, '--where', 'id = 42 OR id = 0', '--format', format);
    const [{ rows }] = (await preview('json')).json;
    expect(rows.map(Object.values)).toEqual([
      ['42', expect.stringMatching(/^\**\.com$/), '10.50', '2000-01-31', '2000-01'],
    ]);
    expect((await preview('kv')).stdout).toContain('  paid=10.50\n');
    const table = await preview('table');
    expect(table.stdout).toMatch(/bigint +string +decimal\(30,2\) +date +string\n +42 /);
    expect(table.stdout).not.toContain('p42');
  });

  it('plan and run show and store no value of a key that "columns" leaves out', async () => {
    const reader = { columns: ['id'], split_pk: 'email', reader_parallelism_num: 2 };
    await createPeople('unlisted');
    await db.query('CREATE UNIQUE INDEX by_email ON unlisted (email)');
    const [job, warehouse] = [jobOf('unlisted', reader), scratchFolder()];
    const { stdout } = await run('plan', job);
    expect(stdout).toContain('a range of a hidden key');
    expect((await run('run', job, '--warehouse', warehouse, '--json')).json.rows.written).toBe(5000);
    const stored = filesUnder(warehouse).map((file) => readFileSync(file, 'latin1'));
    expect(stdout + stored.join()).not.toContain('@example.com');
  });

  it('init writes a job that runs, with no password in it', async () => {
    const [job, warehouse] = [join(scratchFolder(), 'job.json'), scratchFolder()];
    const { stderr } = await run('init', '--connection', db.url, '--output', job);
    expect(readFileSync(job, 'utf8') + stderr).not.toContain(db.password);
    const variable = /SAILFAN_CONNECTION_\w+/.exec(stderr)[0];
    expect(
      (await sailfan(['run', job, '--warehouse', warehouse], { env: { [variable]: db.url } })).status,
    ).toBe(0);
    expect(await duckdb(`SELECT count(*)::INT AS n FROM '${warehouse}/*/people/data/*/*.parquet'`)).toEqual([
      { n: 5000 },
    ]);
    expect((await run('init', '--connection', 'shop', '--output', job)).stderr).toMatch(/exists/);
  });
});

it('init names apart the tables that would collide, and excludes those that cannot be copied', async () => {
  const db = await createDatabase('postgres');
  await db.query(`
    CREATE SCHEMA hr; CREATE TABLE "no (columns)*" (); CREATE TABLE hr_staff AS SELECT 1 AS n, 0 AS dt;
    CREATE TABLE hr.staff AS SELECT 2 AS n; CREATE TABLE staff AS SELECT 3 AS n; CREATE TABLE "Staff" AS SELECT 4 AS n`);
  await db.close();
  const [job, warehouse] = [join(scratchFolder(), 'job.json'), scratchFolder()];
  const options = { env: { SAILFAN_CONNECTION_SHOP: db.url } };
  const { stderr } = await sailfan(['init', '--connection', 'shop', '--output', job], options);
  expect(stderr).toMatch(/excludes no \(columns\)\*: .*has no columns[^]*copies 4 tables/);
  expect((await sailfan(['run', job, '--warehouse', warehouse], options)).status).toBe(0);
  expect(
    await duckdb(`
      SELECT count(DISTINCT n)::INT AS sources, count(DISTINCT parse_dirpath(filename))::INT AS tables
      FROM read_parquet('${warehouse}/*/*/data/*/*.parquet', filename = true, union_by_name = true)`),
  ).toEqual([{ sources: 4, tables: 4 }]);
});
