import { readdirSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createOrders, killedAt } from '../faults/shop.js';
import { freePort } from '../rig/daemon.js';
import { createDatabase } from '../rig/databases.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan, writeJob } from './sailfan.js';

const numbers = (count: number) => ({
  class: 'fake',
  total_count: count,
  unique_fields: 'id',
  columns: [{ name: 'id', type: 'long' }],
});
const linesOf = (text: string) => text.split('\n').filter((line) => line.startsWith('{"id"'));

describe('a job that only prints', () => {
  it('needs no warehouse, and leaves no folder behind', async () => {
    const TMPDIR = scratchFolder();
    const job = writeJob({ reader: numbers(50_000), writer: { class: 'print' } });

    const { status, stdout, stderr } = await sailfan(['run', job], { env: { TMPDIR } });

    expect(status, stderr).toBe(0);
    expect(stdout.trimEnd().split('\n')).toHaveLength(50_000);
    expect(new Set(linesOf(stdout)).size).toBe(50_000);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  it('ends quietly when its reader has seen enough', async () => {
    const job = writeJob({ reader: numbers(50_000), writer: { class: 'print' } });
    const wrap = (command) => ['bash', '-o', 'pipefail', '-c', '"$@" | head -1', 'bash', ...command];

    const { status, stdout } = await sailfan(['run', job], { wrap });

    expect([status, linesOf(stdout).length]).toEqual([0, 1]);
  });

  it('keeps standard output for the report with --json', async () => {
    const job = writeJob({ reader: numbers(3), writer: { class: 'print' } });

    const { json, stderr } = await sailfan(['run', job, '--json']);

    expect(json).toMatchObject({ status: 'succeeded', rows: { read: 3, written: 3 } });
    expect(linesOf(stderr)).toHaveLength(3);
  });
});

it("refuses a connection whose URL is for another kind of server than the writer's", async () => {
  const writer = { class: 'postgres', connection: 'mart', write_mode: 'append' };
  const env = { SAILFAN_CONNECTION_MART: `mysql://user:secret@127.0.0.1:${await freePort()}/mart` };

  const { status, stderr } = await sailfan(['plan', writeJob({ reader: numbers(1), writer })], { env });

  expect([status, stderr]).toEqual([2, expect.stringContaining('has a mysql:// URL')]);
});

describe('an incremental job into a database that its file writes out', () => {
  async function setUp() {
    const db = await createDatabase('mariadb');
    onTestFinished(() => db.close());
    await createOrders(db, 100);
    await db.query('CREATE TABLE copied (id BIGINT, amount BIGINT, note VARCHAR(300))');
    const job = writeJob({
      reader: { class: 'mysql', connection: 'shop', table_name: 'orders', incremental: { column: 'id' } },
      writer: {
        ...{
          class: 'mysql',
          table_name: 'copied',
          write_mode: 'append',
          user_name: db.user,
          password: db.password,
        },
        connections: [{ db_url: `jdbc:mysql://${db.host}:${db.port}/${db.database}` }],
      },
    });
    const warehouse = scratchFolder();
    const env = { SAILFAN_CONNECTION_SHOP: db.url };
    return {
      db,
      job,
      call: (args, options = {}) => sailfan([...args, '--warehouse', warehouse], { env, ...options }),
      runIds: () => readdirSync(`${warehouse}/.sailfan/runs`),
      counts: async () =>
        Object.values((await db.query('SELECT count(*), count(DISTINCT id) FROM copied'))[0]).map(Number),
      staged: () => db.query(`SHOW TABLES LIKE '_sailfan_${'_'.repeat(16)}'`),
    };
  }

  it.each([
    { when: 'before its commit', moment: killedAt(1, '/ledger/') },
    { when: 'after its commit', moment: killedAt(2, '/ledger/') },
  ])('has every row once after it is killed $when and run again', async ({ moment }) => {
    const { db, job, call, counts } = await setUp();
    expect((await call(['run', job], moment)).signal).toBe('SIGKILL');
    await db.query("INSERT INTO orders VALUES (101, 1, 'new')");

    expect((await call(['run', job])).status).toBe(0);

    expect(await counts()).toEqual([101, 101]);
  });

  it('has its staging table dropped by `stop` after it is killed in its load', async () => {
    const { job, call, runIds, counts, staged } = await setUp();
    await call(['run', job], killedAt(1, '/loaded/'));
    expect(await staged()).toHaveLength(1);

    expect((await call(['stop', runIds()[0]])).stdout).toContain('Nothing was committed');

    expect([await staged(), await counts()]).toEqual([[], [0, 0]]);
  });

  it('passes `doctor`, which tries its server and no catalog', async () => {
    const { job, call } = await setUp();

    const { status, stdout } = await call(['doctor', job, '--catalog', 'glue']);

    expect(status, stdout).toBe(0);
    expect(stdout).toContain('written.0');
  });
});

describe('a backfill into a database', () => {
  async function setUp(keys: object) {
    const db = await createDatabase('mariadb');
    onTestFinished(() => db.close());
    await db.query(
      "CREATE TABLE visits AS SELECT seq AS id, '2024-01-01' + INTERVAL seq % 3 DAY AS day FROM seq_1_to_9",
    );
    await db.query(
      'CREATE TABLE copied (id BIGINT, day DATE); CREATE TABLE newest (id BIGINT PRIMARY KEY, day DATE)',
    );
    const customized_sql = 'SELECT id DIV 100 AS id, day FROM visits WHERE day = ${date}';
    const job = writeJob({
      reader: { class: 'mysql', connection: 'shop', customized_sql },
      writer: { class: 'mysql', connection: 'shop', table_name: 'copied', ...keys },
    });
    const place = ['--warehouse', scratchFolder()];
    const call = (...args) => sailfan([...args, job, ...place], { env: { SAILFAN_CONNECTION_SHOP: db.url } });
    return {
      call,
      backfill: (...flags) => call('backfill', '--from', '2024-01-01', '--to', '2024-01-03', ...flags),
      days: async (table = 'copied') =>
        (await db.query(`SELECT dayofmonth(day) AS n FROM ${table} ORDER BY 1`)).map(({ n }) => n).join(''),
    };
  }

  it('replaces a partition for each window', async () => {
    const { backfill, days } = await setUp({ partition_name: 'day', partition_value: '${date}' });

    expect([(await backfill()).status, (await backfill('--force')).status]).toEqual([0, 0]);

    expect(await days()).toBe('111222333');
  });

  it('does not append a window that a run by hand has', async () => {
    const { call, backfill, days } = await setUp({ write_mode: 'append' });
    await call('run', '--at', '2024-01-02');

    expect((await backfill()).stderr).toContain('would add them again');

    expect(await days()).toBe('111222333');
  });

  it('upserts the windows one by one, so that the last stands', async () => {
    const keys = { table_name: 'newest', write_mode: 'upsert', duplicate_keys: 'keep_last' };
    const { call, backfill, days } = await setUp(keys);

    await backfill();

    const runs = (await call('runs', '--json')).json.sort((a, b) => a.at.localeCompare(b.at));
    const times = runs.flatMap(({ startedAt, endedAt }) => [startedAt, endedAt]);
    expect([times.length, times]).toEqual([6, times.toSorted()]);
    expect(await days('newest')).toBe('3');
  });

  it('is refused where each window would replace the last', async () => {
    const { backfill, days } = await setUp({ write_mode: 'replace' });

    expect(await backfill()).toMatchObject({ status: 2, stderr: expect.stringContaining('the whole table') });

    expect(await days()).toBe('');
  });
});
