import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { resumeRun, startRun } from '../../shared/engine/run/start.js';
import { upTo } from '../connectors/sources.js';
import { copyOf, numbersOn } from '../faults/shop.js';
import { startServer, type TestServer } from '../rig/databases.js';
import { DatabaseWorld } from './database-world.js';
import { MemoryServer } from './memory-sink.js';
import { SINK } from './world.js';

const BY_TIME = { incremental: { column: 'at' } };
const at = (time: string) => `'2024-01-01 ${time}'`;

describe.each(['mariadb', 'postgres'] as const)('rows that commit late, on %s,', (engine) => {
  const TIME = engine === 'postgres' ? 'timestamp(3)' : 'datetime(3)';
  const KEYED = `id int PRIMARY KEY, note varchar(20), at ${TIME} NOT NULL`;
  const KEYLESS = KEYED.replace(' PRIMARY KEY', '');

  // Every run waits for every open transaction of its server.
  let server: TestServer;
  beforeAll(async () => void (server = await startServer(engine)));
  afterAll(() => server.stop());

  /** A table whose rows 1 and 2 are from 09:00 and 10:00. */
  async function setUp(reader: object = {}, columns = KEYED) {
    const db = await server.createDatabase();
    await db.query(`CREATE TABLE orders (${columns})`);
    const add = (id: number, time: string, note = 'new') =>
      db.query(`INSERT INTO orders (id, note, at) VALUES (${id}, '${note}', ${at(time)})`);
    await add(1, '09:00:00');
    await add(2, '10:00:00');
    return { db, add, world: new DatabaseWorld(db, { ...BY_TIME, ...reader }) };
  }

  it('are not lost behind a count since 1970 that is in the future', async () => {
    const db = await server.createDatabase();
    const now = Math.floor(Date.now() / 1000);
    await db.query(`
      CREATE TABLE orders (id int PRIMARY KEY, at bigint NOT NULL);
      INSERT INTO orders VALUES (1, ${now - 900}), (2, ${now + 86_400})`);
    await expect(new DatabaseWorld(db, BY_TIME).run()).rejects.toThrow(/at of .* in the future.*"filter"/);

    const clock = engine === 'postgres' ? 'extract(epoch FROM now())' : 'UNIX_TIMESTAMP()';
    const world = new DatabaseWorld(db, { ...BY_TIME, filter: `at < ${clock}` });
    expect(await world.read()).toBe(1);
    await db.query(`INSERT INTO orders VALUES (3, ${now - 10})`);
    expect(await world.read()).toBe(1);

    await db.query('DELETE FROM orders WHERE id <> 2; UPDATE orders SET id = at');
    expect(await new DatabaseWorld(db, { incremental: { column: 'id' } }).read()).toBe(1);
  });

  it.each([
    { name: 'a key', columns: KEYED, reader: {} },
    { name: 'no key', columns: KEYLESS, reader: {} },
    { name: 'an index on the time', columns: `${KEYED}, UNIQUE (at, id)`, reader: {} },
    { name: 'a time that is not copied', columns: KEYED, reader: { columns: ['id', 'note'] } },
    { name: 'a query', columns: KEYED, reader: { table_name: null, customized_sql: 'SELECT * FROM orders' } },
  ])('arrive once, up to 5 minutes late, with $name', async ({ columns, reader }) => {
    const { add, world } = await setUp(reader, columns);
    expect([await world.read(), await world.read()]).toEqual([2, 0]);
    expect((await world.lakeTable()).current.version).toBe(1);

    await add(3, '09:59:59.950');
    await add(4, '10:00:00');
    await add(5, '09:55:00');
    await add(99, '09:54:58');
    const report = await world.run();
    expect(report.rows).toMatchObject({ read: 3, written: 3, variance: 0 });
    expect(await world.read()).toBe(0);

    await add(6, '10:02:00');
    await add(7, '09:56:00');
    expect(await world.read()).toBe(2);
    await add(8, '09:58:00');
    expect([await world.read(), await world.read()]).toEqual([1, 0]);
    expect(await world.ids()).toEqual(upTo(8));
    expect((await world.lakeTable()).current.version).toBe(4);
  });

  it.each([
    { type: engine === 'postgres' ? 'timestamptz' : 'timestamp', mark: at('10:00:00'), late: at('09:59:59') },
    { type: TIME, mark: "'2024-11-03 01:59:59'", late: "'2024-11-03 01:00:01'" },
    { type: 'date', mark: "'2024-01-01'", late: "'2024-01-01'" },
    { type: 'int', mark: 1704103200, late: 1704102900 },
    { type: 'bigint', mark: 1704103200000, late: 1704103199950 },
    { type: 'numeric(20)', mark: 1704103200000000, late: 1704103199950000 },
  ])('arrive by a column of $type', async ({ type, mark, late }) => {
    const db = await server.createDatabase();
    await db.query(
      `CREATE TABLE orders (id int PRIMARY KEY, at ${type} NOT NULL); INSERT INTO orders VALUES (1, ${mark})`,
    );
    const world = new DatabaseWorld(db, { ...BY_TIME, columns: ['id'] });
    await world.read();
    await db.query(`INSERT INTO orders VALUES (2, ${late})`);
    expect([await world.read(), await world.read(), await world.ids()]).toEqual([1, 0, [1, 2]]);
  });

  it('do not hold back a row that is stamped now', async () => {
    const { db, world } = await setUp();
    await db.query(`INSERT INTO orders VALUES (3, 'now', NOW() - INTERVAL '1' SECOND)`);
    expect(await world.read()).toBe(3);
    await db.query(`INSERT INTO orders SELECT 4, 'late', at - INTERVAL '1' SECOND FROM orders WHERE id = 3`);
    expect([await world.read(), await world.ids()]).toEqual([1, upTo(4)]);
  });

  it('include a late update, and not one that leaves the time as it was', async () => {
    const { db, world } = await setUp();
    await world.read();
    await db.query(`UPDATE orders SET note = 'paid'; UPDATE orders SET at = ${at('09:59:00')} WHERE id = 1`);
    expect([await world.read(), await world.ids()]).toEqual([1, [1, 1, 2]]);
  });

  it('are told from updated and equal rows in a table with no key, over several lanes', async () => {
    const { db, add, world } = await setUp({ reader_parallelism_num: 3 }, KEYLESS);
    const settings = { writer: { writer_parallelism_num: 3 } };
    const addMany = (count) =>
      db.query(`INSERT INTO orders SELECT 7, 'same', ${at('09:59:00')} FROM ${numbersOn(db, count)}`);
    await addMany(9000);
    expect(await world.read(settings)).toBe(9002);

    await db.query(`UPDATE orders SET note = 'paid' WHERE id = 2`);
    expect(await world.read(settings)).toBe(0);
    await addMany(3000);
    await add(3, '09:58:00');
    expect([await world.read(settings), await world.read(settings)]).toEqual([3001, 0]);
    expect(await world.ids()).toEqual([1, 2, 3, ...Array(12_000).fill(7)]);
  });

  it('arrive once through several lanes, and after a resume', async () => {
    const { db, world } = await setUp({ reader_parallelism_num: 3 });
    const settings = { writer: { writer_parallelism_num: 3 } };
    const addEvery = (remainder) =>
      db.query(`INSERT INTO orders SELECT seq, 'n', ${at('09:59:00')} FROM ${numbersOn(db, 30_000)}
        WHERE seq > 2 AND seq % 2 = ${remainder}`);
    await addEvery(0);
    expect((await world.run(settings)).lanes).toHaveLength(3);
    await addEvery(1);

    const request = { runId: world.newRunId(), job: world.job(settings), trigger: 'manual' } as const;
    const started = await startRun(request, world.services());
    await world.runLanes({ ...started, laneCount: 1 });
    expect((await world.stop({ runId: started.runId, round: 0 }, false)).isResumable).toBe(true);
    const resumed = await resumeRun({ runId: started.runId, owner: 'test' }, world.services());
    await world.runLanes(resumed);
    const report = await world.finalize({ runId: started.runId, round: resumed.round });

    expect([report.runId, report.rows.read, await world.read(settings)]).toEqual([started.runId, 14_999, 0]);
    expect(await world.ids()).toEqual(upTo(30_000));
  });

  it('arrive once from each shard, though the shards have the same keys', async () => {
    const [east, west] = [await setUp(), await setUp()];
    const reader = { ...BY_TIME, connection: ['east', 'west'] };
    const world = new DatabaseWorld(east.db, reader, { west: west.db });
    await east.add(3, '09:59:00');
    await world.read();
    await west.add(3, '09:59:00');
    expect([await world.read(), await world.read(), await world.ids()]).toEqual([1, 0, [1, 1, 2, 2, 3, 3]]);
  });

  it.each([true, false])(
    'reach a sink (atomic: %s) and a lake that was rolled back, once each',
    async (isAtomic) => {
      const { add, world } = await setUp();
      world.server = new MemoryServer(isAtomic);
      const settings = { writer: [{}, SINK] };
      await world.read(settings);
      await add(3, '09:59:00');
      await world.read(settings);
      await (await world.lakeTable()).rollBack(2);
      expect(await world.ids()).toEqual([1, 2]);

      await add(4, '09:59:30');
      await world.read(settings);
      await world.read(settings);
      expect(await world.ids()).toEqual(upTo(4));
      expect(world.server.rows('orders').map(([id]) => id)).toEqual(upTo(4));
    },
  );

  it.each([{ writer: {} }, { writer: SINK }])(
    'are committed by only one of two runs (%j)',
    async (settings) => {
      const { add, world } = await setUp();
      await world.read(settings);
      await add(3, '09:59:00');
      const [first, second] = [await world.stage(settings), await world.stage(settings)];
      expect((await world.finalize(first)).status).toBe('succeeded');
      expect((await world.finalize(second)).error).toContain('moved while this run was reading');
      expect((await world.overlapFiles()).filter((key) => key.includes(second.runId))).toEqual([]);
    },
  );

  it('leave no file that nothing needs', async () => {
    const { add, world } = await setUp();
    const settings = { writer: [{}, SINK] };
    for (const hour of [11, 12, 13]) {
      await add(hour, `${hour}:00:00`);
      await world.read(settings);
    }
    const counts = async () => {
      const keys = await world.overlapFiles();
      return ['/lake/', '/mysql'].map((name) => keys.filter((key) => key.includes(name)).length);
    };
    expect(await counts()).toEqual([3, 1]);

    await (await world.lakeTable()).rollBack(3);
    await (await world.lakeTable()).expire(Infinity);
    expect(await counts()).toEqual([1, 1]);
    expect([await world.read(), await world.ids()]).toEqual([1, [1, 2, 11, 12, 13]]);
  });

  it.each([
    { mask: { id: 'hash' } },
    { mask: { id: 'md5' } },
    { mask: { id: 'null' } },
    { exclude_columns: ['id'] },
  ])('arrive once with %j', async (rules) => {
    const { add, world } = await setUp(rules);
    if (rules.mask?.id !== 'hash') world.maskKey = undefined;
    await world.read();
    await add(3, '10:00:00');
    expect([await world.read(), await world.read(), (await world.visibleRows()).length]).toEqual([1, 0, 3]);
  });

  it('leave nothing stored that depends on a hidden value alone', async () => {
    const stored = async (id: number, rules: object, maskKey = 'one key for the masks of this test') => {
      const { db, world } = await setUp(rules);
      world.maskKey = maskKey;
      await db.query(`UPDATE orders SET id = ${id} WHERE id = 2`);
      await world.read();
      const [{ sample }] = (await world.lakeTable()).current.state.watermarks as any;
      return { sample: sample.newest, file: await world.store.get((await world.overlapFiles())[0]!) };
    };
    expect(await stored(7, { mask: { id: 'null' } })).toEqual(await stored(8, { mask: { id: 'null' } }));
    const hashed = { mask: { id: 'hash' } };
    expect((await stored(7, hashed)).file).not.toEqual(
      (await stored(7, hashed, 'another key for the masks of this test')).file,
    );
  });

  it('are not doubled, nor their clear keys kept, when the key gets a mask', async () => {
    const { world } = await setUp();
    await world.read();
    const report = await world.run({ reader: { mask: { id: 'md5' } } });
    expect(report.tables[0].notes.join()).toContain('cannot look for rows that were committed late');
    expect([report.rows.read, await world.overlapFiles()]).toEqual([0, []]);
  });

  it('leave no hash of a column that gets a mask', async () => {
    const { world } = await setUp();
    const sampling = async () => {
      const keys = await world.store.listKeys('.sailfan/');
      const texts = await Promise.all(keys.map(async (key) => String(await world.store.get(key))));
      return keys.filter((_, place) => texts[place]!.includes('"columns":["id","note"],"types"'));
    };
    await world.read();
    expect(await sampling()).not.toEqual([]);
    await world.read({ reader: { mask: { note: 'null' } } });
    expect(await sampling()).toEqual([]);
  });

  it('are not looked for below a watermark that has no overlap, as those of 0.1.0 have not', async () => {
    const { add, world } = await setUp();
    await world.read({ reader: { incremental: { column: 'at', late_seconds: 0 } } });
    expect([await world.overlapFiles(), await world.read()]).toEqual([[], 0]);
    await add(3, '10:01:00');
    expect(await world.read()).toBe(1);
    await add(4, '10:00:30');
    expect([await world.read(), await world.ids()]).toEqual([1, upTo(4)]);
  });

  it('are no longer looked for among many rows once "late_seconds" have passed', async () => {
    const { db, add, world } = await setUp({ incremental: { column: 'at', late_seconds: 1 } });
    await db.query(
      `INSERT INTO orders SELECT seq + 10, 'n', ${at('10:00:00')} FROM ${numbersOn(db, 11_000)}`,
    );
    await world.read();
    await sleep(2100);
    const splitsOfRun = async () => (await world.run()).tables[0].splits.length;
    expect([await splitsOfRun(), await splitsOfRun()]).toEqual([2, 1]);
    expect((await world.lakeTable()).current.version).toBe(1);

    await add(3, '10:00:00.500');
    expect(await world.read()).toBe(1);
    await add(4, '10:00:00.200');
    expect([await world.read(), (await world.ids()).length]).toEqual([1, 11_004]);
  });

  it('are not guessed at when the files of the overlap are lost', async () => {
    const { world } = await setUp();
    await world.read();
    await world.store.delete(await world.overlapFiles());
    expect((await world.run()).error).toMatch(/is missing or damaged.*--force/);
    expect([await world.read({}, { force: true }), await world.read(), await world.ids()]).toEqual([
      0,
      0,
      [1, 2],
    ]);
  });

  it('reach a real database once, from the command line', async () => {
    const { db, add } = await setUp();
    await db.query(`CREATE TABLE copied (${KEYLESS})`);
    const writer = { class: engine === 'postgres' ? engine : 'mysql', connection: 'shop', db_name: null };
    const copy = copyOf(db, {
      reader: BY_TIME,
      writer: { ...writer, table_name: 'copied', write_mode: 'append' },
    });
    await copy.run();
    await add(3, '09:59:59.950');
    expect([(await copy.run()).json.rows.read, (await copy.run()).json.rows.read]).toEqual([1, 0]);
    expect(await db.query('SELECT id FROM copied ORDER BY id')).toEqual(upTo(3).map((id) => ({ id })));
  });

  it('go to quarantine once if they are dirty', async () => {
    const { add, world } = await setUp({ cast: { note: 'int' } });
    const settings = { common: { dirty_records_count_threshold: -1 } };
    await world.run(settings);
    await add(3, '09:59:00', '3');
    await add(4, '09:59:00', 'four');
    expect((await world.run(settings)).rows).toMatchObject({ read: 2, written: 1, dirty: 1 });
    expect((await world.run(settings)).rows).toMatchObject({ read: 0, dirty: 0 });
  });
});
