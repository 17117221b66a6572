import { describe, expect, it } from 'vitest';
import type { Json } from '../../../shared/base/json.js';
import type { Reader } from '../../../shared/contracts/job.js';
import { rowsOf, type Value } from '../../columns/vectors.js';
import { databaseWith, describeOne, idsOf, NEVER, readRows, sourceOn, upTo } from './sources.js';

const ROWS = 6000;

/** Four splits of table `t` hold every `n` once, none of them half, and each cursor gives exactly the rest. */
async function expectSoundSplits(sql: string, reader: Partial<Reader>, hasCursors = true) {
  const database = await databaseWith(sql);
  const source = await sourceOn(database, reader);
  const table = reader.select ? await source.describeQuery() : await describeOne(source);
  const snapshot = reader.consistency === 'split' ? undefined : await source.holdSnapshot!();

  const splits: Value[][][] = [];
  for (const { range } of await source.split(table, 4))
    splits.push(await readRows(source, table, range, { snapshot }));
  expect(idsOf(splits.flat())).toEqual(upTo(ROWS));
  expect(Math.max(...splits.map((rows) => rows.length))).toBeLessThan(ROWS / 2);

  const seen: Value[][] = [];
  const cursors: [Json, number][] = [];
  for await (const batch of source.read(table, {}, { signal: NEVER, snapshot })) {
    seen.push(...rowsOf(batch));
    if (batch.cursor !== undefined) cursors.push([batch.cursor, seen.length]);
  }
  expect(cursors.length > 1).toBe(hasCursors);
  for (const [cursor, count] of cursors) {
    expect(idsOf(await readRows(source, table, {}, { cursor, snapshot }))).toEqual(idsOf(seen.slice(count)));
  }
  return table;
}

/** Rows wide enough for several batches, stored in an order that is not the key's. */
const filled = (key: string) =>
  `INSERT INTO t SELECT n, repeat('x', 100), ${key} FROM generate_series(1, ${ROWS}) n ORDER BY md5(n::text)`;
const keyed = (type: string, value: string) =>
  `CREATE TABLE t (n int, pad text, k ${type} PRIMARY KEY); ${filled(value)}`;

describe('splits by key', () => {
  it.each([
    ['bigint', 'CASE WHEN n % 9 = 0 THEN 9223372036854775807 - n ELSE -9223372036854775807 + n END'],
    ['text COLLATE "en-x-icu"', `(ARRAY['a', 'B', 'é', 'o''', E'\\\\', ' '])[n % 6 + 1] || n`],
    ['char(9)', 'n'],
    ['uuid', 'md5(n::text)::uuid'],
    ['bytea', `decode(md5(n::text), 'hex')`],
    ['double precision', `CASE n WHEN 1 THEN 'NaN' ELSE 1 + n * 2.220446049250313e-16::float8 END`],
    ['numeric(30,10)', '1e19 + n * 1e-10'],
    ['timestamptz', `timestamptz '0001-01-01 00:00:00+00' + (n - 3000) * interval '1 microsecond'`],
    ['interval', `(n - 3000) * interval '1 hour 1 microsecond'`],
    ['int[]', 'ARRAY[n % 7, n]'],
    ['inet', `inet '10.0.0.0' + n`],
  ])('of %s', async (type, value) => {
    const table = await expectSoundSplits(keyed(type, value), { consistency: 'split' });
    expect(table.splitKey).toEqual(['k']);
  });

  it('of a type whose operators are off the search path', async () => {
    const key = keyed('far.citext', `(ARRAY['a', 'B', 'c', 'D'])[n % 4 + 1] || n`);
    await expectSoundSplits(`CREATE SCHEMA far; CREATE EXTENSION citext SCHEMA far; ${key}`, {
      consistency: 'split',
    });
  });

  it('of a constant, a domain over an enum, and a number, none of them copied', async () => {
    await expectSoundSplits(
      `CREATE TYPE state AS ENUM ('new', 'paid', 'done'); CREATE DOMAIN stage AS state;
       CREATE TABLE t (n int, pad text, tenant int, s stage, k int, PRIMARY KEY (tenant, s, k));
       ${filled(`7, (enum_range(NULL::state))[n % 3 + 1], n`)}`,
      { consistency: 'split', columns: ['n', 'pad'] },
    );
  });

  const withTies = (type: string) =>
    `CREATE TABLE t (n int, pad text, k ${type}); ${filled('nullif(n / 70, 0)')}`;

  it('of a named column with NULLs and ties', async () => {
    await expectSoundSplits(`${withTies('int')}; CREATE INDEX ON t (k)`, {
      consistency: 'split',
      splitKey: ['K'],
    });
  });

  it('of a named column whose ties are spelled differently, with no cursors', async () => {
    const sql = `${withTies('numeric')}; UPDATE t SET k = round(k, n % 3); CREATE INDEX ON t (k)`;
    await expectSoundSplits(sql, { consistency: 'split', splitKey: ['k'] }, false);
  });

  it('of a view and of a query', async () => {
    const sql = `${keyed('int', 'n')}; ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base`;
    await expectSoundSplits(sql, { splitKey: ['k'] });
    await expectSoundSplits(sql, {
      splitKey: ['k'],
      select: { by: 'sql', sql: ['TABLE base -- all of it'] },
    });
  });

  it('follow a filter', async () => {
    const sql = `${keyed('int', 'n')}; INSERT INTO t SELECT 0, '', n FROM generate_series(10000, 30000) n`;
    await expectSoundSplits(sql, { filter: ['t.pad <> ', { text: '' }, ' OR false'] });
  });

  it('come from a small part of a large table that was never analysed, also through a view', async () => {
    const database = await databaseWith(`
      CREATE UNLOGGED TABLE t (k int, pad char(700)) WITH (fillfactor = 10, autovacuum_enabled = off);
      INSERT INTO t SELECT n * n, '' FROM generate_series(1, 5000) n; CREATE VIEW v AS TABLE t`);
    const source = await sourceOn(database, {
      splitKey: ['k'],
      initSql: ['SELECT pg_stat_force_next_flush()'],
    });
    const tables = await source.describe([{ table: 't' }, { table: 'v' }]);
    const splits = [await source.split(tables[0]!, 4), await source.split(tables[1]!, 4)];
    await source.close();

    const rowsRead = async () =>
      Number((await database.query(`SELECT seq_tup_read FROM pg_stat_user_tables`))[0].seq_tup_read);
    await expect.poll(rowsRead, { timeout: 60_000 }).toBeGreaterThan(0);
    expect(await rowsRead()).toBeLessThan(1000);
    for (const found of splits) {
      const places = found.slice(0, -1).map(({ range }) => Math.sqrt(Number(range.upTo![0])) / 5000);
      expect(places.map((place) => Math.round(place * 4))).toEqual([1, 2, 3]);
    }
  });
});

describe('splits by page', () => {
  it('are chosen under a snapshot, and are even where most pages are empty', async () => {
    const sql = `${keyed('int', 'n')}; INSERT INTO t SELECT 0, repeat('x', 100), -n FROM generate_series(1, 20000) n;
      DELETE FROM t WHERE n = 0`;
    expect((await expectSoundSplits(sql, {})).notes[0]).toContain('page range');
  });

  it('have no cursors where a filter may change the order', async () => {
    const sql = `CREATE TABLE t (n int, pad text, k int); ${filled('n')}; CREATE INDEX ON t (k)`;
    await expectSoundSplits(sql, { filter: ['k > 0'] }, false);
  });

  it('cover all the partitions of a table with no key', async () => {
    await expectSoundSplits(
      `CREATE TABLE t (n int, pad text, k int) PARTITION BY LIST (k);
       CREATE TABLE a PARTITION OF t FOR VALUES IN (0); CREATE TABLE b PARTITION OF t DEFAULT; ${filled('n % 3')}`,
      {},
      false,
    );
  });

  it('are not used without a snapshot', async () => {
    const database = await databaseWith(`CREATE TABLE t (n int, pad text, k int); ${filled('n')}`);
    const source = await sourceOn(database, { consistency: 'split' });
    const table = await describeOne(source);
    expect(table.isSplittable).toBe(false);
    expect(await source.split(table, 4)).toEqual([{ label: 'all rows', range: {} }]);
  });
});

it.each<{ reader: Partial<Reader>; plan: RegExp }>([
  { reader: {}, plan: /^Tid Range Scan.*\n *TID Cond: \(\(ctid > .* AND \(ctid <= .*$/ },
  {
    reader: { consistency: 'split' },
    plan: /^Index Scan.*\n *Index Cond: \(\(ROW.* > .* AND \(ROW.* <= .*$/,
  },
])('a split is one range for the server, with no sort, under $reader', async ({ reader, plan }) => {
  const database = await databaseWith(
    `CREATE TABLE t (n int, pad text, tenant varchar(9), k int, PRIMARY KEY (tenant, k));
     INSERT INTO t SELECT n, repeat('x', 100), 'one', n FROM generate_series(1, ${ROWS}) n; ANALYZE t`,
  );
  const source = await sourceOn(database, reader);
  const table = await describeOne(source);
  const { sql } = source.explain(table, (await source.split(table, 4))[1]!.range);

  const lines = await database.query(`EXPLAIN ${/^COPY \((.*)\) TO STDOUT/s.exec(sql)![1]}`);
  expect(lines.flatMap(Object.values).join('\n')).toMatch(plan);
});
