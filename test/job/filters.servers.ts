import { beforeAll, describe, expect, it } from 'vitest';
import { cellText } from '../../shared/columns/text.js';
import { connectionFromUrl } from '../../shared/job/local-connections.js';
import { CONNECTORS, openSource } from '../../shared/registry.js';
import { createDatabase, type TestDatabase } from '../rig/databases.js';
import { bind } from './jobs.js';

const NOTES = ["x' OR '1'='1", "\\' OR 1=1 -- ", '$$ "`${v}', 'plain'];
const UTC_TIMES = [
  '2026-03-28 22:59:59',
  '2026-03-28 23:00:00',
  '2026-03-29 21:59:59',
  '2026-03-29 22:00:00',
];
const BERLIN_TIMES = [
  '2026-03-28 23:59:59',
  '2026-03-29 00:00:00',
  '2026-03-29 23:59:59',
  '2026-03-30 00:00:00',
];

describe.each(['mariadb', 'mysql8', 'postgres'] as const)('a bound filter on %s', (engine) => {
  const isPostgres = engine === 'postgres';
  let database: TestDatabase;

  beforeAll(async () => {
    database = await createDatabase(engine);
    await database.query(
      isPostgres
        ? "SET TIME ZONE 'UTC'; CREATE TABLE orders (id int PRIMARY KEY, note text, instant timestamptz, wall timestamp)"
        : "SET time_zone = '+00:00'; CREATE TABLE orders (id int PRIMARY KEY, note text, instant timestamp, wall datetime)",
    );
    for (const [id, note] of NOTES.entries()) {
      const values = isPostgres ? '$1, $2, $3, $4' : '?, ?, ?, ?';
      await database.query(`INSERT INTO orders VALUES (${values})`, [
        id,
        note,
        UTC_TIMES[id],
        BERLIN_TIMES[id],
      ]);
    }
    return () => database.close();
  });

  async function idsWhere(filter: string, vars = {}) {
    const connection = connectionFromUrl(database.url, CONNECTORS);
    const { job } = bind(
      { common: { time_zone: 'Europe/Berlin' }, reader: { class: connection.kind, filter } },
      { at: new Date('2026-03-29T12:00Z'), vars },
    );
    const source = await openSource({
      reader: job.readers[0]!,
      connection,
      endpoint: connection.replicas[0]!,
    });
    try {
      const [table] = await source.describe([{ table: 'orders' }]);
      const ids = [];
      for (const { range } of await source.split(table!, 1)) {
        for await (const batch of source.read(table!, range, { signal: new AbortController().signal })) {
          for (let row = 0; row < batch.rowCount; row++) ids.push(Number(cellText(batch.columns[0]!, row)));
        }
      }
      return ids.sort();
    } finally {
      await source.close();
    }
  }

  it.each([
    'instant >= ${window_start} AND instant < ${window_end}',
    "wall >= '${window_start_local}' AND wall < '${window_end_local}'",
    "CAST(wall AS date) = DATE '${date}'",
  ])('takes a day of 23 hours by %s', async (filter) => {
    expect(await idsWhere(filter)).toEqual([1, 2]);
  });

  it.each(NOTES)('finds only the row that equals %s', async (v) => {
    expect(await idsWhere("note = '${v}' OR note = ${v}", { v })).toEqual([NOTES.indexOf(v)]);
  });
});
