import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { describe, expect, it } from 'vitest';
import { useAws } from './aws.js';
import { createDatabase, startServer } from './databases.js';
import { duckdb, pyarrowRead } from './readers.js';
import { scratchFolder } from './scratch.js';

describe.each(['mariadb', 'mysql8', 'postgres'] as const)('the shared %s server', (engine) => {
  it('keeps one session, and gives the last result with exact values', async () => {
    const database = await createDatabase(engine);
    await database.query('CREATE TEMPORARY TABLE t (id BIGINT, price DECIMAL(20, 2), day DATE, n INT)');

    const rows = await database.query(
      `INSERT INTO t VALUES (9007199254740993, 1.10, '2024-02-29', 7); SELECT 1; SELECT * FROM t`,
    );

    expect(rows).toEqual([{ id: '9007199254740993', price: '1.10', day: '2024-02-29', n: 7 }]);
    expect(await database.query('DELETE FROM t; DELETE FROM t')).toEqual([]);
    await database.close();
  });
});

describe.each(['mariadb', 'mysql8', 'postgres'] as const)('a private %s server', (engine) => {
  it('offers verifiable TLS, and keeps its rows through a crash', async () => {
    const server = await startServer(engine, { tls: true });
    const database = await server.createDatabase();
    await database.query('CREATE TABLE t (n INT); INSERT INTO t VALUES (1)');

    await server.kill();
    await server.restart();

    expect(await database.query('SELECT n FROM t')).toEqual([{ n: 1 }]);
    const ssl = { ca: readFileSync(server.caFile!, 'utf8') };
    const client =
      engine === 'postgres'
        ? await new pg.Client({ connectionString: database.url, ssl }).connect()
        : await createConnection({ uri: database.url, ssl });
    await client.end();
    await server.stop();
  });
});

describe('the AWS stand-in', () => {
  it('replaces an endpoint that refuses every call', async () => {
    expect(await (await fetch(process.env.AWS_ENDPOINT_URL!)).text()).toContain('useAws()');

    const bucket = await (await useAws()).createBucket();

    expect(await (await fetch(process.env.AWS_ENDPOINT_URL!)).text()).toContain(bucket);
  });
});

describe('the Parquet readers', () => {
  it('give exact text, in UTC', async () => {
    const file = join(scratchFolder(), 'values.parquet');
    await duckdb(`COPY (SELECT 9007199254740993 AS id, 0.00000001::DECIMAL(20, 8) AS price, [1, NULL] AS list,
      TIMESTAMPTZ '2024-02-29 13:00:00.000001+01' AS seen, 'ab'::BLOB AS bytes) TO '${file}'`);

    const exact = { id: '9007199254740993', price: '0.00000001' };
    expect(await duckdb(`FROM '${file}'`)).toEqual([
      { ...exact, list: [1, null], seen: '2024-02-29 12:00:00.000001+00', bytes: 'ab' },
    ]);
    expect((await pyarrowRead([file])).rows).toEqual([
      { ...exact, list: ['1', null], seen: '2024-02-29 12:00:00.000001', bytes: '6162' },
    ]);
  });
});
