import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { seededRandom } from '../engine/scheduler.js';
import { startServer, createDatabase } from '../rig/databases.js';
import { copyOf, createOrders, killedAt, until } from './shop.js';

/** Repeats `work` on sessions of its own until the returned function is called. */
async function keepWriting(db, sessionCount, work) {
  let isStopped = false;
  const sessions = await Promise.all(Array.from({ length: sessionCount }, () => db.connect()));
  const writers = sessions.map(async (session, index) => {
    const random = seededRandom(index);
    while (!isStopped) await work(session, random, index);
  });
  return () => ((isStopped = true), Promise.all(writers));
}

it('a four-lane PostgreSQL copy sums to the constant while transfers run', async () => {
  const db = await createDatabase('postgres');
  onTestFinished(() => db.close());
  await createOrders(db, 40_000);
  const stop = await keepWriting(db, 1, (session, random) => {
    const [from, to] = [random(), random()].map((share) => 1 + Math.floor(share * 40_000));
    return session.query(`BEGIN; UPDATE orders SET amount = amount - 7 WHERE id = ${from};
      UPDATE orders SET amount = amount + 7 WHERE id = ${to}; COMMIT`);
  });
  const copy = copyOf(db, { reader: { reader_parallelism_num: 4 } });
  for (let run = 0; run < 3; run++) {
    expect((await copy.run()).json.lanes).toHaveLength(4);
    expect(await copy.totals()).toEqual({ rows: 40_000, ids: 40_000, amount: 40_000 });
  }
  await stop();
  expect(await copy.query('max(amount) > 1 AS moved')).toEqual([{ moved: true }]);
});

it.each([
  { engine: 'mariadb', column: 'id' },
  { engine: 'mariadb', column: 'at' },
  { engine: 'postgres', column: 'id' },
  { engine: 'postgres', column: 'at' },
] as const)(
  'incremental runs on $column of $engine, some killed, end equal to the source',
  async ({ engine, column }) => {
    // A server of its own, since a run waits for every open transaction, those of other tests too.
    const server = await startServer(engine);
    onTestFinished(() => server.stop());
    const db = await server.createDatabase();
    const [serial, time] =
      engine === 'postgres' ? ['BIGSERIAL', 'TIMESTAMPTZ(0)'] : ['BIGINT AUTO_INCREMENT', 'TIMESTAMP'];
    await db.query(
      `CREATE TABLE orders (id ${serial} PRIMARY KEY, amount BIGINT, at ${time} NOT NULL DEFAULT now())`,
    );
    const stop = await keepWriting(db, 3, async (session, random, index) => {
      await session.query('BEGIN; INSERT INTO orders (amount) VALUES (1), (2)');
      await sleep(index === 0 ? 1500 * random() : 20);
      await session.query(random() < 0.1 ? 'ROLLBACK' : 'COMMIT');
    });

    const copy = copyOf(db, { reader: { incremental: { column } } });
    for (const path of ['/receipts/', '/manifests/', '/decisions/', '.parquet', '/outcomes/']) {
      // A run that finds no new rows ends without coming to most of these.
      await until(async () => {
        const { signal, status, stderr } = await copy.run(killedAt(1, path));
        expect(status ?? signal, stderr).toBeOneOf([0, 'SIGKILL']);
        return signal;
      });
    }
    await stop();
    // A time mark stays short of the current second, and PostgreSQL rounds to the nearest.
    await sleep(2100);
    expect((await copy.run()).status).toBe(0);

    const [{ rows, amount }] = await db.query('SELECT COUNT(*) AS "rows", SUM(amount) AS amount FROM orders');
    expect(await copy.totals()).toEqual({ rows: Number(rows), ids: Number(rows), amount: Number(amount) });
  },
);
