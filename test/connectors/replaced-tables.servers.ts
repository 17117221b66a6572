import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startServer } from '../rig/databases.js';
import {
  databaseWith,
  describeOne,
  idsOf,
  NEVER,
  readRows,
  sequence,
  sourceOn,
  throughJson,
  upTo,
} from './sources.js';

const CHANGED = { name: 'SourceChangedError', message: expect.stringContaining('Start a new run') };

const fill = (engine, table, count, { id = 'seq', note = "'old'" } = {}) =>
  `INSERT INTO ${table} SELECT ${id}, ${note} FROM ${sequence(engine, count)}`;
const create = (table, key = 'int') => `CREATE TABLE ${table} (id ${key} PRIMARY KEY, note varchar(200))`;
const swap = (engine) =>
  engine === 'postgres'
    ? 'ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t'
    : 'RENAME TABLE t TO old, spare TO t';

/** Both tables are made in one second, as far as may be, so that their creation times do not tell them apart. */
const tablesOf = (engine, count) =>
  databaseWith(engine, `${create('t')}; ${create('spare')}; ${fill(engine, 't', count)}`);

/** Reads the first of three splits, makes the change, and reads the rest on another connection. */
async function readAcross(database, change, reader: any = {}, name = 't') {
  const source = await sourceOn(database, reader);
  const table = reader.select ? await source.describeQuery() : await describeOne(source, name);
  const [first, ...rest] = await source.split(table, 3);
  expect(rest).toHaveLength(2);
  const rows = await readRows(source, table, first.range);
  await database.query(change);
  const lane = await sourceOn(database, reader);
  for (const { range } of rest) rows.push(...(await readRows(lane, table, range)));
  return rows;
}

/** Leaves a table's one split at its first cursor, makes the change, and goes on. */
async function resumeAcross(database, change) {
  const source = await sourceOn(database);
  const table = await describeOne(source);
  let [cursor, rowCount] = [undefined, 0];
  for await (const batch of source.read(table, {}, { signal: NEVER })) {
    [cursor, rowCount] = [throughJson(batch.cursor), batch.rowCount];
    break;
  }
  await database.query(change);
  return rowCount + (await readRows(await sourceOn(database), table, {}, { cursor })).length;
}

describe.each(['mariadb', 'mysql8', 'postgres'] as const)(
  'a table of %s that changes in mid-copy',
  (engine) => {
    const changes = (count) => [
      ['truncated', 'TRUNCATE t'],
      ['truncated and nearly filled again', `TRUNCATE t; ${fill(engine, 't', count * 0.7)}`],
      [
        'truncated and filled with other keys',
        `TRUNCATE t; ${fill(engine, 't', count, { id: 'seq + 900000' })}`,
      ],
      ['swapped for an empty one', swap(engine)],
      ['dropped and made again', `DROP TABLE t; ${create('t')}`],
    ];

    it.each([
      ...changes(3000),
      [
        'swapped for one with the same keys',
        `${fill(engine, 'spare', 3000, { note: "'new'" })}; ${swap(engine)}`,
      ],
      ['truncated and filled with other values', `TRUNCATE t; ${fill(engine, 't', 3000, { note: "'new'" })}`],
    ])('fails when %s between splits', async (_, change) => {
      await expect(readAcross(await tablesOf(engine, 3000), change)).rejects.toMatchObject(CHANGED);
    });

    describe.each([900, 25_000])('with %i rows in one split', (count) => {
      it.each(changes(count))('fails when %s between steps', async (_, change) => {
        await expect(resumeAcross(await tablesOf(engine, count), change)).rejects.toMatchObject(CHANGED);
      });

      it('goes on when another table is truncated', async () => {
        expect(await resumeAcross(await tablesOf(engine, count), 'TRUNCATE spare')).toBe(count);
      });
    });

    it.each([
      ['view', {}],
      ['query', { select: { by: 'sql', sql: ['SELECT * FROM t'] } }],
    ])('fails a %s over a table that is truncated', async (_, reader) => {
      const database = await tablesOf(engine, 3000);
      await database.query('CREATE VIEW v AS SELECT * FROM t');
      await expect(
        readAcross(database, 'TRUNCATE t', { ...reader, splitKey: ['id'] }, 'v'),
      ).rejects.toMatchObject(CHANGED);
    });

    it('fails when its key gets another collation', async () => {
      const [before, change] =
        engine === 'postgres'
          ? ['varchar(9) COLLATE "C"', 'ALTER TABLE t ALTER id TYPE varchar(9) COLLATE "und-x-icu"']
          : [
              'varchar(9) COLLATE utf8mb4_bin',
              'ALTER TABLE t MODIFY id varchar(9) COLLATE utf8mb4_general_ci',
            ];
      const id = "CONCAT(SUBSTR('aBcDeF', 1 + seq % 6, 1), seq)";
      const database = await databaseWith(
        engine,
        `${create('t', before)}; ${fill(engine, 't', 600, { id })}`,
      );
      await expect(readAcross(database, change)).rejects.toThrow(
        'key column id changed its type or collation',
      );
    });

    it('fails when its key gets another type', async () => {
      const change = `ALTER TABLE t ${engine === 'postgres' ? 'ALTER id TYPE' : 'MODIFY id'} varchar(9)`;
      await expect(readAcross(await tablesOf(engine, 3000), change)).rejects.toThrow(
        /changed its type|operator does not/,
      );
    });

    it('is copied through ordinary writes, a purge, and DDL on other tables', async () => {
      const change = `DELETE FROM t WHERE id <= 500 OR id = 3000; UPDATE t SET note = 'new' WHERE id > 2900 OR id % 50 = 0;
      INSERT INTO t VALUES (3001, 'new'); TRUNCATE spare; ALTER TABLE spare RENAME TO other`;
      expect(idsOf(await readAcross(await tablesOf(engine, 3000), change))).toEqual([...upTo(2999), 3001]);
    });

    it('is read whole from the new table, if one query reads it', async () => {
      const database = await tablesOf(engine, 10);
      const source = await sourceOn(database);
      const table = await describeOne(source);
      await database.query(`${fill(engine, 'spare', 3)}; ${swap(engine)}`);
      expect(idsOf(await readRows(source, table))).toEqual([1, 2, 3]);
    });
  },
);

describe.each(['mariadb', 'postgres'] as const)('a second server of %s, with a copy of its own', (engine) => {
  it('is read, and on MariaDB a swap there is seen', async () => {
    const setUp = `${create('t')}; ${fill(engine, 't', 300)}`;
    const first = await databaseWith(engine, setUp);
    const server = await startServer(engine);
    onTestFinished(() => server.stop());
    const second = await server.createDatabase(first.database);
    await second.query(`${create('spare')}; ${setUp}`);
    const replicas = [first, second].map(({ host, port }) => ({ host, port }));
    const planner = await sourceOn(first, {}, { replicas });
    const table = await describeOne(planner);
    const [{ range }] = await planner.split(table, 3);
    const lane = await sourceOn(second, {}, { replicas });
    expect(idsOf(await readRows(lane, table, range))).toEqual(upTo(100));
    if (engine === 'postgres') return;

    await sleep(1100);
    await second.query(`INSERT INTO spare SELECT * FROM t WHERE id <> 150; ${swap(engine)}`);
    await expect(readRows(lane, table, range)).rejects.toMatchObject(CHANGED);
  });
});
