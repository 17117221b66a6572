import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { seededRandom } from '../engine/scheduler.js';
import { startServer, type TestServer } from '../rig/databases.js';
import { describeMirror, ordersIn } from './merge-suite.js';
import { PyicebergWorld } from './merge-world.js';

const BY_VERSION = { incremental: { column: 'version' } };

describe.each(['mariadb', 'postgres'] as const)('from %s, as pyiceberg reads it,', (engine) => {
  // Every run waits for every open transaction of its server.
  let server: TestServer;
  beforeAll(async () => void (server = await startServer(engine)));
  afterAll(() => server.stop());

  describeMirror(async (reader) => new PyicebergWorld(await server.createDatabase(), reader));

  it('tells the same key of two shards apart', async () => {
    const [east, west] = [await server.createDatabase(), await server.createDatabase()];
    const reader = { ...BY_VERSION, connection: ['east', 'west'] };
    const world = new PyicebergWorld(east, reader, { east, west });
    for (const db of [east, west]) await ordersIn(world, { db });
    expect(await world.merge()).toEqual([20, 0, 0]);
    await east.query('DELETE FROM orders WHERE id > 1');
    await west.query("UPDATE orders SET note = 'new', version = 11 WHERE id = 1");
    await west.query('DELETE FROM orders WHERE id > 2');

    expect(await world.merge()).toEqual([0, 1, 17]);
    expect((await world.rows()).map((row) => row.replace(/(east|west).*/, '$1'))).toEqual([
      '1,new,11,west',
      '1,old,1,east',
      '2,old,2,west',
    ]);
    await west.close();
  });

  it('gives the last of the rows that share a key, and not the column that numbers them', async () => {
    const world = await ordersIn(new PyicebergWorld(await server.createDatabase(), {}));
    await world.change('UPDATE orders SET version = id % 3');

    await world.merge({ writer: { write_mode: 'merge', primary_key: 'note', partition_by: ['version'] } });

    expect(await world.rows()).toEqual(['10,old,1']);
  });

  it.each([
    { name: 'its key', reader: {} },
    { name: 'a column that updates change', reader: { split_pk: 'place', consistency: 'split' } },
  ])(
    'deletes no live row while the source is written to, in three lanes split by $name',
    async ({ reader }) => {
      const ROWS = 1000;
      const world = new PyicebergWorld(await server.createDatabase(), {
        ...BY_VERSION,
        reader_parallelism_num: 3,
        ...reader,
      });
      const values = Array.from({ length: ROWS }, (_, id) => `(${id}, ${id}, 0)`);
      await world.change(
        'CREATE TABLE orders (id int PRIMARY KEY, place int NOT NULL, version int NOT NULL)',
        'CREATE INDEX by_place ON orders (place)',
        `INSERT INTO orders VALUES ${values.join()}`,
      );
      await world.merge();

      // Even ids are updated, and odd ones come and go.
      const [random, session] = [seededRandom(1), await world.db.connect()];
      const pick = () => Math.floor(random() * ROWS);
      let isWriting = true;
      const writing = (async () => {
        for (let version = 1; isWriting; version++) {
          const [id, isDelete] = [pick() | 1, random() < 0.5];
          await session.query(
            `UPDATE orders SET place = ${ROWS} - place, version = ${version * 2} WHERE id % 100 = ${(pick() % 100) & ~1}`,
          );
          await session.query(`DELETE FROM orders WHERE id = ${id}`);
          if (!isDelete) await session.query(`INSERT INTO orders VALUES (${id}, ${id}, ${version * 2 + 1})`);
        }
      })();
      try {
        for (let run = 0; run < 3; run++) {
          await world.merge();
          const ids = (await world.table()).rows.map(([id]) => id as number);
          expect(ids.filter((id) => id % 2 === 0)).toHaveLength(ROWS / 2);
          expect(new Set(ids).size).toBe(ids.length);
        }
      } finally {
        isWriting = false;
        await writing;
      }

      await world.merge();
      expect(await world.rows()).toEqual(await world.sourceRows());
    },
  );
});
