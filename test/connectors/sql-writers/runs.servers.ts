import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { sailfan, startSailfan, writeJob } from '../../cli/sailfan.js';
import { deploy } from '../../machine/deployment.js';
import { createOrders } from '../../machine/shop.js';
import type { TestDatabase } from '../../rig/databases.js';
import { scratchFolder } from '../../rig/scratch.js';
import { databaseWith } from '../sources.js';
import { checkValues, MARIADB_CASES, POSTGRES_CASES, POSTGRES_TYPES } from './value-cases.js';
import { select, stagingTables, writerKeys } from './writers.js';

function copyJob(database: TestDatabase, from: string, keys: object, common: object = {}) {
  const writer = writerKeys(database, keys);
  const reader = { class: writer.class, connection: 'source', table_name: from };
  return writeJob({ common: { job_name: 'copy', ...common }, reader, writer });
}

const envOf = ({ url }: TestDatabase) => ({ env: { SAILFAN_CONNECTION_SOURCE: url } });
const runArgs = (job: string, warehouse = scratchFolder()) => [
  'run',
  job,
  '--warehouse',
  warehouse,
  '--json',
];

describe.each(['mariadb', 'postgres'] as const)('a run that writes to %s', (engine) => {
  const isPostgres = engine === 'postgres';
  const series = (count: number) =>
    isPostgres ? `generate_series(1, ${count}) AS seq` : `seq_1_to_${count}`;

  it('copies every type from one table to its twin', async () => {
    const database = await databaseWith(engine, isPostgres ? POSTGRES_TYPES : 'DO 0');
    await checkValues(database, isPostgres ? POSTGRES_CASES : MARIADB_CASES);
    await database.query(
      isPostgres
        ? 'CREATE TABLE twin (LIKE t)'
        : "ALTER TABLE t ADD shape geometry; UPDATE t SET shape = ST_GeomFromText('LINESTRING(0 1,2.5 3)'); CREATE TABLE twin LIKE t",
    );

    const { json } = await sailfan(runArgs(copyJob(database, 't', { table_name: 'twin' })), envOf(database));

    expect(json.error).toBeUndefined();
    expect(await select(database, 'SELECT * FROM twin ORDER BY id')).toEqual(await select(database));
  });

  it('sets aside the rows that the table would change, or writes none', async () => {
    const database = await databaseWith(
      engine,
      `CREATE TABLE source (id int PRIMARY KEY, price decimal(9,3), code text);
       INSERT INTO source VALUES (1, 1.5, 'ab'), (2, 1.555, 'ab'), (3, 1, 'abc'), (4, 1, NULL);
       CREATE TABLE t (id int, price decimal(9,2), code varchar(2) NOT NULL)`,
    );
    const run = async (common: object) =>
      (await sailfan(runArgs(copyJob(database, 'source', {}, common)), envOf(database))).json;

    expect((await run({})).status).toBe('failed');
    expect(await select(database)).toEqual([]);
    expect((await run({ dirty_records_count_threshold: 3 })).rows).toMatchObject({
      read: 4,
      written: 1,
      dirty: 3,
    });
    expect(await select(database)).toEqual([[1, '1.50', 'ab']]);
  });

  it('loses and doubles nothing when it is killed in its commit and resumed', async () => {
    const database = await databaseWith(
      engine,
      `CREATE TABLE source (id int PRIMARY KEY); INSERT INTO source SELECT seq FROM ${series(5000)};
       CREATE TABLE t (id int); CREATE TABLE gate (n int); INSERT INTO gate VALUES (0)`,
    );
    const holder = await database.connect();
    await holder.query('BEGIN; UPDATE gate SET n = 1');
    const args = runArgs(copyJob(database, 'source', { pre_query: 'UPDATE gate SET n = n + 1' }));
    const running = await startSailfan(args, envOf(database));
    const waiting = isPostgres
      ? "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'UPDATE gate%'"
      : "SELECT 1 FROM information_schema.PROCESSLIST WHERE db = DATABASE() AND info LIKE 'UPDATE gate%'";
    await vi.waitFor(async () => expect(await database.query(waiting)).toHaveLength(1), 60_000);

    running.child.kill('SIGKILL');
    const [, runId] = /(\d{8}T\d{6}Z-\w+)/.exec((await running.ended).stderr)!;
    await holder.query('ROLLBACK');
    expect(await select(database, 'SELECT id FROM t')).toEqual([]);
    const { json } = await sailfan([...args, '--resume', runId!], envOf(database));

    expect(json.error).toBeUndefined();
    expect(await select(database, 'SELECT COUNT(*) AS n, COUNT(DISTINCT id) AS ids FROM t')).toEqual([
      ['5000', '5000'],
    ]);
    expect(await select(database, 'SELECT n FROM gate')).toEqual([[1]]);
    expect(await stagingTables(database)).toEqual([]);
  });
});

it('replaces a partition of PostgreSQL through the state machine, though every step runs twice', async () => {
  const shop = await databaseWith('mariadb', 'DO 0');
  await createOrders(shop, 'orders', 1000);
  const mart = await databaseWith(
    'postgres',
    `CREATE TABLE orders (id bigint, total numeric, country char(2), email text, dt date);
     INSERT INTO orders (id, dt) VALUES (1, '2026-03-01'), (2, '2026-02-28')`,
  );
  const reader = { class: 'mysql', connection: 'shop', table_name: 'orders' };
  const writer = {
    class: 'postgres',
    connection: 'mart',
    partition_name: 'dt',
    partition_value: '2026-03-01',
  };
  const aws = await deploy({
    databases: { shop, mart: { ...mart, allowWrites: true } },
    jobs: { mart: { job: { common: { job_name: 'mart' }, reader, writer } } },
  });
  onTestFinished(() => aws.close());
  aws.intercept = async (_name, _event, call) => (await call(), call());

  const ended = await aws.run({ job: 'mart' });

  expect(ended.status).toBe('SUCCEEDED');
  expect(await select(mart, 'SELECT dt, COUNT(*), SUM(total) FROM orders GROUP BY 1 ORDER BY 1')).toEqual([
    ['2026-02-28', '1', null],
    ['2026-03-01', '1000', '125125.00'],
  ]);
  expect(await stagingTables(mart)).toEqual([]);
  expect(aws.denied).toEqual([]);
});
