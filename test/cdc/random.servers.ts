import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { killedAt } from '../faults/shop.js';
import { Mirror, startLoggingServer } from './mirror.js';

const TABLES = ['a', 'b', 'c', 'd'];
const ROUND_COUNT = 6;

const table = fc.constantFrom(...TABLES);
const id = fc.integer({ min: 1, max: 12 });
const statement = fc.oneof(
  fc
    .tuple(table, id, fc.nat(99))
    .map(([t, id, n]) => `DELETE FROM ${t} WHERE id = ${id}; INSERT INTO ${t} (id, n) VALUES (${id}, ${n})`),
  fc.tuple(table, id).map(([t, id]) => `UPDATE ${t} SET n = n + 1 WHERE id >= ${id}`),
  fc.tuple(table, id).map(([t, id]) => `DELETE FROM ${t} WHERE id = ${id}`),
  fc
    .tuple(table, id)
    .map(([t, id]) => `DELETE FROM ${t} WHERE id = ${id + 1}; UPDATE ${t} SET id = id + 1 WHERE id = ${id}`),
);
const transaction = fc
  .tuple(
    fc.array(statement, { minLength: 1, maxLength: 5 }),
    fc.constantFrom('COMMIT', 'COMMIT', 'COMMIT', 'ROLLBACK'),
  )
  .map(([statements, end]) => `BEGIN; ${statements.join('; ')}; ${end}`);
/** `$new` stands for a name that has not been used. */
const ddl = fc
  .tuple(
    table,
    fc.constantFrom(
      'ALTER TABLE $t ADD $new int; UPDATE $t SET $new = n WHERE id > 6',
      'ALTER TABLE $t ADD $new int DEFAULT 11',
      'ALTER TABLE $t ADD $new int; UPDATE $t SET $new = 1; ALTER TABLE $t DROP COLUMN $new',
      'CREATE INDEX $new ON $t (n)',
      'TRUNCATE $t',
      'ALTER TABLE $t RENAME TO $new; UPDATE $new SET n = 0; ALTER TABLE $new RENAME TO $t',
    ),
  )
  .map(([t, sql]) => sql.replaceAll('$t', t));
const round = fc.record({
  changes: fc.array(fc.oneof({ arbitrary: transaction, weight: 8 }, { arbitrary: ddl, weight: 1 }), {
    minLength: 8,
    maxLength: 16,
  }),
  killAt: fc.integer({ min: 1, max: 36 }),
});

it.each(['postgres', 'mariadb', 'mysql8'] as const)(
  'equals a plain copy of %s after random transactions, DDL and kills',
  async (engine) => {
    const server = await startLoggingServer(engine);
    onTestFinished(() => server.stop());
    const mirror = new Mirror(await server.createDatabase());
    for (const name of TABLES)
      await mirror.database.query(
        `CREATE TABLE ${name} (id int PRIMARY KEY, n int); INSERT INTO ${name} VALUES (1, 1), (5, 5), (9, 9)`,
      );

    let [nameCount, killCount] = [0, 0];
    const apply = async (changes: string[]) => {
      for (const sql of changes) await mirror.database.query(sql.replaceAll('$new', `added_${nameCount++}`));
    };
    for (const { changes, killAt } of fc.sample(round, {
      seed: Number(process.env.SEED ?? 1),
      numRuns: ROUND_COUNT,
    })) {
      await apply(changes.slice(4));
      const killed = await mirror.command('run', [], mirror.job(), killedAt(killAt));
      if (killed.signal === 'SIGKILL') killCount++;
      await apply(changes.slice(0, 4));
      await mirror.run();
      await mirror.copyPlainly();
      for (const name of TABLES) await mirror.expectEqual(name);
    }
    expect(killCount).toBeGreaterThan(1);
  },
);
