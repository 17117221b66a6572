import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { TransientError } from '../../../shared/base/errors.js';
import { MAX_ROW_BYTES } from '../../../shared/contracts/source.js';
import { rowsOf } from '../../columns/vectors.js';
import { startServer, type TestDatabase, type TestServer } from '../../rig/databases.js';
import { relayTo } from './relay.js';
import { databaseWith, describeOne, loginFor, NEVER, readRows, sourceOn } from './sources.js';

/** 300 MB of rows that take no space on the server. */
const FLOOD = `CREATE VIEW t AS SELECT n, repeat('x', 100000) AS pad FROM generate_series(1, 3000) n`;
const OURS = `FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sailfan'`;

async function startReading(database: TestDatabase) {
  const source = await sourceOn(database);
  const batches = source.read(await describeOne(source), {}, { signal: NEVER })[Symbol.asyncIterator]();
  let rowCount = (await batches.next()).value.rowCount;
  return async () => {
    for (let next = await batches.next(); !next.done; next = await batches.next())
      rowCount += next.value.rowCount;
    return rowCount;
  };
}

describe('a read', () => {
  it('holds the server back while its consumer stalls', async () => {
    const database = await databaseWith(FLOOD);
    const finish = await startReading(database);
    await sleep(1500);
    expect(await database.query(`SELECT state ${OURS}`)).toEqual([{ state: 'active' }]);
    expect(await finish()).toBe(3000);
  });

  it('whose backend is terminated is a transient fault, never an end', async () => {
    const database = await databaseWith(FLOOD);
    const finish = await startReading(database);
    await database.query(`SELECT pg_terminate_backend(pid) ${OURS}`);
    await expect(finish()).rejects.toThrow(TransientError);
  });

  it('that fails after good rows says so without quoting a value', async () => {
    const database =
      await databaseWith(`CREATE TABLE raw AS SELECT n::text AS s FROM generate_series(1, 50000) n;
      INSERT INTO raw VALUES ('4111-1111'); CREATE VIEW t AS SELECT s::int FROM raw`);
    const source = await sourceOn(database);
    const error = await readRows(source, await describeOne(source)).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'SailfanError', message: expect.stringContaining('SQLSTATE 22P02') });
    expect(error.message).not.toContain('4111-1111');
    expect(await readRows(source, await describeOne(source, 'raw'))).toHaveLength(50_001);
  });

  it('that meets silence gives up, and leaves no query running', async () => {
    const database = await databaseWith(`CREATE VIEW t AS SELECT pg_sleep(600)::text AS s`);
    const table = await describeOne(await sourceOn(database));
    await expect(readRows(await sourceOn(database, { timeoutSeconds: 1 }), table)).rejects.toThrow(
      'sent nothing for 1 seconds',
    );
    await expect
      .poll(() => database.query(`SELECT 1 ${OURS} AND state = 'active'`), { timeout: 60_000 })
      .toEqual([]);
  });

  it("shows the server's words for a bad literal, and not for an exception that a function raises", async () => {
    const database = await databaseWith(`CREATE TABLE t AS SELECT 4111 AS n;
      CREATE FUNCTION tell(n int) RETURNS boolean LANGUAGE plpgsql
        AS 'BEGIN RAISE insufficient_privilege USING MESSAGE = n || ''-secret''; END'`);
    await expect(describeOne(await sourceOn(database, { filter: [`n = 'ten'`] }))).rejects.toThrow(
      'integer: "ten"',
    );
    const source = await sourceOn(database, { filter: ['tell(n)'] });
    await expect(readRows(source, await describeOne(source))).rejects.toThrow(
      /^(?!.*secret).*SQLSTATE 42501/,
    );
  });

  it('cannot write, nor can init_sql', async () => {
    const database = await databaseWith(`CREATE SEQUENCE s; CREATE TABLE t AS SELECT 1 AS n`);
    const source = await sourceOn(database, { filter: [`nextval('s') > 0`] });
    await expect(readRows(source, await describeOne(source))).rejects.toThrow('read-only transaction');
    await expect(describeOne(await sourceOn(database, { initSql: ['DELETE FROM t'] }))).rejects.toThrow(
      'read-only transaction',
    );
  });

  it('takes a row of 20 MB whole, and names one that is over the limit', async () => {
    const database = await databaseWith(`CREATE TABLE t (body text, id int PRIMARY KEY);
      INSERT INTO t VALUES ('a', 1), (repeat('0123456789', 2000000), 2), ('b', 3), (repeat('x', ${MAX_ROW_BYTES}), 4)`);
    const source = await sourceOn(database);
    const table = await describeOne(source);
    const bodies: unknown[] = [];
    const read = async () => {
      for await (const batch of source.read(table, {}, { signal: NEVER }))
        bodies.push(...rowsOf(batch).map(([body]) => body));
    };
    await expect(read()).rejects.toThrow('The row of public.t with id = 4 is larger than the limit');
    expect(bodies.join() === `a,${'0123456789'.repeat(2_000_000)},b`).toBe(true);
  });

  it('of a tiny table takes two round trips, and 300 tables are described in four', async () => {
    const tables = Array.from({ length: 300 }, (_, index) => `CREATE TABLE t${index} (n int)`);
    const database = await databaseWith(tables.join(';'));
    let queryCount = 0;
    const { port } = await relayTo(database, {
      onRequest: (bytes) => (queryCount += Number(bytes.toString('latin1', 0, 1) === 'Q')),
    });
    const source = await sourceOn({ ...database, port });
    const snapshot = await (await sourceOn(database)).holdSnapshot!();

    const described = await source.describe(tables.map((_, index) => ({ table: `t${index}` })));
    expect(queryCount).toBe(4);
    for (const table of described)
      await readRows(source, table, (await source.split(table, 1))[0]!.range, { snapshot });
    expect(queryCount).toBe(4 + 1 + 2 * 300);
  });
});

describe('a login', () => {
  it('that is refused gets one fresh try, and no password is shown', async () => {
    const database = await databaseWith('CREATE TABLE t (n int)');
    const tries: unknown[] = [];
    const withPasswords = (...passwords: string[]) =>
      sourceOn(
        database,
        {},
        {
          login: async (_, options) => (
            tries.push(options?.fresh),
            { user: database.user, password: passwords.shift()! }
          ),
        },
      );

    await describeOne(await withPasswords('stale-secret', database.password));
    const error = await describeOne(await withPasswords('', 'stale-secret')).catch((thrown) => thrown);
    expect(tries).toEqual([undefined, true, undefined, true]);
    expect(error).toMatchObject({
      name: 'SailfanError',
      message: expect.stringContaining('refused the login'),
    });
    expect(error.message).not.toContain('stale-secret');
  });

  it('that finds too many connections is a transient fault, and a missing database is not', async () => {
    const database = await databaseWith('CREATE TABLE t (n int)');
    const login = await loginFor(database, 't');
    await database.query(`ALTER ROLE ${login.user} CONNECTION LIMIT 0`);
    await expect(describeOne(await sourceOn(login))).rejects.toThrow(TransientError);
    await expect(describeOne(await sourceOn(database, { database: 'absent' }))).rejects.toMatchObject({
      name: 'InvalidJobError',
    });
  });

  it('does not fall back to clear text', async () => {
    const source = await sourceOn(await databaseWith('SELECT'), {}, { tls: { mode: 'verify' } });
    await expect(source.listTables()).rejects.toThrow('does not offer TLS');
  });
});

describe('a server with its own authority', () => {
  let server: TestServer;
  let database: TestDatabase;
  const trusting = () => ({ tls: { mode: 'verify', ca: readFileSync(server.caFile!, 'utf8') } }) as const;

  beforeAll(async () => {
    server = await startServer('postgres', { tls: true, args: ['--listen_addresses=127.0.0.1,127.0.0.2'] });
    database = await server.createDatabase();
    await database.query(
      `${FLOOD}; CREATE VIEW secure AS SELECT ssl, n FROM pg_stat_ssl, generate_series(1, 50000) n WHERE pid = pg_backend_pid()`,
    );
  });
  afterAll(() => server.stop());

  it('is read over TLS once that authority is trusted', async () => {
    const source = await sourceOn(database, {}, trusting());
    const rows = await readRows(source, await describeOne(source, 'secure'));
    expect([rows.length, rows.at(-1)]).toEqual([50_000, [true, 50_000]]);
  });

  it('is refused for good without it, or under a name that its certificate lacks', async () => {
    const failure = { name: 'SailfanError', message: expect.stringMatching(/^TLS with .* failed/) };
    await expect(
      (await sourceOn(database, {}, { tls: { mode: 'verify' } })).listTables(),
    ).rejects.toMatchObject(failure);
    await expect(
      (await sourceOn({ ...database, host: '127.0.0.2' }, {}, trusting())).listTables(),
    ).rejects.toMatchObject(failure);
  });

  it('gives transient faults while it crashes and is down', async () => {
    const finish = await startReading(database);
    await server.kill();
    await expect(finish()).rejects.toThrow(TransientError);
    await expect((await sourceOn(database)).listTables()).rejects.toThrow(TransientError);
  });
});
