import { describe, expect, it } from 'vitest';
import { keepsValues } from '../../shared/engine/plan/type-changes.js';
import { DatabaseWorld } from '../engine/database-world.js';
import { usePglite } from '../rig/pglite.js';
import { MODEL_TABLE, playModel } from './model.js';
import { editMetadata } from './rivals.js';
import { ICEBERG, readTable } from './tables.js';

const createDatabase = usePglite();
const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, code int UNIQUE, note text, total numeric(5,2));
  INSERT INTO orders VALUES (1, 10, '{"a":1}', 1.25), (2, 20, '[]', -2.5)`;
const HASHED = { reader: { mask: { note: 'hash' } } };

/** One source as the tables `mirror`, `kept` (a history that merges) and `whole` (an overwrite). */
async function shop(first: any = {}) {
  const world = new DatabaseWorld(await createDatabase(ORDERS), {
    consistency: 'split',
    reader_parallelism_num: 1,
  });
  const run = ({ reader = {}, writer = {} }: any = {}, table = 'mirror', request = {}) => {
    const incremental = { column: 'id', ...(table === 'kept' && { deletes: false }) };
    const mode = table === 'whole' && { write_mode: 'overwrite' };
    const settings = {
      reader: table === 'whole' ? reader : { incremental, ...reader },
      writer: { ...ICEBERG, table_name: table, ...mode, ...writer },
    };
    return world.run(settings, request).catch(({ message }) => ({ error: message }));
  };
  const read = async (table = 'mirror') => {
    const { columns, rows } = await readTable(world.store, `lake/${table}`);
    return { columns: columns.map(({ name, type }) => `${name} ${type}`), rows: rows.map(String).sort() };
  };
  for (const table of ['mirror', 'kept']) expect((await run(first, table)).error).toBeUndefined();
  return { world, run, read };
}

describe('a change that makes old rows wrong', () => {
  it.each([
    {
      name: 'a new type',
      sql: 'ALTER code TYPE text',
      reason: /code was int(eger)? and is now (text|string)/,
    },
    {
      name: 'a new scale',
      sql: 'ALTER total TYPE numeric(6,1)',
      reason: /total was .*5,2.* and is now .*6,1/,
    },
    { name: 'a rename', sql: 'RENAME note TO remark', reason: /remark/ },
    { name: 'a column with a default', sql: 'ADD tax int DEFAULT 7', reason: /tax/ },
    { name: 'a new filter', edit: { reader: { filter: 'id > 1' } }, reason: /filter/ },
    {
      name: 'a new key',
      edit: { writer: { primary_key: 'code' } },
      reason: /merged by id, and the key is now code/,
    },
    {
      name: 'a new mask key',
      first: HASHED,
      edit: HASHED,
      maskKey: 'another key, as long as the first',
      reason: /mask key/,
    },
  ])('recopies a mirror and refuses a history: $name', async ({ first, sql, edit, maskKey, reason }) => {
    const { world, run, read } = await shop(first);
    const old = await read();
    if (sql) await world.db.query(`ALTER TABLE orders ${sql}`);
    world.maskKey = maskKey ?? world.maskKey;

    const { error } = await run(edit, 'kept');
    expect([error, error]).toEqual([expect.stringMatching(reason), expect.stringContaining('--refresh')]);
    expect(await read('kept')).toEqual(old);

    const finalize = world.finalize.bind(world);
    world.finalize = async (ref) => {
      world.finalize = finalize;
      expect(await read(), 'until the commit').toEqual(old);
      return finalize(ref);
    };
    expect((await run(edit)).tables[0].recopied).toMatch(reason);
    await run(edit, 'whole');
    await run(edit, 'kept', { refresh: true });
    expect([await read(), await read('kept')]).toEqual(Array(2).fill(await read('whole')));
    expect((await run(edit)).tables[0]).toMatchObject({ rows: { written: 0 } });
  });

  it.each([
    {
      name: 'a column dropped and added again',
      sql: 'ALTER TABLE orders DROP total, ADD total numeric(5,2)',
    },
    {
      name: 'a type that respells values',
      sql: 'ALTER TABLE orders ALTER note TYPE jsonb USING note::jsonb',
    },
    {
      name: 'a reload',
      sql: `TRUNCATE orders; INSERT INTO orders VALUES (1, 5, 'x', 1), (2, 6, 'y', 2), (3, 7, 'z', 3)`,
    },
    {
      name: 'a partition column dropped',
      sql: 'ALTER TABLE orders DROP code',
      first: { writer: { partition_by: 'code' } },
    },
  ])('recopies a mirror: $name', async ({ sql, first }) => {
    const { world, run, read } = await shop(first);
    await world.db.query(sql);
    expect((await run()).tables[0].recopied).toBeDefined();
    await run({}, 'whole');
    expect(await read()).toEqual(await read('whole'));
  });

  it('recopies a mirror: a column that another engine dropped', async () => {
    const { world, run, read } = await shop();
    const before = await read();
    await editMetadata(world.store, ({ schemas }) => schemas[0].fields.pop(), 'mirror');
    expect((await run()).tables[0].recopied).toBe('another program dropped total');
    expect(await read()).toEqual(before);
  });
});

it('refuses to turn a merge into an append when the source loses its key, and each way out works', async () => {
  const { world, run, read } = await shop();
  await world.db.query('ALTER TABLE orders DROP CONSTRAINT orders_pkey; INSERT INTO orders (id) VALUES (3)');
  for (const request of [{}, { refresh: true }])
    expect((await run({}, 'mirror', request)).error).toMatch(/no longer hold a primary key/);
  expect((await read()).rows).toHaveLength(2);

  expect((await run({ writer: { primary_key: 'id' } })).rows).toMatchObject({ inserted: 1 });
  expect((await run({ writer: { write_mode: 'append' } }, 'kept')).rows).toMatchObject({ written: 1 });
  expect((await run({ reader: { incremental: undefined } })).rows).toMatchObject({ written: 3 });
});

it('says that a mirror lacks a row which got its key below the watermark, even in an idle run', async () => {
  const { world, run } = await shop();
  const notesOf = async (request = {}) => (await run({}, 'mirror', request)).tables[0].notes.join();
  await world.db.query('UPDATE orders SET id = 0 WHERE id = 1');
  expect([await notesOf(), await notesOf()]).toEqual(Array(2).fill(expect.stringContaining('1 row more')));
  await notesOf({ refresh: true });
  expect(await notesOf()).not.toContain('more than the table');
});

it('follows added, widened and dropped columns with no recopy, and a history keeps the dropped one', async () => {
  const { world, run, read } = await shop();
  await world.db.query(`ALTER TABLE orders ADD tax int, ALTER id TYPE bigint, ALTER total TYPE numeric(20,2);
    INSERT INTO orders VALUES (3000000000, 30, 'c', 3, 7)`);
  for (const table of ['mirror', 'kept']) expect((await run({}, table)).rows.written).toBe(1);
  await world.db.query('ALTER TABLE orders DROP note');
  expect((await run()).tables[0].notes).toContain('Column note is dropped.');
  expect(await read()).toEqual({
    columns: ['id long', 'code int', 'total decimal(20, 2)', 'tax int'],
    rows: ['1,10,1.25,', '2,20,-2.5,', '3000000000,30,3,7'],
  });
  await run({}, 'kept');
  await world.db.query('ALTER TABLE orders ADD extra int');
  expect((await run({}, 'kept')).tables[0].notes.filter((note) => note.startsWith('Column'))).toEqual([
    'Column extra is new.',
  ]);
  expect((await read('kept')).rows[1]).toBe('2,20,[],-2.5,,');
});

it.each([
  ['int(11) unsigned', 'bigint', true],
  ['character varying(10)', 'text', true],
  ['varchar(10)', 'varchar(5)', false],
  ['real[]', 'double precision[]', true],
  ['double precision', 'real', false],
  ['numeric(5,2)', 'numeric(9,2)', true],
  ['timestamp(6) without time zone', 'timestamp(0) without time zone', false],
  ["enum('a','b')", "enum('a','b','c')", true],
  ["enum('a','b')", "enum('A','b','c')", false],
])('a change of %s to %s keeps every value: %s', (was, now, keeps) => {
  expect(keepsValues(was, now)).toBe(keeps);
});

it('keeps a mirror equal to its source through random changes and kills', async () => {
  const met = await playModel(await createDatabase(MODEL_TABLE), 1, 12);
  expect([...met]).toEqual(expect.arrayContaining(['a recopy', 'deleted rows']));
});
