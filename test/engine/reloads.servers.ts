import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { upTo } from '../connectors/sources.js';
import { startServer, type TestServer } from '../rig/databases.js';
import { scratchFolder } from '../rig/scratch.js';
import { DatabaseWorld } from './database-world.js';

const REFUSAL = /orders seems to have been reloaded or restored: .*--refresh.*--force/;

/** Rows whose notes are `${label} ${n}`, a minute apart. Their ids are the table's next. */
const insert = (label: string, count: number, first = 1) =>
  `INSERT INTO orders (note, status, at) VALUES ${upTo(count).map((n) => {
    const time = new Date(Date.UTC(2024, 0, 1, 0, 10 * (first + n))).toISOString().slice(0, 19);
    return `('${label} ${first + n - 1}', 'open', '${time.replace('T', ' ')}')`;
  })}`;

describe.each(['mariadb', 'mysql8', 'postgres'] as const)('an incremental source on %s', (engine) => {
  const isPostgres = engine === 'postgres';
  const CREATE = `CREATE TABLE orders (id ${isPostgres ? 'serial' : 'int AUTO_INCREMENT'} PRIMARY KEY, note varchar(20),
    status varchar(9), at ${isPostgres ? 'timestamp' : 'datetime'} NOT NULL UNIQUE)`;
  const TRUNCATE = `TRUNCATE orders${isPostgres ? ' RESTART IDENTITY' : ''}`;
  const REBUILD = isPostgres ? 'VACUUM FULL orders' : 'OPTIMIZE TABLE orders';
  const RECREATE = ['DROP TABLE orders', CREATE];

  let server: TestServer;
  beforeAll(async () => void (server = await startServer(engine)));
  afterAll(() => server.stop());

  /** After a copy of 30 rows, and then the statements. */
  async function setUp(column: string, statements: readonly string[]) {
    const db = await server.createDatabase();
    await db.query(`${CREATE}; ${insert('old', 30)}`);
    const world = new DatabaseWorld(db, { incremental: { column } });
    expect(await world.read()).toBe(30);
    for (const sql of statements) await db.query(sql);
    return world;
  }

  it.each([
    { name: 'truncated and refilled', column: 'id', sql: [TRUNCATE, insert('new', 5)] },
    { name: 'truncated and refilled past the watermark', column: 'id', sql: [TRUNCATE, insert('new', 40)] },
    {
      name: 'made again and refilled past the watermark',
      column: 'id',
      sql: [...RECREATE, insert('new', 40)],
    },
    { name: 'restored from an older dump', column: 'id', sql: [...RECREATE, insert('old', 20)] },
    {
      name: 'restored from an older dump, and has passed the watermark again',
      column: 'id',
      sql: [...RECREATE, insert('old', 27), insert('new', 10, 50)],
    },
    {
      name: 'emptied by DELETE, and its ids restarted',
      column: 'id',
      sql: [
        'DELETE FROM orders',
        isPostgres ? 'ALTER SEQUENCE orders_id_seq RESTART' : 'ALTER TABLE orders AUTO_INCREMENT = 1',
        insert('new', 40, 50),
      ],
    },
    { name: 'truncated and refilled', column: 'at', sql: ['TRUNCATE orders', insert('new', 40)] },
    {
      name: 'made again with more of its past',
      column: 'at',
      sql: [...RECREATE, insert('old', 30), insert('older', 5, -9)],
    },
  ])('is refused when it was $name (by $column)', async ({ column, sql }) => {
    const world = await setUp(column, sql);
    await expect(world.run()).rejects.toThrow(REFUSAL);
    expect(await world.ids()).toEqual(upTo(30));
  });

  it('is watched across its partitions', async () => {
    const db = await server.createDatabase();
    const partition = (name: string, from: number) =>
      isPostgres
        ? `CREATE TABLE ${name} PARTITION OF orders FOR VALUES FROM (${from}) TO (${from + 100})`
        : `ALTER TABLE orders ADD PARTITION (PARTITION ${name} VALUES LESS THAN (${from + 100}))`;
    const first = isPostgres ? `; ${partition('p0', 0)}` : '(PARTITION p0 VALUES LESS THAN (100))';
    await db.query(`${CREATE.replace(' UNIQUE', '')} PARTITION BY RANGE (id) ${first}; ${insert('old', 30)}`);
    const world = new DatabaseWorld(db, { incremental: { column: 'at' } });
    await world.read();
    for (const sql of [partition('p1', 100), REBUILD]) await db.query(sql);
    expect(await world.read()).toBe(0);

    for (const sql of ['TRUNCATE orders', insert('new', 40)]) await db.query(sql);
    await expect(world.run()).rejects.toThrow(REFUSAL);
  });

  it('is copied again by --refresh', async () => {
    const world = await setUp('id', [TRUNCATE, insert('new', 5)]);
    expect([await world.read({}, { refresh: true }), await world.read()]).toEqual([5, 0]);
    expect(await world.ids()).toEqual(upTo(5));
  });

  it.each([30, 40])('goes on from its watermark after --force, with %i rows', async (count) => {
    const world = await setUp('id', [TRUNCATE, insert('new', count)]);
    expect([await world.read({}, { force: true }), await world.read()]).toEqual([count - 30, 0]);
  });

  describe.each(['id', 'at'])('by %s, goes on', (column) => {
    it.each([
      { name: 'its newest rows are deleted', sql: ['DELETE FROM orders WHERE id > 15'] },
      { name: 'it is drained', sql: ['DELETE FROM orders'] },
      {
        name: 'all its rows are updated',
        sql: [`UPDATE orders SET note = CONCAT('x', id), status = 'paid'`],
      },
      { name: 'it is rebuilt', sql: [REBUILD] },
      { name: 'it is drained and rebuilt', sql: ['DELETE FROM orders', REBUILD] },
      {
        name: 'its newest rows are deleted, and it is rebuilt',
        sql: ['DELETE FROM orders WHERE id > 15', REBUILD],
      },
      {
        name: 'its oldest rows are purged, its newest updated, and it is rebuilt',
        sql: ['DELETE FROM orders WHERE id < 10', `UPDATE orders SET status = 'paid' WHERE id > 20`, REBUILD],
      },
      {
        name: 'a column is added',
        sql: ['ALTER TABLE orders ADD COLUMN more int', 'UPDATE orders SET more = id'],
      },
      { name: 'it is restored with the same rows', sql: [...RECREATE, insert('old', 30)] },
      ...(isPostgres
        ? [
            { name: 'it is drained by TRUNCATE', sql: ['TRUNCATE orders'] },
            {
              name: 'all its rows are updated, and it is rebuilt',
              sql: [`UPDATE orders SET note = 'x'`, REBUILD],
            },
          ]
        : []),
    ])('when $name', async ({ sql }) => {
      const world = await setUp(column, sql);
      expect(await world.read()).toBe(0);
      await world.db.query(insert('next', 2, 60));
      expect(await world.read()).toBe(2);
    });
  });

  it('goes on after a failover, and not after a physical backup has lost rows', async () => {
    const first = await startServer(engine);
    onTestFinished(() => first.stop());
    const db = await first.createDatabase('shop');
    await db.query(`${CREATE}; ${insert('old', 20)}`);
    const [older, current] = [join(scratchFolder(), 'data'), join(scratchFolder(), 'data')];
    await first.saveTo(older);
    await first.restart();
    await db.query(insert('old', 10, 21));
    const shards = { shop: db };
    const world = new DatabaseWorld(db, { incremental: { column: 'id' } }, shards);
    await world.read();
    await first.saveTo(current);
    // Servers that start within 5 seconds of each other are taken for one.
    await sleep(7000);
    const moveTo = async (savedData: string, sql: string) => {
      const next = await startServer(engine, { savedData });
      onTestFinished(() => next.stop());
      shards.shop = next.openDatabase('shop');
      await shards.shop.query(sql);
    };

    await moveTo(older, insert('new', 15, 50));
    await expect(world.run()).rejects.toThrow(REFUSAL);
    await moveTo(current, `UPDATE orders SET status = 'paid'; ${insert('next', 2, 60)}`);
    expect(await world.read()).toBe(2);
  });
});
