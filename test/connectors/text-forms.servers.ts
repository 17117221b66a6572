import { describe, expect, it } from 'vitest';
import { copyOf } from '../faults/shop.js';
import { databaseWith, describeOne, readRows, sourceOn } from './sources.js';

async function copied(database, reader, writer = {}) {
  const copy = copyOf(database, { table: 't', reader, writer });
  const { status, stderr } = await copy.run();
  expect(status, stderr).toBe(0);
  return (await copy.query('*'))
    .sort((a: any, b: any) => a.id - b.id)
    .map((row) => Object.values(row).slice(1));
}

describe('a value that only text can hold', () => {
  it.each(['mariadb', 'mysql8'] as const)('%s: is kept by a cast to string', async (engine) => {
    const database = await databaseWith(
      engine,
      `SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id int PRIMARY KEY, d date, at datetime(3));
      INSERT INTO t VALUES (1, '2024-05-00', '2023-02-29 10:00:00.5'), (2, '2024-05-01', '2024-05-01 10:00'), (3, NULL, NULL)`,
    );
    // One is cast in an override, and one by the writer's column.
    const writer = { columns: [{ name: 'id' }, { name: 'd' }, { name: 'at', type: 'string' }] };
    expect(await copied(database, { overrides: { t: { cast: { d: 'string' } } } }, writer)).toEqual([
      ['2024-05-00', '2023-02-29 10:00:00.500000'],
      ['2024-05-01', '2024-05-01 10:00:00'],
      [null, null],
    ]);
  });

  it('postgres: is kept by a cast to string, in arrays too', async () => {
    const database = await databaseWith(
      'postgres',
      `CREATE TABLE t (id int, d date, at timestamptz, n numeric(8,2), days date[], times timestamp[], grid int[]);
      INSERT INTO t VALUES
        (1, 'infinity', '-infinity', 'NaN', '{2024-05-01,infinity,NULL}', '{-infinity,2024-05-01}', '{{1,2},{3,NULL}}'),
        (2, '2024-05-01', '2024-05-01 10:00+02', 1.5, '{2024-05-01}', '{}', '{1,2}'),
        (3, NULL, '294276-01-01 00:00:00.5', NULL, NULL, NULL, '[0:1]={5,6}')`,
    );
    const cast = {
      d: 'string',
      at: 'string',
      n: 'string',
      days: 'string',
      times: 'array<string>',
      grid: 'string',
    };
    expect(await copied(database, { cast })).toEqual([
      [
        'infinity',
        '-infinity',
        'NaN',
        '["2024-05-01","infinity",null]',
        ['-infinity', '2024-05-01 00:00:00'],
        '[[1,2],[3,null]]',
      ],
      ['2024-05-01', '2024-05-01 08:00:00', '1.50', '["2024-05-01"]', [], '[1,2]'],
      [null, '294276-01-01 00:00:00.500000', null, null, null, '[0:1]={5,6}'],
    ]);
  });
});

describe('a PostgreSQL type that the lake lacks', () => {
  it('arrives as the server prints it, though its cast to text differs', async () => {
    const source = await sourceOn(
      await databaseWith(
        'postgres',
        `CREATE DOMAIN address AS inet; CREATE TABLE t (a inet PRIMARY KEY, b address, c inet[], d cidr);
        INSERT INTO t VALUES ('10.0.0.1', '::1', '{10.0.0.1,10.0.0.1/8,NULL}', '10.0.0.1'), ('10.0.0.2/24', NULL, NULL, NULL)`,
      ),
      { splitKey: ['a'] },
    );
    expect(await readRows(source, await describeOne(source))).toEqual([
      ['10.0.0.2/24', null, null, null],
      ['10.0.0.1', '::1', ['10.0.0.1', '10.0.0.1/8', null], '10.0.0.1/32'],
    ]);
  });
});

describe('arrays of instants and of wall clocks', () => {
  const TABLE =
    "CREATE TABLE t (id int PRIMARY KEY, at timestamp[]); INSERT INTO t VALUES (1, '{2024-05-01}')";

  it('are not mixed by a later run', async () => {
    const database = await databaseWith('postgres', TABLE);
    const copy = copyOf(database, { table: 't', reader: { incremental: { column: 'id' } } });
    expect((await copy.run()).status).toBe(0);
    await database.query(
      "ALTER TABLE t ALTER at TYPE timestamptz[]; INSERT INTO t VALUES (2, '{2024-05-02}')",
    );
    expect((await copy.run()).json.error).toContain('array<timestamp (UTC)>');
    expect(await copy.query('id')).toEqual([{ id: 1 }]);
  });

  it('are not mixed by two shards', async () => {
    const database = await databaseWith('postgres', `${TABLE}; CREATE TABLE u (id int, at timestamptz[])`);
    const { json } = await copyOf(database, { table: 't', reader: { table_name: 't,u' } }).run();
    expect(json.error).toContain('only public.u has at array<timestamp (UTC)>');
  });
});
