import { describe, expect, it } from 'vitest';
import type { TestDatabase } from '../rig/databases.js';
import { usePglite } from '../rig/pglite.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan, writeJob } from './sailfan.js';
import { expectStatus, type JobParts, lakeOrders } from './shop.js';

const pgliteWith = usePglite();

const ORDERS = 'CREATE TABLE orders (id bigint PRIMARY KEY, name text, total numeric(10,2), placed date)';
const addOrders = (first: number, last: number) =>
  `INSERT INTO orders SELECT n, 'é' || md5(n::text), n / 4.0, DATE '2024-01-01' + n % 3
   FROM generate_series(${first}, ${last}) AS n`;
const ordersIn = (database: TestDatabase) => database.query('SELECT * FROM orders ORDER BY id');

/** A job that copies `orders` to a new warehouse, and a way to give the program commands about it. */
function setUp(database: TestDatabase, { reader, writer }: JobParts = {}) {
  const warehouse = scratchFolder();
  const job = writeJob({
    common: { job_name: 'orders' },
    reader: {
      ...{ class: 'postgres', connection: 'shop', table_name: 'orders' },
      ...{ consistency: 'split', reader_parallelism_num: 1, ...reader },
    },
    writer: { class: 'hive', db_name: 'lake', table_name: 'orders', ...writer },
  });
  const env = { SAILFAN_CONNECTION_SHOP: database.url, SAILFAN_WAREHOUSE: warehouse };
  const command = async (name: string, status = 0) =>
    expectStatus(await sailfan([name, job, '--json'], { env }), status).json;
  return { table: `${warehouse}/lake/orders`, command };
}

describe('sailfan run, from PGlite to a directory', () => {
  it('gives DuckDB the exact value of each common type', async () => {
    const database = await pgliteWith(`
      CREATE TABLE orders (id bigint PRIMARY KEY, paid boolean, total numeric(38,9), ratio float8, note text,
        scan bytea, placed date, seen timestamptz, sizes int[]);
      INSERT INTO orders VALUES (9007199254740993, true, -12345678901234567890123456789.123456789, 5e-324, 'ça 🐟',
        '\\x00ff', '1969-12-31', '2024-03-10 02:30:00.000001+08', '{1,NULL}');
      INSERT INTO orders (id) VALUES (-9223372036854775808)`);
    const { table, command } = setUp(database);

    await command('run');

    expect((await duckdb(`FROM '${table}/*.parquet' ORDER BY id`)).map(Object.values)).toEqual([
      ['-9223372036854775808', ...Array(8).fill(null)],
      [
        ...['9007199254740993', true, '-12345678901234567890123456789.123456789', 5e-324, 'ça 🐟'],
        ...['\\x00\\xFF', '1969-12-31', '2024-03-09 18:30:00.000001+00', [1, null]],
      ],
    ]);
  });

  it('replaces the partitions of a table, which verify then compares with the source', async () => {
    const database = await pgliteWith(`${ORDERS}; ${addOrders(1, 5000)}`);
    const { table, command } = setUp(database, { writer: { partition_by: 'placed' } });
    await command('run');
    await database.query("UPDATE orders SET name = 'changed' WHERE id = 7; DELETE FROM orders WHERE id = 8");
    await command('verify', 1);

    expect(await command('run')).toMatchObject({ rows: { read: 4999, written: 4999 } });

    expect(await lakeOrders(table)).toEqual(await ordersIn(database));
    await command('verify');
  });

  it('adds only the new rows in an incremental run', async () => {
    const database = await pgliteWith(`${ORDERS}; ${addOrders(1, 100)}`);
    const { table, command } = setUp(database, {
      reader: { incremental: { column: 'id' } },
      writer: { write_mode: 'append' },
    });
    await command('run');
    await database.query(addOrders(101, 130));

    expect(await command('run')).toMatchObject({ rows: { read: 30, written: 30 } });
    expect(await command('run')).toMatchObject({ rows: { read: 0, written: 0 } });

    expect(await lakeOrders(table)).toEqual(await ordersIn(database));
  });
});
