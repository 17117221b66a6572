import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { useAws } from '../rig/aws.js';
import { createDatabase } from '../rig/databases.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { bucketOrders, catalogOrders } from './bucket.js';
import { onTerminal } from './sailfan.js';
import { contentsOf, expectStatus, lakeOrders, SLOW, useShop } from './shop.js';

const shop = useShop();
const DAILY = { partition: 'dt=${date}' };
const FOUR_LANES = { reader: { reader_parallelism_num: 4 }, writer: { writer_parallelism_num: 4 } };

/** In the shape of the example in BitSail's guide, with its long literals and its login written out. */
function bitsailJob(table: string): string {
  const { host, port, user, password, database } = shop.database;
  const server = { port: String(port), db_url: `jdbc:mysql://${host}:${port}/${database}`, host };
  const columns = [
    { name: 'id', type: 'bigint' },
    { name: 'name', type: 'varchar' },
  ];
  const job = {
    common: { user_name: 'me', instance_id: 'LONG', job_id: 'LONG', job_name: 'guide', max_parallelism: 5 },
    reader: {
      class: 'com.bytedance.bitsail.connector.legacy.jdbc.source.JDBCInputFormat',
      ...{ columns, table_name: table, db_name: database, password, user_name: user, split_pk: 'id' },
      connections: [{ slaves: [server], shard_num: 0, master: server }],
      reader_parallelism_num: 2,
    },
    writer: {
      class: 'com.bytedance.bitsail.connector.legacy.hive.sink.HiveParquetOutputFormat',
      ...{ db_name: 'lake', table_name: 'orders', partition: 'date=20240101', write_mode: 'overwrite' },
      metastore_properties: '{"hive.metastore.uris":"thrift://localhost:9083"}',
      columns: [columns[0], { name: 'name', type: 'string' }],
      writer_parallelism_num: 2,
    },
  };
  const path = join(scratchFolder(), 'guide.json');
  writeFileSync(path, JSON.stringify({ job }).replaceAll('"LONG"', '-1L'));
  return path;
}

describe('sailfan run, to a directory', () => {
  it("copies a job in the shape of BitSail's guide, with --catalog in place of its metastore", async () => {
    const table = await shop.createOrders(500);
    const [job, warehouse] = [bitsailJob(table), scratchFolder()];

    const { json } = expectStatus(
      await shop.sailfan(['run', job, '--warehouse', warehouse, '--catalog', 'none', '--json']),
      0,
    );
    expect(json).toMatchObject({
      status: 'succeeded',
      rows: { read: 500, written: 500, dirty: 0 },
      parallelism: { reader: 2, writer: 2 },
      tables: [{ name: 'lake.orders', status: 'committed' }],
    });
    expect(
      await duckdb(`SELECT id, name FROM '${warehouse}/lake/orders/date=20240101/*.parquet' o ORDER BY o.id`),
    ).toEqual(await shop.database.query(`SELECT id, name FROM ${table} ORDER BY id`));
  });

  it('overwrites its own partition and no other, and sums the run up', async () => {
    const table = await shop.createOrders(100);
    const [job, warehouse] = [shop.job(table, { writer: DAILY }), scratchFolder()];
    const run = (at: string) =>
      shop.sailfan(['run', job, '--at', at], { env: { SAILFAN_WAREHOUSE: warehouse } });
    const monday = await shop.orders(table);
    expectStatus(await run('2024-03-04T12:00:00Z'), 0);
    expectStatus(await run('2024-03-05T12:00:00Z'), 0);

    await shop.database.query(`DELETE FROM ${table} WHERE id > 40`);
    const { stdout, stderr } = expectStatus(await run('2024-03-05T13:00:00Z'), 0);

    expect(await lakeOrders(warehouse, 'lake/orders/dt=2024-03-04')).toEqual(monday);
    expect(await lakeOrders(warehouse, 'lake/orders/dt=2024-03-05')).toEqual(await shop.orders(table));
    expect(stdout).toMatch(/^Run \S+ of orders succeeded in [\d.]+ s\.\n/);
    expect(stdout).toContain('lake.orders dt=2024-03-05: 40 rows read, 40 written');
    expect(stdout).toContain(join(warehouse, 'lake/orders/dt=2024-03-05'));
    expect(stderr).toMatch(/^Run \S+: about \d+ rows?, in 1 lane\.\n/);
  });

  it('appends, with variables from the command line', async () => {
    const table = await shop.createOrders(20);
    const warehouse = scratchFolder();
    const job = shop.job(table, {
      reader: { filter: "placed = '${day}'" },
      writer: { write_mode: 'append' },
    });
    for (const day of ['2024-01-01', '2024-01-02']) {
      expectStatus(await shop.sailfan(['run', job, '--warehouse', warehouse, '--var', `day=${day}`]), 0);
    }
    expect(await lakeOrders(warehouse, 'lake/orders')).toEqual(await shop.orders(table));
  });

  it("reads --at in the job's zone unless it has an offset", async () => {
    const job = shop.job(await shop.createOrders(1), { common: { time_zone: 'Asia/Tokyo' }, writer: DAILY });
    const timeOf = async (at: string) =>
      (await shop.sailfan(['plan', job, '--at', at, '--json'])).json.time.at;
    expect(await timeOf('2024-03-05')).toBe('2024-03-04T15:00:00.000Z');
    expect(await timeOf('2024-03-05T00:00Z')).toBe('2024-03-05T00:00:00.000Z');
  });

  it('copies every row once in four lanes', async () => {
    const table = await shop.createOrders(20_000);
    const warehouse = scratchFolder();
    const job = shop.job(table, FOUR_LANES);
    const { json } = expectStatus(await shop.sailfan(['run', job, '--warehouse', warehouse, '--json']), 0);

    expect(json.lanes.map((lane: any) => lane.steps[0].rowsRead > 0)).toEqual([true, true, true, true]);
    expect(await lakeOrders(warehouse, 'lake/orders')).toEqual(await shop.orders(table));
  });

  it("holds PostgreSQL's snapshot for its lanes", async () => {
    const postgres = await createDatabase('postgres');
    await postgres.query(
      'CREATE TABLE t AS SELECT generate_series(1, 5000) id; ALTER TABLE t ADD PRIMARY KEY (id)',
    );
    await postgres.query('ANALYZE t');
    const warehouse = scratchFolder();
    const job = shop.job('t', { ...FOUR_LANES, reader: { ...FOUR_LANES.reader, class: 'postgres' } });
    const env = { SAILFAN_CONNECTION_SHOP: postgres.url };
    expectStatus(await shop.sailfan(['run', job, '--warehouse', warehouse], { env }), 0);
    await postgres.close();

    expect(
      await duckdb(`SELECT count(*) n, sum(id) total FROM '${warehouse}/lake/orders/*.parquet'`),
    ).toEqual([{ n: '5000', total: '12502500' }]);
  });

  it('keeps progress on one line of a terminal, and takes it away at the end', async () => {
    const job = shop.job(await shop.createOrders(30), { common: SLOW });
    const { stdout } = expectStatus(
      await shop.sailfan(['run', job, '--warehouse', scratchFolder()], onTerminal()),
      0,
    );
    const drawn = stdout.split('\r\n')[1]!.split('\r\x1b[K');
    expect(drawn).toContainEqual(expect.stringMatching(/^\d+ (of about \d+ )?rows/));
    expect(drawn.at(-1)).toMatch(/^Run \S+ of orders succeeded/);
  });

  it('finishes its work when nobody reads its output', async () => {
    const table = await shop.createOrders(10);
    const warehouse = scratchFolder();
    const { child, ended } = await shop.start(['run', shop.job(table), '--warehouse', warehouse, '--json']);
    child.stdout.destroy();
    child.stderr.destroy();

    expectStatus(await ended, 0);
    expect(await lakeOrders(warehouse, 'lake/orders')).toEqual(await shop.orders(table));
  });
});

describe('dirty thresholds, with 2 of 100 rows dirty', () => {
  it.each([
    { name: 'none set', common: {}, status: 3 },
    { name: 'a count below', common: { dirty_records_count_threshold: 1 }, status: 3 },
    { name: 'a count equal', common: { dirty_records_count_threshold: 2 }, status: 0 },
    { name: 'a fraction below', common: { dirty_records_percentage_threshold: 0.01 }, status: 3 },
    { name: 'a fraction equal', common: { dirty_record_percentage_threshold: 0.02 }, status: 0 },
  ])('$name: exit $status', async ({ common, status }) => {
    const table = await shop.createOrders(100);
    const warehouse = scratchFolder();
    const run = ['run', shop.job(table, { common }), '--warehouse', warehouse, '--json'];
    expectStatus(await shop.sailfan(run), 0);
    const before = contentsOf(warehouse, 'lake');

    await shop.spoil(table, [7, 70]);
    const { json, stderr } = expectStatus(await shop.sailfan(run), status);

    expect(json.rows.dirty).toBe(2);
    if (status === 0) {
      expect(await lakeOrders(warehouse, 'lake/orders')).toEqual(
        await shop.orders(table, 'id NOT IN (7, 70)'),
      );
    } else {
      expect(json).toMatchObject({ status: 'failed', errorName: 'DirtyRowsError' });
      expect(contentsOf(warehouse, 'lake')).toEqual(before);
      expect(stderr).toContain('the earlier data is untouched');
      expect(stderr).toContain(`sailfan dirty ${json.runId} --warehouse ${warehouse}`);
    }
  });
});

describe('sailfan run, to S3', () => {
  it('registers the table in Glue, and repoints the partition that it overwrites', async () => {
    const warehouse = `s3://${await (await useAws()).createBucket()}/data`;
    const table = await shop.createOrders(2000);
    const job = shop.job(table, { ...FOUR_LANES, writer: { ...FOUR_LANES.writer, ...DAILY } });
    const run = ['run', job, '--warehouse', warehouse, '--at', '2024-03-05'];
    expectStatus(await shop.sailfan(run), 0);
    expect(await catalogOrders('orders')).toEqual({ '2024-03-05': await shop.orders(table) });

    await shop.database.query(`DELETE FROM ${table} WHERE id > 40`);
    expectStatus(await shop.sailfan(run), 0);
    expect(await catalogOrders('orders')).toEqual({ '2024-03-05': await shop.orders(table) });
  });

  it('writes plain folders with --catalog none', async () => {
    const warehouse = `s3://${await (await useAws()).createBucket()}`;
    const table = await shop.createOrders(10);
    expectStatus(
      await shop.sailfan(['run', shop.job(table), '--warehouse', warehouse, '--catalog', 'none']),
      0,
    );
    expect(await bucketOrders(`${warehouse}/lake/orders`)).toEqual(await shop.orders(table));
  });
});
