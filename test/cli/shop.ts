import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { createDatabase, type TestDatabase } from '../rig/databases.js';
import { duckdb } from '../rig/readers.js';
import { PASSWORD } from '../rig/sessions.js';
import { type Ended, type Options, sailfan, startSailfan, writeJob } from './sailfan.js';

export interface JobParts {
  readonly common?: object;
  readonly reader?: object;
  readonly writer?: object;
}

/** A MariaDB database for one test file, which the program knows as the connection `shop`. */
export function useShop() {
  let database: TestDatabase;
  let tableCount = 0;
  beforeAll(async () => void (database = await createDatabase('mariadb')));
  afterAll(() => database.close());
  const withConnection = (options?: Options) => ({
    ...options,
    env: { SAILFAN_CONNECTION_SHOP: database.url, ...options?.env },
  });

  return {
    get database() {
      return database;
    },
    sailfan: (args: string[], options?: Options) => sailfan(args, withConnection(options)),
    start: (args: string[], options?: Options) => startSailfan(args, withConnection(options)),

    /** A new table of orders 1 to `rowCount`, placed ten a day from 1 January 2024. */
    async createOrders(rowCount: number): Promise<string> {
      const table = `orders_${++tableCount}`;
      await database.query(`
        CREATE TABLE ${table} (id BIGINT PRIMARY KEY, name VARCHAR(60), total DECIMAL(10, 2), placed DATE);
        INSERT INTO ${table}
          SELECT seq, CONCAT('é', MD5(seq)), seq / 4, '2024-01-01' + INTERVAL (seq - 1) DIV 10 DAY
          FROM seq_1_to_${rowCount};
        ANALYZE TABLE ${table}`);
      return table;
    },

    /** Gives orders a date that no calendar has. */
    spoil: (table: string, ids: number[]) =>
      database.query(
        `SET STATEMENT sql_mode = '' FOR UPDATE ${table} SET placed = '2024-02-00' WHERE id IN (${ids})`,
      ),

    /** Orders as the server has them, in the form of `lakeOrders`. */
    orders: (table: string, where = 'TRUE') =>
      database.query(`SELECT id, name, total, placed FROM ${table} WHERE ${where} ORDER BY id`),

    /** A job that copies a table to `lake.orders`. */
    job: (table: string, parts: JobParts = {}) => writeJob(ordersJob(table, parts)),
  };
}

export function ordersJob(table: string, { common, reader, writer }: JobParts = {}) {
  return {
    common: { job_name: 'orders', ...common },
    reader: { class: 'mysql', connection: 'shop', table_name: table, ...reader },
    writer: { class: 'hive', db_name: 'lake', table_name: 'orders', ...writer },
  };
}

/** Slow enough for a test to act while a run of a few thousand rows goes on. */
export const SLOW = { reader_transport_channel_speed_record: 20 };

/** The orders in the Parquet files under a folder, by DuckDB. */
export function lakeOrders(...path: string[]) {
  return duckdb(`SELECT id, name, total, placed FROM '${join(...path)}/**/*.parquet' AS o ORDER BY o.id`);
}

export function filesUnder(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

/** Each file's hash by its path, to show that a folder is as it was. */
export function contentsOf(...path: string[]): Record<string, string> {
  const folder = join(...path);
  const hashOf = (file: string) => createHash('sha256').update(readFileSync(file)).digest('hex');
  return Object.fromEntries(filesUnder(folder).map((file) => [relative(folder, file), hashOf(file)]));
}

/** Fails with what the program said, if its status is another. */
export function expectStatus(ended: Ended, status: number): Ended {
  expect(ended.status, ended.stderr).toBe(status);
  const output = ended.stdout + ended.stderr;
  expect(output).not.toMatch(/^\s+at .*:\d+|Warning:/m);
  expect(output).not.toContain(PASSWORD);
  return ended;
}
