import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import type { Source, SourceTable } from '../../../shared/contracts/source.js';
import { rowsOf } from '../../columns/vectors.js';
import { startServer, type TestDatabase, type TestServer } from '../../rig/databases.js';
import {
  databaseWith,
  describeOne,
  idsOf,
  NEVER,
  readRows,
  readSplits,
  sequence,
  sourceOn,
  upTo,
} from '../sources.js';

const ROWS = 42_000;

/** A key's columns, and their values for the row numbered `seq`. */
const LARGE_KEYS: [name: string, columns: string, values: string, key?: string][] = [
  [
    'ids with gaps and an outlier',
    'k BIGINT UNSIGNED',
    'IF(seq = 1, 18446744073709551615, IF(seq % 10 = 0, seq * 1000000000000, seq))',
  ],
  ['a constant first column', 'k INT, n INT', '7, seq', 'k, n'],
  [
    'a skewed first column',
    'k VARCHAR(9), n INT',
    "IF(seq % 10 = 0, CONCAT('t', seq % 70), IF(seq % 2, 'big', 'BIG')), seq",
    'k, n DESC',
  ],
  [
    'an ENUM out of spelling order',
    "k ENUM('new','paid','done'), n INT",
    "IF(seq % 9 = 0, 'new', IF(seq % 9 = 1, 'paid', 'done')), seq",
    'k, n',
  ],
  [
    'text that ignores case',
    'k VARCHAR(60) COLLATE utf8mb4_general_ci',
    "CONCAT(ELT(seq % 5 + 1, 'é', 'User_', 'user_', 'USER_', 'Ж'), MD5(seq))",
  ],
  [
    'text in another character set',
    'k VARCHAR(20) CHARSET gbk',
    "CONCAT(ELT(seq % 4 + 1, '中', '啊', '文', '中'), seq)",
  ],
  ['bytes', 'k BINARY(16)', 'UNHEX(MD5(seq))'],
  [
    'times with a zero date',
    'k DATETIME(6)',
    "IF(seq = 1, '0000-00-00', '2024-01-01' + INTERVAL seq * seq MICROSECOND)",
  ],
  ['decimals', 'k DECIMAL(30,4)', 'seq * seq / 7 - 1000'],
  ['doubles of every size', 'k DOUBLE', 'POW(1.01, seq) * IF(seq % 9, 1, -1)'],
  ['durations', 'k TIME(2)', 'SEC_TO_TIME(seq / 4 - 2000)'],
  ['UUIDs', 'k UUID', "CONCAT(LEFT(MD5(seq), 12), '4', MID(MD5(seq), 14, 3), 'a', RIGHT(MD5(seq), 15))"],
];

function keyedSql(
  engine: 'mariadb' | 'mysql8',
  [, columns, values, key = 'k']: (typeof LARGE_KEYS)[number],
  rowCount = ROWS,
) {
  return `SET sql_mode = ''; CREATE TABLE t (id INT, ${columns}, pad CHAR(100) DEFAULT '', PRIMARY KEY (${key})) CHARSET utf8mb4;
    INSERT INTO t SELECT seq, ${values}, REPEAT('x', 100) FROM ${sequence(engine, rowCount)}`;
}

async function expectEvenIndexRanges(
  database: TestDatabase,
  source: Source,
  table: SourceTable,
  rowCount = ROWS,
) {
  const shares = [];
  for (const { range } of await source.split(table, 4)) {
    const [plan] = await database.query(`EXPLAIN ${source.explain(table, range).sql}`);
    expect(plan.type).toBe('range');
    expect(plan.Extra ?? '').not.toMatch(/filesort/);
    shares.push(await readRows(source, table, range));
  }
  const ids = idsOf(shares.flat());
  expect([ids.length, new Set(ids).size, shares.length]).toEqual([rowCount, rowCount, 4]);
  expect(Math.max(...shares.map((rows) => rows.length))).toBeLessThan(rowCount * 0.45);
}

describe('splitting a large table', () => {
  // The server's counters must count these tests alone.
  let server: TestServer;
  beforeAll(async () => void (server = await startServer('mariadb')));
  afterAll(() => server.stop());

  async function tableWith(sql: string) {
    const database = await server.createDatabase();
    await database.query(sql);
    return database;
  }

  async function counted<T>(database: TestDatabase, work: () => Promise<T>) {
    const counters = async () => {
      const rows = await database.query(
        "SHOW GLOBAL STATUS WHERE Variable_name REGEXP '^(Handler_read_(first|key|last|next|prev)|Rows_read|Questions)$'",
      );
      const sum = (pattern: RegExp) =>
        rows
          .filter((row) => pattern.test(row.Variable_name))
          .reduce((all, row) => all + Number(row.Value), 0);
      return { reads: Math.max(sum(/^Handler/), sum(/^Rows/)), queries: sum(/^Questions/) };
    };
    const before = await counters();
    const result = await work();
    const after = await counters();
    return { result, reads: after.reads - before.reads, queries: after.queries - before.queries - 1 };
  }

  it.each(LARGE_KEYS)('is even, and reads few rows, with %s', async (...key) => {
    const database = await tableWith(`${keyedSql('mariadb', key)}; ANALYZE TABLE t`);
    const source = await sourceOn(database, { columns: ['id'] });
    const table = { ...(await describeOne(source)), estimatedRows: ROWS };

    expect((await counted(database, () => source.split(table, 4))).reads).toBeLessThan(ROWS / 20);
    await expectEvenIndexRanges(database, source, table);
  });

  it.each([0, 2, 3, 7].map((place) => LARGE_KEYS[place]!))('is even on MySQL 8 with %s', async (...key) => {
    const database = await databaseWith('mysql8', keyedSql('mysql8', key, 5000));
    const source = await sourceOn(database, { columns: ['id'] });
    // Loading a table that is really large would take long under emulation.
    await expectEvenIndexRanges(
      database,
      source,
      { ...(await describeOne(source)), estimatedRows: ROWS },
      5000,
    );
  });

  const plain = (rowCount: number, options = '') =>
    `CREATE TABLE t (id BIGINT PRIMARY KEY, k INT, day INT, pad CHAR(100), KEY (k), KEY (day)) ${options};
     INSERT INTO t SELECT seq, IF(seq % 10 < 7, NULL, seq % 3), seq DIV 1000, 'x' FROM seq_1_to_${rowCount}`;

  it('makes hundreds of splits in few queries, and one in none', async () => {
    const database = await tableWith(plain(200_000));
    const source = await sourceOn(database);
    const table = await describeOne(source);
    const many = await counted(database, () => source.split(table, 300));

    expect(many.result.length).toBeGreaterThan(290);
    expect(many.reads).toBeLessThan(10_000);
    expect(many.queries).toBeLessThan(150);
    expect((await counted(database, () => source.split(table, 1))).queries).toBe(0);
  });

  it('breaks the ties of a named column, mostly NULL, by the primary key', async () => {
    const database = await tableWith(plain(ROWS));
    const source = await sourceOn(database, { splitKey: ['K'] });
    const table = await describeOne(source);

    expect(table.splitKey).toEqual(['k', 'id']);
    await expectEvenIndexRanges(database, source, table);
  });

  it.each([
    { name: 'the key', filter: 'id > 21000', rowCount: 21_000 },
    { name: 'another index', filter: 'day BETWEEN 3 AND 4', rowCount: 2000 },
  ])('shares out the rows that pass a filter on $name', async ({ filter, rowCount }) => {
    const database = await tableWith(plain(ROWS));
    const source = await sourceOn(database, { filter: [filter] });
    const { reads } = await counted(database, async () =>
      expectEvenIndexRanges(database, source, await describeOne(source), rowCount),
    );
    expect(reads).toBeLessThan(rowCount + ROWS * 0.6);
  });

  it('does not believe statistics that claim no rows', async () => {
    const database = await tableWith(
      `${plain(60_000, 'STATS_AUTO_RECALC = 0')}; UPDATE t SET id = 1e18 WHERE id = 60000`,
    );
    await database.query('FLUSH TABLES');
    await server.restart();
    const [{ TABLE_ROWS }] = await database.query(
      'SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()',
    );
    const source = await sourceOn(database);
    const table = await describeOne(source);
    const shares = (await readSplits(source, table, 4)).map((rows) => rows.length);

    expect(TABLE_ROWS).toBe('0');
    expect(table.estimatedRows).toBeGreaterThan(20_000);
    expect(shares.reduce((sum, share) => sum + share)).toBe(60_000);
    expect(Math.max(...shares)).toBeLessThan(27_000);
  });

  it('splits a view on the index beneath it', async () => {
    const database = await tableWith(`${plain(ROWS)}; CREATE VIEW v AS SELECT id, pad FROM t`);
    const source = await sourceOn(database, { splitKey: ['id'] });
    await expectEvenIndexRanges(database, source, await describeOne(source, 'v'));
  });

  it('describes hundreds of tables in a few queries, and reads a tiny one in one', async () => {
    const names = upTo(300).map((number) => ({ table: `t${number}` }));
    const database = await tableWith(
      names.map(({ table }) => `CREATE TABLE ${table} (id INT PRIMARY KEY) ENGINE MyISAM`).join(';'),
    );
    const source = await sourceOn(database);
    await source.listTables();
    const described = await counted(database, () => source.describe(names));

    expect(described.queries).toBeLessThan(10);
    expect((await counted(database, () => readRows(source, described.result[0]!))).queries).toBe(1);
  });

  it('goes on from its last key in a new query when one has run for 30 seconds', async () => {
    const database = await tableWith(plain(ROWS).replace("'x'", "REPEAT('x', 100)"));
    const source = await sourceOn(database);
    const table = await describeOne(source);
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());

    const rows = [];
    for await (const batch of source.read(table, {}, { signal: NEVER })) {
      if (rows.length === 0) {
        await database.query(`INSERT INTO t (id) VALUES (0), (${ROWS + 1})`);
        vi.setSystemTime(Date.now() + 31_000);
      }
      rows.push(...rowsOf(batch));
    }
    // Only a second query sees the row that came later.
    expect(idsOf(rows)).toEqual(upTo(ROWS + 1));
  });
});

describe.each(['mariadb', 'mysql8'] as const)('small tables on %s', (engine) => {
  it.each([
    {
      name: 'text that ignores case',
      type: 'VARCHAR(9) COLLATE utf8mb4_general_ci',
      keys: ["'a1'", "'B2'", "'c3'", "'D4'", "'é5'", "'o''6'"],
    },
    {
      name: 'the limits of a type',
      type: 'BIGINT UNSIGNED',
      keys: ['0', '9007199254740993', '9223372036854775808', '18446744073709551615'],
    },
    { name: 'an ENUM', type: "ENUM('new','paid','done')", keys: ["'wrong'", "'new'", "'paid'", "'done'"] },
    { name: 'a SET', type: "SET('z','b','a')", keys: ["''", "'z'", "'b,a'", "'a'"] },
    { name: 'bits', type: 'BIT(64)', keys: ['0', '49', '9223372036854775808', '18446744073709551615'] },
    { name: 'years', type: 'YEAR', keys: ['0', '1901', '2000', '2155'] },
    {
      name: 'unreal dates',
      type: 'DATE',
      keys: ["'0000-00-00'", "'2024-00-00'", "'2024-02-31'", "'2024-03-01'"],
    },
    {
      name: 'instants',
      type: 'TIMESTAMP(6)',
      keys: ["'0000-00-00'", "'1970-01-02'", "'2024-03-10 02:30:00.000001'", "'2024-03-10 02:30:00.000002'"],
    },
    {
      name: 'text with no UTF-8 form',
      type: 'VARCHAR(4) COLLATE cp1250_bin',
      keys: ["X'3F'", "X'81'", "X'83'", "X'5C7831'", "X'8A'"],
    },
    { name: 'rounded floats', type: 'FLOAT(7,2)', keys: ['-0.1', '0.1', '0.11', '12345.67'] },
  ])('give each row its own split, with a key of $name', async ({ type, keys }) => {
    const database = await databaseWith(
      engine,
      `SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id INT, k ${type} NOT NULL, UNIQUE (k));
       INSERT INTO t VALUES ${keys.map((key, row) => `(${row + 1}, ${key})`)}`,
    );
    const source = await sourceOn(database, { columns: ['id'] });
    const splits = await readSplits(source, await describeOne(source), 9);

    expect(splits.map((rows) => rows.length)).toEqual(keys.map(() => 1));
    expect(idsOf(splits.flat())).toEqual(upTo(keys.length));
  });

  it.each(['KEY (k)', 'CHECK (id > 0)'])('give NULLs and repeats once, with %s', async (index) => {
    const sql = `CREATE TABLE t (id INT, k INT, ${index}); INSERT INTO t VALUES (1, NULL), (2, NULL), (3, 5), (4, 5), (5, 5), (6, 5), (7, 9)`;
    const source = await sourceOn(await databaseWith(engine, sql), { splitKey: ['k'] });
    expect((await readSplits(source, await describeOne(source), 4)).map(idsOf)).toEqual([
      [1, 2],
      [3, 4, 5, 6],
      [7],
    ]);
  });
});

describe('tables of other kinds', () => {
  it.each([
    { name: 'partitions', rest: ', PRIMARY KEY (id)) PARTITION BY HASH (id) PARTITIONS 3' },
    { name: 'history', rest: ', PRIMARY KEY (id)) WITH SYSTEM VERSIONING' },
    { name: 'a key of prefixes', rest: ', PRIMARY KEY (k(6)))' },
    { name: 'a hashed key', rest: ', PRIMARY KEY (id)) ENGINE MEMORY' },
    { name: 'an ignored index', rest: ', PRIMARY KEY (id), KEY (k) IGNORED)', splitKey: ['k'] },
    {
      name: 'a unique index that may hold NULL',
      rest: ', n INT, PRIMARY KEY (id), UNIQUE (n, k))',
      splitKey: ['n', 'k'],
    },
  ])('are split evenly with $name', async ({ rest, splitKey }) => {
    const sql = `CREATE TABLE t (id INT, k VARCHAR(40)${rest}; INSERT INTO t (id, k) SELECT seq, MD5(seq) FROM seq_1_to_40`;
    const source = await sourceOn(await databaseWith('mariadb', sql), { splitKey });
    const splits = await readSplits(source, await describeOne(source), 4);

    expect(splits.map((rows) => rows.length)).toEqual([10, 10, 10, 10]);
    expect(idsOf(splits.flat())).toEqual(upTo(40));
  });
});
