import assert from 'node:assert/strict';
import { TransientError } from '../../shared/base/errors.js';
import { DatabaseWorld } from '../engine/database-world.js';
import { seededRandom } from '../engine/scheduler.js';
import type { TestDatabase } from '../rig/databases.js';
import { ICEBERG, readTable } from './tables.js';

export const MODEL_TABLE = `CREATE SEQUENCE versions;
  CREATE TABLE orders (id int PRIMARY KEY, version bigint NOT NULL DEFAULT nextval('versions'), part int, a int, b int DEFAULT 1)`;

const PARTITIONS = [undefined, 'part', 'bucket(3, id)', ['truncate(2, part)', 'truncate(20, id)']];
const NAMES = ['a', 'b', 'c'];

/**
 * Changes a PostgreSQL table and its mirror's job at random, kills runs, and rewrites files as another engine would.
 * After each step the mirror must equal the model, which is the source as of the last commit. Gives what it met.
 */
export async function playModel(db: TestDatabase, seed: number, stepCount: number): Promise<Set<string>> {
  const random = seededRandom(seed);
  const below = (limit: number) => Math.floor(random() * limit);
  const pick = (items) => items[below(items.length)];
  const world = new DatabaseWorld(db, {
    incremental: { column: 'version' },
    consistency: 'split',
    reader_parallelism_num: 1,
  });
  const writer: any = { ...ICEBERG, rewrite_threshold: pick([0.3, 1]) };
  const met = new Set<string>();
  const log: string[] = [];
  const sql = (text: string) => (log.push(text), db.query(text));

  let columns = ['a', 'b'];
  const some = () => `id % ${2 + below(9)} = ${below(2)}`;
  const value = () => (random() < 0.2 ? 'NULL' : `'${below(7) - 3}'`);
  const alter = (change: string) => sql(`ALTER TABLE orders ${change}`);
  const freeName = () => NAMES.find((name) => !columns.includes(name));
  const insert = () =>
    sql(
      `INSERT INTO orders (id, part) SELECT n, n % 4 - 1 FROM generate_series(${below(60)}, 60, ${1 + below(5)}) n ON CONFLICT DO NOTHING`,
    );
  const update = () =>
    sql(
      `UPDATE orders SET version = nextval('versions'), ${pick(['part', ...columns])} = ${value()} WHERE ${some()}`,
    );
  const rowChanges = [
    ...[insert, insert, update, update, update],
    () => sql(`DELETE FROM orders WHERE ${some()}`),
    () => sql(`DELETE FROM orders WHERE id = (SELECT id FROM orders ORDER BY version DESC LIMIT 1)`),
    () =>
      sql(
        `UPDATE orders SET version = nextval('versions'), id = -id - 1 WHERE ${some()} AND -id - 1 NOT IN (SELECT id FROM orders)`,
      ),
  ];
  const otherChanges = [
    () => freeName() && alter(`ADD ${freeName()} ${pick(['int', 'int', 'text', 'int DEFAULT 7'])}`),
    () => freeName() && alter(`ADD ${freeName()} int`),
    (name) => name && alter(`DROP ${name}`),
    (name) => name && alter(`DROP ${name}, ADD ${name} int`),
    (name) => name && freeName() && alter(`RENAME ${name} TO ${freeName()}`),
    (name) => name && alter(`ALTER ${name} DROP DEFAULT, ALTER ${name} TYPE text`),
    () => alter(`ALTER ${pick(['id', 'part'])} TYPE ${pick(['int', 'bigint', 'bigint'])}`),
    () => log.push(`partition_by ${(writer.partition_by = pick(PARTITIONS))}`),
    () => log.push(`rewrite_threshold ${(writer.rewrite_threshold = pick([0, 0.3, 1]))}`),
  ];

  const textOf = (names: string[], rows: unknown[][]) => [
    names.join(),
    ...rows.map((row) => row.map(String).join()).sort(),
  ];
  const inSource = async () =>
    textOf(
      ['id', 'version', 'part', ...columns],
      (await db.query('SELECT * FROM orders')).map(Object.values),
    );
  const inLake = async () => {
    const table = await readTable(world.store);
    if (table.deleteFiles.length > 0) met.add('delete files');
    if (table.metadata.snapshots.some(({ summary }) => summary.operation === 'replace'))
      met.add('a compaction');
    return textOf(
      table.columns.map(({ name }) => name),
      table.rows,
    );
  };

  /** Gives its report, unless the Store stops answering it after this many operations. */
  async function run(operationCount = Infinity) {
    const store = world.store.through((_operation, _key, go) =>
      operationCount-- > 0 ? go() : Promise.reject(new TransientError('Killed.')),
    );
    const ref = await world.stage({ writer });
    return world.finalize(ref, world.services({ store })).catch((error) => {
      if (operationCount >= 0) throw error;
    });
  }

  await insert();
  await run();
  let model = await inSource();
  try {
    for (let step = 0; step < stepCount; step++) {
      world.nowMs += 60_000;
      for (let count = below(4); count > 0; count--) await pick(rowChanges)();
      if (random() < 0.35) await pick(otherChanges)(pick(columns));
      const names = await db.query(
        `SELECT attname FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 3 AND NOT attisdropped ORDER BY attnum`,
      );
      columns = names.map(({ attname }) => String(attname));

      const killedAfter = random() < 0.3 ? below(60) : undefined;
      log.push(`run, killed after ${killedAfter}`);
      const report = await run(killedAfter);
      assert.equal(report?.error, undefined);
      const [found, now] = [await inLake(), await inSource()];
      const hasCommitted = report !== undefined || String(found) === String(now);
      if (!report && String(model) !== String(now))
        met.add(hasCommitted ? 'a kill after a commit' : 'a kill before a commit');
      if (report?.tables[0].recopied) met.add('a recopy');
      if (report?.rows.deleted > 0) met.add('deleted rows');
      model = hasCommitted ? now : model;
      assert.deepEqual(found, model);
    }
  } catch (error) {
    error.message += `\nSeed ${seed}:\n${log.slice(-30).join('\n')}`;
    throw error;
  }
  return met;
}
