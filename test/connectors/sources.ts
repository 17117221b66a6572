import { onTestFinished } from 'vitest';
import type { Connection } from '../../shared/contracts/connection.js';
import type { Reader } from '../../shared/contracts/job.js';
import type { ReadOptions, Source, SourceTable } from '../../shared/contracts/source.js';
import { openSource } from '../../shared/registry.js';
import { rowsOf, type Value } from '../columns/vectors.js';
import { createDatabase, type Engine, type TestDatabase } from '../rig/databases.js';

export type Target = Pick<TestDatabase, 'engine' | 'host' | 'port' | 'user' | 'password' | 'database'>;

export const NEVER = new AbortController().signal;
export const NO_RULES = { exclude: [], mask: [], cast: [], rename: [], constants: [] };

/** A new database after `sql` has run in it. */
export async function databaseWith(engine: Engine, sql: string): Promise<TestDatabase> {
  const database = await createDatabase(engine);
  onTestFinished(() => database.close());
  await database.query(sql);
  return database;
}

/** A source that is closed when the test ends. */
export async function sourceOn(
  target: Target,
  reader: Partial<Reader> = {},
  connection: Partial<Connection> = {},
) {
  const { engine, host, port, user, password, database } = target;
  const source = await openSource({
    endpoint: { host, port },
    connection: {
      ...{ replicas: [{ host, port }], database, tls: { mode: 'auto' }, maxReaders: 4, isLimitShared: false },
      login: async () => ({ user, password }),
      ...connection,
    },
    reader: {
      kind: engine === 'postgres' ? 'postgres' : 'mysql',
      ...{ shards: [], select: { by: 'names', tables: [] }, overrides: [], rules: NO_RULES },
      ...{ timeoutSeconds: 120, consistency: 'split', allowRowSecurity: false },
      ...reader,
    },
  });
  onTestFinished(() => source.close());
  return source;
}

/** As the plan and the receipts store it. */
export function throughJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

export async function describeOne(source: Source, table = 't'): Promise<SourceTable> {
  return throughJson((await source.describe([{ table }]))[0]!);
}

/** The rows of one split, or of the whole table. */
export async function readRows(
  source: Source,
  table: SourceTable,
  range?: any,
  options: Partial<ReadOptions> = {},
) {
  const rows: Value[][] = [];
  range ??= (await source.split(table, 1))[0]!.range;
  for await (const batch of source.read(table, throughJson(range), { signal: NEVER, ...options })) {
    rows.push(...rowsOf(batch));
  }
  return rows;
}

/** The rows of each of about `wanted` splits. */
export async function readSplits(source: Source, table: SourceTable, wanted: number) {
  const splits: Value[][][] = [];
  for (const { range } of await source.split(table, wanted))
    splits.push(await readRows(source, table, range));
  return splits;
}

/** Each row's first value, in order. */
export function idsOf(rows: readonly Value[][]): number[] {
  return rows.map(([id]) => Number(id)).sort((a, b) => a - b);
}

export function upTo(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index + 1);
}

/** What to put after FROM for a column `seq` that counts from 1. */
export function sequence(engine: Engine, count: number): string {
  if (engine === 'mariadb') return `seq_1_to_${count}`;
  if (engine === 'postgres') return `generate_series(1, ${count}) AS seq`;
  const digits = `(${upTo(10)
    .map((digit) => `SELECT ${digit - 1} AS d`)
    .join(' UNION ALL ')})`;
  const places = upTo(String(count - 1).length);
  const sum = places.map((place) => `d${place}.d * ${10 ** (place - 1)}`).join(' + ');
  const tables = places.map((place) => `${digits} AS d${place}`).join(', ');
  return `(SELECT ${sum} + 1 AS seq FROM ${tables} WHERE ${sum} < ${count}) AS numbers`;
}

/** Leaves the read at every cursor, and goes on from it in a new one. */
export async function readInSteps(source: Source, table: SourceTable, range: any) {
  const rows: Value[][] = [];
  let cursor;
  for (let steps = 1; ; steps++) {
    const from = cursor;
    for await (const batch of source.read(table, throughJson(range), { signal: NEVER, cursor })) {
      rows.push(...rowsOf(batch));
      if (batch.cursor === undefined) continue;
      cursor = throughJson(batch.cursor);
      break;
    }
    if (cursor === from) return { rows, steps };
  }
}
