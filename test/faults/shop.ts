import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { sailfan, startSailfan, writeJob } from '../cli/sailfan.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

export function numbersOn(db, count) {
  return db.engine === 'postgres' ? `generate_series(1, ${count}) AS seq` : `seq_1_to_${count}`;
}

export function createOrders(db, count, table = 'orders') {
  return db.query(`
    CREATE TABLE ${table} (id BIGINT PRIMARY KEY, amount BIGINT, note VARCHAR(300));
    INSERT INTO ${table} SELECT seq, 1, REPEAT(MD5(CONCAT(seq, '')), 8) FROM ${numbersOn(db, count)}`);
}

/** A job over one table of `db`, with a warehouse of its own. */
export function copyOf(db, { table = 'orders', common = {}, reader = {}, writer = {} } = {}) {
  const warehouse = scratchFolder();
  const job = writeJob({
    common,
    reader: {
      class: db.engine === 'postgres' ? 'postgres' : 'mysql',
      connection: 'shop',
      table_name: table,
      ...reader,
    },
    writer: { class: 'hive', db_name: 'lake', table_name: table, ...writer },
  });
  const env = { SAILFAN_CONNECTION_SHOP: db.url };
  const args = ['--warehouse', warehouse, '--json'];
  const folder = `${warehouse}/lake/${table}`;
  return {
    warehouse,
    folder,
    start: (options = {}) => startSailfan(['run', job, ...args], { env, ...options }),
    run: (options = {}) => sailfan(['run', job, ...args], { env, ...options }),
    resume: (runId) => sailfan(['run', '--resume', runId, ...args], { env }),
    query: (columns) => duckdb(`SELECT ${columns} FROM '${folder}/**/*.parquet'`),
    /** Undefined while the table's folder is absent. */
    async totals() {
      if (!existsSync(folder)) return undefined;
      return (
        await this.query('count(*)::INT AS rows, count(DISTINCT id)::INT AS ids, sum(amount)::INT AS amount')
      )[0];
    },
  };
}

export async function until(condition) {
  for (;;) {
    const value = await condition();
    if (value) return value;
    await sleep(5);
  }
}

export const killedAt = (moment, path = '') => ({
  wrap: ([node, ...rest]) => [
    'env',
    `KILL_AT=${moment}`,
    `KILL_PATH=${path}`,
    node,
    '--import',
    `${import.meta.dirname}/kill-at.js`,
    ...rest,
  ],
});
