import { describe, expect, it } from 'vitest';
import { TransientError } from '../../../shared/base/errors.js';
import type { Json } from '../../../shared/base/json.js';
import type { Reader } from '../../../shared/contracts/job.js';
import type { TestDatabase } from '../../rig/databases.js';
import { databaseWith, describeOne, readRows, sourceOn } from './sources.js';

async function untilSessionsAre(database: TestDatabase, count: number) {
  const sessions = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sailfan'`;
  const countSessions = async () => (await database.query(sessions.replace('SELECT', 'SELECT 1'))).length;
  await expect.poll(countSessions, { timeout: 60_000 }).toBe(count);
}

describe('a shared snapshot', () => {
  it.each<{ name: string; reader: Partial<Reader> }>([
    { name: 'pages', reader: {} },
    { name: 'keys', reader: { splitKey: ['id'] } },
  ])(
    'keeps the total while transfers run, over four sources and hand-overs, by $name',
    async ({ reader }) => {
      // Spare room keeps an updated row on its page, so that each transfer crosses from one split to another.
      const database =
        await databaseWith(`CREATE TABLE t (id int PRIMARY KEY, balance int) WITH (fillfactor = 20);
      INSERT INTO t SELECT n, 100 FROM generate_series(1, 4000) n`);
      const planner = await sourceOn(database, reader);
      const table = await describeOne(planner);
      const splits = await planner.split(table, 4);
      await planner.close();
      const writer = await database.connect();
      let turn = 0;
      const transfer = () => {
        const [from, to] = [1 + (++turn % 500), 4000 - (turn % 500)];
        return writer.query(
          `UPDATE t SET balance = balance + CASE id WHEN ${to} THEN 7 ELSE -7 END WHERE id IN (${from}, ${to})`,
        );
      };
      let isRunning = true;
      const transfers = (async () => {
        while (isRunning) await transfer();
      })();

      const totalOf = async (snapshotFor: () => Promise<Json | undefined>) => {
        const rows = [];
        for (const { range } of splits) {
          const [snapshot, lane, before] = [await snapshotFor(), await sourceOn(database, reader), turn];
          await expect.poll(() => turn, { timeout: 60_000 }).toBeGreaterThan(before + 2);
          rows.push(...(await readRows(lane, table, range, { snapshot })));
          await lane.close();
        }
        return [rows.length, rows.reduce((sum, [, balance]) => sum + (balance as number), 0)];
      };
      const unshared = await totalOf(async () => undefined);
      let holder = await sourceOn(database);
      let snapshot = await holder.holdSnapshot!();
      const handOver = async () => {
        const former = holder;
        holder = await sourceOn(database);
        snapshot = await holder.holdSnapshot!(snapshot);
        await former.close();
        await untilSessionsAre(database, 1);
        return snapshot;
      };
      const shared = await totalOf(handOver);
      isRunning = false;
      await transfers;

      expect(splits).toHaveLength(4);
      expect(shared).toEqual([4000, 400_000]);
      expect(unshared).not.toEqual([4000, 400_000]);
    },
  );

  it('that is gone is a transient fault, except to a lane that is already in it', async () => {
    const database = await databaseWith('CREATE TABLE t (id int); INSERT INTO t VALUES (1)');
    const [holder, lane] = [await sourceOn(database), await sourceOn(database)];
    const table = await describeOne(lane);
    const snapshot = await holder.holdSnapshot!();
    await readRows(lane, table, {}, { snapshot });
    await holder.close();
    await untilSessionsAre(database, 1);
    await database.query('INSERT INTO t VALUES (2)');

    expect(await readRows(lane, table, {}, { snapshot })).toEqual([[1]]);
    for (const use of [
      async () => readRows(await sourceOn(database), table, {}, { snapshot }),
      async () => (await sourceOn(database)).holdSnapshot!(snapshot),
    ]) {
      await expect(use()).rejects.toEqual(expect.any(TransientError));
      await expect(use()).rejects.toThrow('snapshot no longer exists');
    }
    expect(await readRows(lane, table)).toEqual([[1], [2]]);
  });

  it('is not mistaken for another export with the same id', async () => {
    const database = await databaseWith('CREATE TABLE t (id int)');
    const source = await sourceOn(database);
    const snapshot = { ...((await source.holdSnapshot!()) as object), horizon: '3:3:' };
    await expect(readRows(source, await describeOne(source), {}, { snapshot })).rejects.toThrow(
      'no longer exists',
    );
  });

  it("outlives the server's time limits, and leaves no locks between reads", async () => {
    const database = await databaseWith(`CREATE TABLE t (id int); INSERT INTO t VALUES (1)`);
    await database.query(`ALTER DATABASE ${database.database} SET idle_in_transaction_session_timeout = 200;
      ALTER DATABASE ${database.database} SET statement_timeout = 200`);
    const source = await sourceOn(database, { filter: [`pg_sleep(0.4)::text = ''`] });
    const table = await describeOne(source);
    const snapshot = await source.holdSnapshot!();
    await readRows(source, table, {}, { snapshot });

    await database.query('BEGIN; LOCK t NOWAIT; COMMIT; SELECT pg_sleep(0.3)');
    expect(await readRows(source, table, {}, { snapshot })).toEqual([[1]]);
    await (
      await sourceOn(database)
    ).holdSnapshot!(snapshot);
  });

  const TABLES = `
    CREATE TABLE t (id int, other int); INSERT INTO t VALUES (1);
    CREATE TABLE spare (id int, other int); INSERT INTO spare VALUES (2);
    CREATE TABLE p (id int, other int) PARTITION BY LIST (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1);
    CREATE VIEW inner_view AS TABLE p; CREATE VIEW v AS TABLE inner_view; CREATE MATERIALIZED VIEW m AS SELECT id FROM t`;

  async function readAfter(change: string, name: string, reader: Partial<Reader> = {}) {
    const database = await databaseWith(TABLES);
    const source = await sourceOn(database, { columns: ['id'], ...reader });
    const table = reader.select ? await source.describeQuery() : await describeOne(source, name);
    const snapshot = await source.holdSnapshot!();
    await database.query(change);
    return readRows(source, table, {}, { snapshot });
  }

  it.each<[string, string, Partial<Reader>?]>([
    ['TRUNCATE t', 't'],
    ['ALTER TABLE t ALTER other TYPE bigint', 't'],
    ['ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t', 't'],
    ['DROP TABLE t CASCADE; CREATE TABLE t (id int)', 't'],
    ['TRUNCATE p1', 'p'],
    ['DROP TABLE p1', 'p'],
    ['ALTER TABLE p DETACH PARTITION p1', 'p'],
    ['ALTER TABLE p ATTACH PARTITION spare FOR VALUES IN (2)', 'p'],
    ['TRUNCATE p1', 'v'],
    ['REFRESH MATERIALIZED VIEW m', 'm'],
    ['TRUNCATE p1', 'a query', { select: { by: 'sql', sql: ['TABLE v'] } }],
    ['TRUNCATE spare', 't', { filter: ['id < (SELECT max(id) FROM spare)'] }],
  ])('fails for good after %s, reading %s', async (change, name, reader) => {
    await expect(readAfter(change, name, reader)).rejects.toMatchObject({
      name: 'SourceChangedError',
      message: expect.stringContaining('was truncated, rewritten'),
    });
  });

  it('is not troubled by a new partition, or by changes to other tables', async () => {
    const change = 'CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (2); TRUNCATE t';
    expect(await readAfter(change, 'v')).toEqual([[1]]);
  });
});
