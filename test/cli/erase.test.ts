import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { filesHolding, hashed } from '../engine/forgetting.js';
import { usePglite } from '../rig/pglite.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan, writeJob } from './sailfan.js';
import { expectStatus } from './shop.js';

const pgliteWith = usePglite();
const KEY = 'a key that is long enough for a mask';

const PEOPLE = `CREATE TABLE people (id bigint PRIMARY KEY, email text, card bigint, town text, paid numeric(10,2),
  seen timestamptz, born timestamp, tags text[], scan bytea, notes jsonb)`;
const addPeople = (first: number, last: number) =>
  `INSERT INTO people SELECT n, 'p' || n || '@private.example', 4111000 + n, 'Private ' || n % 2, n / 4.0,
   '2024-03-10 02:30:00.000001+08', '1969-12-31 23:59:59', ARRAY['a', NULL], '\\x00ff', '{"a": 1}' FROM generate_series(${first}, ${last}) AS n`;

/** A new warehouse, and commands on it with a job of the given reader and writer. */
function setUp(url?: string) {
  const warehouse = scratchFolder();
  return {
    async command(status: number, job: object, [name, ...args]: string[], key = KEY) {
      const env = { SAILFAN_CONNECTION_SHOP: url, SAILFAN_WAREHOUSE: warehouse, SAILFAN_MASK_KEY: key };
      return expectStatus(await sailfan([name, writeJob(job), ...args], { env }), status);
    },
    query: (columns: string, table = 'people') =>
      duckdb(`SELECT ${columns} FROM '${warehouse}/lake/${table}/**/*.parquet' ORDER BY ALL`),
    holding: (text: string) => filesHolding(warehouse, text),
  };
}

const jobWith = (reader = {}, writer = {}) => ({
  common: { job_name: 'shop' },
  reader: {
    class: 'postgres',
    connection: 'shop',
    consistency: 'split',
    reader_parallelism_num: 1,
    ...reader,
  },
  writer: { class: 'hive', db_name: 'lake', hive_parquet_compression: 'none', ...writer },
});
const historyWith = (reader = {}) =>
  jobWith(
    { table_name: 'people', incremental: { column: 'id' }, ...reader },
    { write_mode: 'append', partition_by: ['town'] },
  );

describe('sailfan erase', () => {
  it('removes a person from an incremental table, and changes no other value', async () => {
    const database = await pgliteWith(`${PEOPLE}; ${addPeople(1, 20)}`);
    const { command, query, holding } = setUp(database.url);
    await command(0, historyWith(), ['run']);
    const before = await query('*');

    const { stderr, stdout } = await command(0, historyWith(), [
      'erase',
      '--where',
      "email = 'p7@private.example'",
      '--yes',
    ]);
    expect([stderr, stdout]).toEqual([
      expect.stringContaining('lake.people: 1 row, 0 in'),
      expect.stringContaining('Erased 1 row'),
    ]);
    expect(await query('*')).toEqual(before.filter(({ id }) => id !== '7'));
    expect(holding('p7@private')).toEqual([]);

    await database.query(addPeople(21, 21));
    await command(0, historyWith(), ['run']);
    expect(await query('count(*) AS rows, count(DISTINCT id) AS ids')).toEqual([{ rows: '20', ids: '20' }]);
  });

  it('removes a malformed record, which may be the person, and keeps the dirty rows of others', async () => {
    const file = join(scratchFolder(), 'people.json');
    writeFileSync(
      file,
      '{"id":1,"email":"a@b"}\n{"id":2,"email":"ann@private.example",}\n{"id":"x","email":"bob@b"}\n',
    );
    const columns = [
      { name: 'id', type: 'long' },
      { name: 'email', type: 'string' },
    ];
    const job = {
      common: { job_name: 'people', dirty_records_count_threshold: 5 },
      reader: { class: 'file', file_path: file, content_type: 'json', columns },
      writer: { class: 'hive', db_name: 'lake', table_name: 'people' },
    };
    const { command, holding } = setUp();
    await command(0, job, ['run']);
    await command(0, job, ['erase', '--where', "email = 'ann@private.example'", '--yes']);
    expect([holding('private.example').length, holding('bob@b').length]).toEqual([0, 1]);
  });
});

describe('a new mask', () => {
  it('leaves DuckDB one hash for each value, and no clear value in the warehouse', async () => {
    const database = await pgliteWith(`${PEOPLE}; ${addPeople(1, 4)}`);
    const { command, query, holding } = setUp(database.url);
    await command(0, historyWith(), ['run']);
    await database.query(addPeople(5, 6));
    const job = historyWith({
      mask: { email: 'hash', card: 'hash', town: 'hash', seen: 'hash' },
      exclude_columns: ['notes'],
    });

    expect((await command(0, job, ['run'])).stdout).toMatch(/For a new mask.*rewrote 2 older files/);
    expect(await query('id, email, card, town, seen')).toEqual(
      [1, 2, 3, 4, 5, 6].map((id) => ({
        id: String(id),
        email: hashed(`p${id}@private.example`, KEY),
        card: hashed(String(4111000 + id), KEY),
        town: hashed(`Private ${id % 2}`, KEY),
        seen: hashed('2024-03-09 18:30:00.000001', KEY),
      })),
    );
    expect(['private.example', 'Private', '{"a"'].flatMap(holding)).toEqual([]);
    await command(0, job, ['verify']);

    expect((await command(2, job, ['run'], 'another key')).stderr).toContain('under another mask key');
    await command(0, job, ['erase', '--where', "card = 4111003 OR town = 'Private 0'", '--yes']);
    expect(await query('id')).toEqual([{ id: '1' }, { id: '5' }]);
  });
});

describe('--table', () => {
  it('keeps verify, rollback and purge to the tables that it matches', async () => {
    const database = await pgliteWith('CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 1 AS id');
    const { command, query } = setUp(database.url);
    const job = jobWith({ tables: ['*'] });
    await command(0, job, ['run']);
    await database.query('UPDATE a SET id = 2; UPDATE b SET id = 2');
    await command(0, job, ['run']);

    await command(0, job, ['rollback', '--table', 'A', '--yes']);
    expect([await query('id', 'a'), await query('id', 'b')]).toEqual([[{ id: 1 }], [{ id: 2 }]]);
    await command(0, job, ['verify', '--table', 'lake.b']);
    await command(1, job, ['verify', '--table', 'a', '--table', 'b']);
    expect((await command(0, job, ['purge', '--table', 'a', '--yes', '--json'])).json).toMatchObject([
      { table: { table: 'a' } },
    ]);
    await command(0, job, ['rollback', '--table', 'b', '--yes']);
    for (const name of ['verify', 'rollback', 'purge'])
      expect((await command(2, job, [name, '--table', 'c*'])).stderr).toContain('"c*" matches no table');
  });
});
