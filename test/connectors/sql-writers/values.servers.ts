import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { cellText } from '../../../shared/columns/text.js';
import { batchOf, typeOf, vectorOf } from '../../columns/vectors.js';
import { startServer, type TestServer } from '../../rig/databases.js';
import { openDatabase } from '../../rig/test-database.js';
import { databaseWith } from '../sources.js';
import { checkValues, MARIADB_CASES, MYSQL8_CASES, POSTGRES_CASES, POSTGRES_TYPES } from './value-cases.js';
import { failureOf, requestOf, select, sinkOn, write } from './writers.js';

describe('a value arrives unchanged or is dirty', () => {
  it('in MariaDB', async () => checkValues(await databaseWith('mariadb', 'DO 0'), MARIADB_CASES));

  it('in PostgreSQL, whatever its defaults', async () => {
    const database = await databaseWith('postgres', POSTGRES_TYPES);
    await database.query(`ALTER DATABASE ${database.database} SET TimeZone = 'Asia/Tokyo'`);
    await checkValues(database, POSTGRES_CASES);
  });

  it('in MySQL 8, with local data and without', async () => {
    // The setting is global, so on the shared server it would change under other tests' loads.
    const server = await startServer('mysql8');
    onTestFinished(() => server.stop());
    const database = await server.createDatabase();
    await database.query('ALTER DATABASE CHARACTER SET utf8mb4');
    await checkValues(database, MYSQL8_CASES);
    await database.query('DROP TABLE t; SET GLOBAL local_infile = 1');
    await checkValues(database, MYSQL8_CASES);
  });

  it('in a PostgreSQL database in LATIN1', async () => {
    const server = await databaseWith('postgres', 'SELECT');
    const latin = openDatabase(server, `${server.database}_latin`);
    onTestFinished(() => latin.close());
    await server.query(`CREATE DATABASE ${latin.database} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0`);
    await checkValues(latin, [{ type: 'text', kept: ['é'], dirty: { lacks: ['€'] } }]);
  });
});

describe.each(['mariadb', 'postgres'] as const)('%s', (engine) => {
  it('keeps every digit of random decimals', async () => {
    const shapes = [
      [9, 0],
      [9, 3],
      [18, 1],
      [18, 18],
      [38, 6],
      [38, 30],
    ] as const;
    const names = shapes.map(([precision, scale]) => `decimal(${precision},${scale})`);
    const row = fc.tuple(
      ...shapes.map(([digits]) =>
        fc.bigInt({ min: 1n - 10n ** BigInt(digits), max: 10n ** BigInt(digits) - 1n }),
      ),
    );
    const rows = fc.sample(row, { seed: 1, numRuns: 300 }).map((values, id) => [id, ...values]);
    const columns = ['id int', ...names.map((name, index) => `v${index} ${name}`)].join(', ');
    const database = await databaseWith(engine, `CREATE TABLE t (${columns})`);

    await write(database, {}, columns, rows);

    const textOf = (value: number | bigint, index: number) =>
      cellText(vectorOf(typeOf(names[index]!), [value]), 0);
    expect(await select(database)).toEqual(rows.map(([id, ...values]) => [id, ...values.map(textOf)]));
  });

  it('keeps a value of every byte that is larger than a packet', async () => {
    const database = await databaseWith(
      engine,
      `CREATE TABLE t (v ${engine === 'postgres' ? 'bytea' : 'longblob'})`,
    );
    const value = Buffer.alloc(9_000_000, Buffer.from([...Array(256).keys()]));

    await write(database, {}, 'v binary', [[value]]);

    expect((await database.query('SELECT v FROM t'))[0].v.equals(value)).toBe(true);
  });

  it('finds NULL dirty where it is refused, or is in the key of an upsert', async () => {
    const database = await databaseWith(
      engine,
      'CREATE TABLE t (a int UNIQUE, b int NOT NULL DEFAULT 0, c int)',
    );
    const sink = await sinkOn(database, { write_mode: 'upsert' });
    const request = requestOf('a int, b int, c int');

    const check = sink.createCheck!(await sink.describe(request), request.fields);

    expect(
      check(
        batchOf(request.fields, [
          [1, 1, 1],
          [null, null, null],
        ]),
      ),
    ).toMatchObject([
      { row: 1, column: 0, value: null },
      { row: 1, column: 1, value: null },
    ]);
  });
});

describe('a MariaDB with odd settings, TLS and no local data', () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await startServer('mariadb', {
      tls: true,
      args: ['--local-infile=0', '--max-allowed-packet=20M', '--default-time-zone=+09:00'],
    });
  });
  afterAll(() => server.stop());

  it('changes no value', async () => {
    const database = await server.createDatabase();
    await database.query(
      `SET time_zone = '+00:00', GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,EMPTY_STRING_IS_NULL'`,
    );
    await checkValues(database, MARIADB_CASES);
  });

  it('takes rows of any size up to its packets, and explains a larger one', async () => {
    const database = await server.createDatabase();
    await database.query('CREATE TABLE t (id int, v longtext)');
    const keys = { tls: { mode: 'verify', ca_file: server.caFile } };
    const sizes = [5, 17_000_000, 300_000, 100_000, 100_000, 100_000, 1];

    await write(
      database,
      keys,
      'id int, v string',
      sizes.map((size, id) => [id, 'x'.repeat(size)]),
    );
    const error = await failureOf(write(database, keys, 'id int, v string', [[9, 'x'.repeat(21 * 2 ** 20)]]));

    expect((await select(database, 'SELECT LENGTH(v) FROM t ORDER BY id')).flat().map(Number)).toEqual(sizes);
    expect(error.message).toContain('max_allowed_packet');
  });
});
