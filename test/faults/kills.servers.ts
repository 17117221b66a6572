import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createDatabase, startServer } from '../rig/databases.js';
import { copyOf, createOrders, killedAt, until } from './shop.js';

async function killAfterFirstReceipt(copy): Promise<string> {
  const { signal } = await copy.run(killedAt(1, '/receipts/'));
  expect(signal).toBe('SIGKILL');
  return readdirSync(`${copy.warehouse}/.sailfan/runs`)[0];
}

describe('kill -9', () => {
  it('at each change to the warehouse leaves old rows or new, and blocks no later run', async () => {
    const db = await createDatabase('mariadb');
    onTestFinished(() => db.close());
    await createOrders(db, 1000);
    const copy = copyOf(db, { reader: { reader_parallelism_num: 2 }, writer: { partition: 'dt=1' } });
    await copy.run();

    const seen = [];
    let amount = 1;
    for (let moment = 1; ; moment++) {
      await db.query(`UPDATE orders SET amount = ${++amount}`);
      const { signal } = await copy.run(killedAt(moment));
      if (signal === null) break;
      // Between the two renames of a swap the partition is absent.
      const totals = readdirSync(copy.folder).length === 0 ? undefined : await copy.totals();
      if (totals) expect([1000 * (amount - 1), 1000 * amount]).toContain(totals.amount);
      if (totals) expect(totals).toMatchObject({ rows: 1000, ids: 1000 });
      seen.push(totals && (totals.amount === 1000 * amount ? 'new' : 'old'));

      expect((await copy.run()).status).toBe(0);
      expect(await copy.totals()).toEqual({ rows: 1000, ids: 1000, amount: 1000 * amount });
    }
    expect(seen.length).toBeGreaterThanOrEqual(12);
    expect(seen).toEqual(expect.arrayContaining(['old', undefined, 'new']));
  });

  it('is resumed without reading again the lanes that had ended', async () => {
    const db = await createDatabase('mariadb');
    onTestFinished(() => db.close());
    await createOrders(db, 1000);
    // The view makes the last rows wait for a lock, so that one lane ends and the other does not.
    await db.query(`
      CREATE VIEW held AS SELECT *, IF(id > 990, GET_LOCK(DATABASE(), 100), 1) AS unlocked FROM orders;
      SELECT GET_LOCK(DATABASE(), 0)`);
    const copy = copyOf(db, { table: 'held', reader: { reader_parallelism_num: 2, split_pk: 'id' } });
    const runId = await killAfterFirstReceipt(copy);

    await db.query('SELECT RELEASE_LOCK(DATABASE()); UPDATE orders SET amount = 2');
    const { status, json } = await copy.resume(runId);
    expect([status, json.runId, json.rows.read]).toEqual([0, runId, 1000]);
    expect(
      await copy.query(
        'count(*)::INT AS n, arg_min(amount, id)::INT AS first, arg_max(amount, id)::INT AS last',
      ),
    ).toEqual([{ n: 1000, first: 1, last: 2 }]);
  });

  it('is not resumed on a table that has been truncated since, which the next run copies', async () => {
    const db = await createDatabase('mariadb');
    onTestFinished(() => db.close());
    await createOrders(db, 1000);
    await db.query(`
      CREATE VIEW held AS SELECT *, IF(id > 990, GET_LOCK(DATABASE(), 100), 1) AS unlocked FROM orders;
      SELECT GET_LOCK(DATABASE(), 0)`);
    const copy = copyOf(db, { table: 'held', reader: { reader_parallelism_num: 2, split_pk: 'id' } });
    const runId = await killAfterFirstReceipt(copy);

    await db.query(`SELECT RELEASE_LOCK(DATABASE()); TRUNCATE orders; INSERT INTO orders VALUES (1, 5, '')`);
    const { status, json } = await copy.resume(runId);
    expect([status, json.errorName, json.isResumable]).toEqual([1, 'SourceChangedError', false]);
    expect(await copy.totals()).toBeUndefined();
    expect((await copy.run()).status).toBe(0);
    expect(await copy.totals()).toEqual({ rows: 1, ids: 1, amount: 5 });
  });

  it('is resumed from a new PostgreSQL snapshot, with no row of the old one', async () => {
    const db = await createDatabase('postgres');
    onTestFinished(() => db.close());
    await createOrders(db, 1000);
    // As above, the last rows wait for a lock. The function is stable so that planning does not call it.
    await db.query(`
      CREATE FUNCTION wait() RETURNS INT STABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 1; END';
      CREATE VIEW held AS SELECT *, CASE WHEN id > 990 THEN wait() END AS unlocked FROM orders;
      SELECT pg_advisory_lock(1)`);
    const copy = copyOf(db, { table: 'held', reader: { reader_parallelism_num: 2, split_pk: 'id' } });
    const runId = await killAfterFirstReceipt(copy);

    await db.query('SELECT pg_advisory_unlock(1); UPDATE orders SET amount = 2');
    const { status, json } = await copy.resume(runId);
    expect([status, json.rows.read]).toEqual([0, 1000]);
    expect(await copy.totals()).toEqual({ rows: 1000, ids: 1000, amount: 2000 });
  });
});

describe.each(['mariadb', 'postgres'] as const)('a read of %s', (engine) => {
  const ROWS = 150_000;
  const slow = {
    common: { reader_transport_channel_speed_record: 25_000 },
    reader: { reader_parallelism_num: 2, consistency: 'split' },
  };
  const whole = { rows: ROWS, ids: ROWS, amount: ROWS };
  const readers = (db) =>
    db.query(
      engine === 'postgres'
        ? "SELECT pid AS id FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%COPY%' AND pid <> pg_backend_pid()"
        : "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND command = 'Execute' AND info LIKE '%note%' AND info NOT LIKE '%information_schema%'",
    );

  it('goes on after its connections are killed, again and again', async () => {
    const db = await createDatabase(engine);
    onTestFinished(() => db.close());
    await createOrders(db, ROWS);
    const copy = copyOf(db, slow);
    const { ended, says } = await copy.start();
    await says(/Run /);
    let hasEnded = false;
    void ended.then(() => (hasEnded = true));
    for (let kills = 0; kills < 3 && !hasEnded; kills++) {
      await until(async () => hasEnded || (await readers(db)).length > 0);
      await sleep(200);
      for (const { id } of await readers(db)) {
        await db
          .query(engine === 'postgres' ? `SELECT pg_terminate_backend(${id})` : `KILL ${id}`)
          .catch(() => {});
      }
    }
    const { status, json, stderr } = await ended;
    expect(stderr).toMatch(/tries again/);
    expect([status, json.rows]).toMatchObject([0, { read: ROWS, written: ROWS, dirty: 0 }]);
    expect(await copy.totals()).toEqual(whole);
  });

  it('goes on after the server restarts', async () => {
    const server = await startServer(engine);
    onTestFinished(() => server.stop());
    const db = await server.createDatabase();
    await createOrders(db, ROWS);
    await server.restart();
    const copy = copyOf(db, slow);
    const { ended, says } = await copy.start();
    await says(/Run /);
    await until(async () => (await readers(db)).length > 0);
    await server.kill();
    await says(/tries again/);
    await server.restart();
    expect((await ended).json.rows).toMatchObject({ read: ROWS, written: ROWS, dirty: 0 });
    expect(await copy.totals()).toEqual(whole);
  });
});
