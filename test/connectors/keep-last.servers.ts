import { expect, it, onTestFinished } from 'vitest';
import { sailfan, writeJob } from '../cli/sailfan.js';
import { startMongodb } from '../rig/mongodb.js';
import { startRedis } from '../rig/redis.js';
import { scratchFolder } from '../rig/scratch.js';
import { PASSWORD, USER } from '../rig/sessions.js';
import { databaseWith } from './sources.js';
import { select, writerKeys } from './sql-writers/writers.js';

async function sqlTarget(engine) {
  const database = await databaseWith(engine, 'CREATE TABLE t (id int PRIMARY KEY, status varchar(9))');
  const writer = writerKeys(database, { table_name: 't', write_mode: 'upsert', duplicate_keys: 'keep_last' });
  return { writer, rows: async () => (await select(database)).map((row) => row.join()) };
}

const TARGETS = {
  mariadb: () => sqlTarget('mariadb'),
  postgres: () => sqlTarget('postgres'),
  async redis() {
    const { host, port, password, cli } = await startRedis();
    const statuses = async () => JSON.parse(await cli('--json', 'MGET', '1', '2'));
    return {
      writer: { class: 'redis', redis_host: host, redis_port: port, password },
      rows: async () => (await statuses()).flatMap((status, at) => (status ? `${at + 1},${status}` : [])),
    };
  },
  async mongodb() {
    const server = await startMongodb();
    onTestFinished(() => server.client.close().then(() => server.stop()));
    const login = { createUser: USER, pwd: PASSWORD, roles: ['readWrite'], mechanisms: ['SCRAM-SHA-1'] };
    await server.client.db('shop').command(login);
    const documents = () => server.client.db('shop').collection('t').find().toArray();
    const { host, port } = server;
    return {
      writer: {
        class: 'mongodb',
        mongo_url: `mongodb://${USER}:${PASSWORD}@${host}:${port}/shop`,
        db_name: 'shop',
        collection_name: 't',
        unique_key: 'id',
      },
      rows: async () => (await documents()).map(({ id, status }) => `${id},${status}`).sort(),
    };
  },
};

it.each(Object.keys(TARGETS))(
  "gives %s each row's newest version, and refuses rows with no order",
  async (kind) => {
    const { writer, rows } = await TARGETS[kind]();
    const source = await databaseWith(
      'postgres',
      `CREATE TABLE orders (id int PRIMARY KEY, status text, changed timestamp);
     INSERT INTO orders VALUES (1, 'open', '2020-01-01'), (2, 'open', '2020-01-01')`,
    );
    const env = { SAILFAN_CONNECTION_SHOP: source.url, SAILFAN_WAREHOUSE: scratchFolder() };
    const run = async (job: object) => (await sailfan(['run', writeJob(job), '--json'], { env })).json;
    const shop = { class: 'postgres', connection: 'shop' };
    const lake = { class: 'hive', db_name: 'lake', table_name: 'orders' };
    const copy = () =>
      run({
        reader: { ...shop, table_name: 'orders', incremental: { column: 'changed' } },
        writer: { ...lake, partition_by: ['status'] },
      });
    await copy();
    // One new partition sorts before the old one, and one after it.
    await source.query(
      `UPDATE orders SET status = CASE id WHEN 1 THEN 'closed' ELSE 'paid' END, changed = '2020-01-02'`,
    );
    await copy();

    const query = (second: string) => ({
      reader: {
        ...shop,
        customized_sql: `SELECT * FROM (VALUES (1, 'a'), (1, '${second}')) AS t (id, status)`,
      },
      writer,
    });
    expect((await run(query('b'))).error).toContain('"order_by"');
    expect(await rows()).toEqual([]);
    expect((await run(query('a'))).error).toBeUndefined();

    const report = await run({
      reader: { ...lake, columns: ['id', 'status'], reader_parallelism_num: 2 },
      writer,
    });
    expect([report.error, await rows()]).toEqual([undefined, ['1,closed', '2,paid']]);
  },
);

it('upserts the row with the highest value of "order_by"', async () => {
  const database = await databaseWith(
    'mariadb',
    `CREATE TABLE t (id int PRIMARY KEY, changed datetime); CREATE TABLE log (id int, changed datetime);
     INSERT INTO log VALUES (1, '2020-01-02'), (1, '2020-01-03'), (1, '1960-01-01'), (1, NULL)`,
  );
  const keys = { table_name: 't', write_mode: 'upsert', duplicate_keys: 'keep_last', order_by: 'changed' };
  const job = writeJob({
    reader: { class: 'mysql', connection: 'shop', table_name: 'log' },
    writer: writerKeys(database, keys),
  });
  await sailfan(['run', job, '--warehouse', scratchFolder()], {
    env: { SAILFAN_CONNECTION_SHOP: database.url },
  });
  expect(await select(database, 'SELECT id, DAY(changed) FROM t')).toEqual([[1, 3]]);
});
