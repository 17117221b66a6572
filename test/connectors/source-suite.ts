import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { InvalidJobError } from '../../shared/base/errors.js';
import type { Engine } from '../rig/databases.js';
import { sourceContract } from './source-contract.js';
import {
  databaseWith,
  describeOne,
  idsOf,
  readInSteps,
  readRows,
  readSplits,
  sequence,
  sourceOn,
  throughJson,
  upTo,
} from './sources.js';

interface KeyType {
  readonly mysql: string;
  readonly postgres: string;
  /** Values that both drivers can send as parameters. */
  readonly values: fc.Arbitrary<string | Buffer>;
}

const awkwardText = fc.string({ unit: fc.constantFrom(...'aAbBzé É😀ß\'"\\%_0?'), maxLength: 4 });
const moments = fc.date({ min: new Date('1000-01-01'), max: new Date('9999-12-31'), noInvalidDate: true });
const KEY_TYPES: KeyType[] = [
  { mysql: 'BIGINT', postgres: 'bigint', values: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String) },
  { mysql: 'BIGINT UNSIGNED', postgres: 'numeric(20)', values: fc.bigInt(0n, 2n ** 64n - 1n).map(String) },
  { mysql: 'TINYINT', postgres: 'smallint', values: fc.integer({ min: -1, max: 2 }).map(String) },
  {
    mysql: 'DECIMAL(30,9)',
    postgres: 'numeric(30,9)',
    values: fc.tuple(fc.bigInt(-(10n ** 20n), 10n ** 20n), fc.nat(999)).map((parts) => parts.join('.')),
  },
  {
    mysql: 'DOUBLE',
    postgres: 'float8',
    values: fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  },
  {
    mysql: 'FLOAT',
    postgres: 'float4',
    values: fc.float({ min: -(2 ** 100), max: 2 ** 100, noNaN: true }).map(String),
  },
  { mysql: 'VARCHAR(8) COLLATE utf8mb4_general_ci', postgres: 'text', values: awkwardText },
  { mysql: 'CHAR(8) COLLATE utf8mb4_unicode_ci', postgres: 'char(8)', values: awkwardText },
  { mysql: 'VARCHAR(8) COLLATE utf16_bin', postgres: 'text COLLATE "C"', values: awkwardText },
  {
    mysql: 'VARBINARY(4)',
    postgres: 'bytea',
    values: fc.uint8Array({ maxLength: 4 }).map((bytes) => Buffer.from(bytes)),
  },
  { mysql: 'DATE', postgres: 'date', values: moments.map((date) => date.toISOString().slice(0, 10)) },
  {
    mysql: 'DATETIME(6)',
    postgres: 'timestamp',
    values: moments.map((date) => `${date.toISOString().slice(0, 23).replace('T', ' ')}999`),
  },
  { mysql: "ENUM('new','paid','done')", postgres: 'state', values: fc.constantFrom('new', 'paid', 'done') },
];

/**
 * What every SQL source promises. MySQL 8 may run under emulation, so it gets fewer random cases.
 * `create` makes a database from the SQL that it is given.
 */
export function sourceSuite(
  engine: Engine,
  name: string = engine,
  create = (sql: string) => databaseWith(engine, sql),
): void {
  const isPostgres = engine === 'postgres';
  const numbered = (count: number, note = "'x'") =>
    create(`CREATE TABLE t (id int PRIMARY KEY, grp int, note text);
       INSERT INTO t SELECT seq, seq % 10, ${note} FROM ${sequence(engine, count)}`);

  sourceContract(name, 3000, async (count) => {
    const database = await numbered(count || 1, "repeat('x', 2000)");
    if (count === 0) await database.query('DELETE FROM t');
    const source = await sourceOn(database);
    return { source, table: await describeOne(source) };
  });

  describe(`the ${name} source`, () => {
    it('lists tables and views, and describes them in the order asked', async () => {
      const database = await numbered(3);
      await database.query('CREATE VIEW v AS SELECT id FROM t');
      const source = await sourceOn(database);

      expect((await source.listTables()).map(({ table }) => table).sort()).toEqual(['t', 'v']);
      const [view, table] = await source.describe([{ table: 'v' }, { table: 't' }]);
      expect(view).toMatchObject({ fields: [{ name: 'id', type: { kind: 'int' } }], primaryKey: [] });
      expect(table).toMatchObject({ primaryKey: ['id'], splitKey: ['id'], isSplittable: true });
      expect(idsOf((await readSplits(source, view!, 4)).flat())).toEqual([1, 2, 3]);
    });

    it('keeps every copy of a row in a table with no key', async () => {
      const sql = 'CREATE TABLE t (n int); INSERT INTO t VALUES (1), (1), (NULL), (2)';
      const source = await sourceOn(await create(sql));
      expect(idsOf((await readSplits(source, await describeOne(source), 4)).flat())).toEqual([0, 1, 1, 2]);
    });

    it('reads the columns asked for, in any letter case, and splits on a key that is not among them', async () => {
      const source = await sourceOn(await numbered(4), { columns: ['NOTE', 'Grp'] });
      const table = await describeOne(source);

      expect(table.fields.map(({ name }) => name)).toEqual(['note', 'grp']);
      expect((await readSplits(source, table, 2)).flat()).toEqual(upTo(4).map((grp) => ['x', grp]));
    });

    it.each([
      { name: 'table', table: 'ordres', reader: {}, message: /"ordres".*nearest is "orders"/ },
      {
        name: 'column',
        table: 'orders',
        reader: { columns: ['totl'] },
        message: /"totl".*nearest is "total"/,
      },
      { name: 'split column', table: 'orders', reader: { splitKey: ['idd'] }, message: /nearest is "id"/ },
      { name: 'column in a filter', table: 'orders', reader: { filter: ['nope = 1'] }, message: /nope/ },
    ])('refuses a missing $name', async ({ table, reader, message }) => {
      const source = await sourceOn(await create('CREATE TABLE orders (id int, total int)'), reader);
      const error = await describeOne(source, table).catch((thrown) => thrown);

      expect(error).toBeInstanceOf(InvalidJobError);
      expect(error.message).toMatch(message);
    });

    it('keeps a filter with OR and a closing comment inside each split', async () => {
      const source = await sourceOn(await numbered(40), { filter: ['grp = 1 OR grp = 2 -- the first two'] });
      const splits = await readSplits(source, await describeOne(source), 4);
      expect(idsOf(splits.flat())).toEqual([1, 2, 11, 12, 21, 22, 31, 32]);
    });

    it("takes a variable's text as data", async () => {
      const text = "x\\' OR 1=1 -- ?";
      const database = await numbered(3);
      await database.query(`UPDATE t SET note = ${isPostgres ? '$1' : '?'} WHERE id = 2`, [text]);
      const source = await sourceOn(database, { filter: ['note = ', { text }] });
      expect(await readRows(source, await describeOne(source))).toEqual([[2, 2, text]]);
    });

    it('gives the columns of a query the names that are listed for them, by position', async () => {
      const reader = {
        select: { by: 'sql', sql: ["SELECT 1 AS id, CONCAT('a', 'b')"] },
        columns: ['ID', 'word'],
      } as const;
      const source = await sourceOn(await create('SELECT 1'), reader);
      const table = await source.describeQuery();

      expect(table.fields.map(({ name }) => name)).toEqual(['ID', 'word']);
      expect(String(await readRows(source, table))).toBe('1,ab');
    });

    it('reads a query, and splits it on a column that is named', async () => {
      const select = { by: 'sql', sql: ['SELECT id, grp AS kind FROM t WHERE id <= 30;'] } as const;
      const source = await sourceOn(await numbered(40), { select, splitKey: ['id'] });
      const table = throughJson(await source.describeQuery());

      expect(table.fields.map(({ name }) => name)).toEqual(['id', 'kind']);
      expect(idsOf((await readSplits(source, table, 3)).flat())).toEqual(upTo(30));
    });

    it('never resumes between equal keys', async () => {
      const database = await create(`CREATE TABLE t (id int, k varchar(9));
         INSERT INTO t SELECT seq, CASE WHEN seq % 7 > 0 THEN concat(CASE WHEN seq % 2 = 0 THEN 'k' ELSE 'K' END, seq % 7) END
           FROM ${sequence(engine, 10_000)};
         CREATE INDEX by_k ON t (k)`);
      const source = await sourceOn(database, { splitKey: ['k'] });
      const table = await describeOne(source);
      const { rows } = await readInSteps(source, table, (await source.split(table, 1))[0]!.range);

      expect(idsOf(rows)).toEqual(upTo(10_000));
      expect(idsOf((await readSplits(source, table, 4)).flat())).toEqual(upTo(10_000));
    });

    it('covers random keys exactly once, by splits and by cursors', async () => {
      const database = await create(isPostgres ? "CREATE TYPE state AS ENUM ('new','paid','done')" : 'DO 0');
      const cases = fc
        .record({
          types: fc.array(fc.constantFrom(...KEY_TYPES), { minLength: 1, maxLength: 3 }),
          isPrimary: fc.boolean(),
        })
        .chain(({ types, isPrimary }) => {
          const key = fc.tuple(...types.map(({ values }) => (isPrimary ? values : fc.option(values))));
          const keys = fc.array(key, { minLength: 6, maxLength: 16 });
          return fc.record({
            types: fc.constant(types),
            isPrimary: fc.constant(isPrimary),
            keys,
            wanted: fc.integer({ min: 2, max: 7 }),
          });
        });
      let resumed = 0;

      await fc.assert(
        fc.asyncProperty(cases, async ({ types, isPrimary, keys, wanted }) => {
          const names = types.map((_, place) => `k${place}`);
          const columns = types.map((type, place) => `k${place} ${isPostgres ? type.postgres : type.mysql}`);
          const index = isPrimary
            ? `ALTER TABLE t ADD PRIMARY KEY (${names})`
            : `CREATE INDEX by_k ON t (${names})`;
          await database.query(
            `DROP TABLE IF EXISTS t; CREATE TABLE t (id int${isPrimary ? '' : ' PRIMARY KEY'}, pad text, ${columns}); ${index}`,
          );
          let parameters = 0;
          const rows = keys.map(
            (key, row) => `(${row + 1}, '', ${key.map(() => (isPostgres ? `$${++parameters}` : '?'))})`,
          );
          const insert = isPostgres
            ? `INSERT INTO t VALUES ${rows} ON CONFLICT DO NOTHING`
            : `INSERT IGNORE INTO t VALUES ${rows}`;
          await database.query(insert, keys.flat());
          // Few of these fill a batch, so there are cursors all along the way.
          await database.query("UPDATE t SET pad = repeat('x', 60000)");
          const expected = (await database.query('SELECT id FROM t ORDER BY id')).map(({ id }) => id);

          const source = await sourceOn(database, isPrimary ? {} : { splitKey: names });
          const table = await describeOne(source);
          expect(idsOf((await readSplits(source, table, wanted)).flat())).toEqual(expected);
          const stepped = await readInSteps(source, table, (await source.split(table, 1))[0]!.range);
          expect(idsOf(stepped.rows)).toEqual(expected);
          if (stepped.steps > 2) resumed++;
          await source.close();
        }),
        { seed: 7, numRuns: engine === 'mysql8' ? 10 : 40, endOnFailure: true },
      );
      expect(resumed).toBeGreaterThan(3);
    });
  });
}
