import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { TestServer } from '../rig/databases.js';
import { Mirror, runCases, startLoggingServer } from './mirror.js';
import { describeLog } from './mysql-log.js';
import { describeValues } from './mysql-values.js';
import { CASES, MARIADB_CASES, MYSQL_CASES } from './mysql-cases.js';
import { recordBinlog } from './record-binlog.js';

describe.each(['mariadb', 'mysql8'] as const)('%s', (engine) => {
  let server: TestServer;
  beforeAll(
    async () =>
      void (server = await startLoggingServer(
        engine,
        engine === 'mysql8' ? ['--gtid-mode=OFF_PERMISSIVE'] : [],
      )),
  );
  afterAll(() => server.stop());

  describe('a mirror', () => {
    const cases = { ...CASES, ...(engine === 'mariadb' ? MARIADB_CASES : MYSQL_CASES) };
    let mirror: Mirror;
    let report;
    beforeAll(async () => {
      mirror = new Mirror(await server.createDatabase(), {
        exclude_tables: ['x_*'],
        overrides: { by_status: { partition_by: ['status'] } },
      });
      await mirror.database.query("SET sql_mode = ''");
      report = await runCases(mirror, cases);
    });

    it.each(Object.keys(cases))('equals a plain copy of %s', async (table) => {
      await mirror.expectEqual(table);
      expect(report.of(table).recopied ?? '').toMatch(cases[table].recopied ?? /^$/);
    });

    it.each([
      ['medium', 16777215],
      ['negative_time', '-00:00:00.01'],
      ['latin', '€é\x81'],
      ['no_label', ''],
      [
        'document',
        engine === 'mysql8'
          ? '{"v": 1.0, "id": 9007199254740993, "name": "a"}'
          : '{"name":"a","id":9007199254740993,"v":1.0}',
      ],
    ])('has the right value in %s', async (table, v) => {
      expect(await mirror.rows(table)).toEqual([JSON.stringify({ id: 1, v })]);
    });

    it("leaves out gh-ost's tables", () => {
      expect(report.tables.filter(({ name }) => name.includes('swapped'))).toHaveLength(1);
    });

    it('then has nothing to do', async () => {
      expect((await mirror.run()).lanes).toEqual([]);
    });
  });

  if (process.env.RECORD) it('is recorded', async () => recordBinlog(await server.createDatabase()));
  describeValues(engine, () => server);
  describeLog(engine, () => server);
});
