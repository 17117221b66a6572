import { describe, expect, it } from 'vitest';
import { databaseWith, describeOne, sourceOn } from './sources.js';

const ADDED = [
  'plain varchar(9)',
  'nulled varchar(9) DEFAULT NULL',
  "currency varchar(9) DEFAULT 'EUR'",
  "word varchar(9) DEFAULT 'NULL'",
  'required int NOT NULL DEFAULT 0',
  'doubled int GENERATED ALWAYS AS (id * 2) STORED',
];

describe('what a source tells of a column', () => {
  it.each(['mariadb', 'mysql8', 'postgres'] as const)(
    '%s: whether adding it filled the old rows',
    async (engine) => {
      const database = await databaseWith(
        engine,
        'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)',
      );
      for (const column of ADDED) await database.query(`ALTER TABLE t ADD ${column}`);
      const { fields } = await describeOne(await sourceOn(database));
      expect(fields.filter(({ hasDefault }) => !hasDefault).map(({ name }) => name)).toEqual([
        'plain',
        'nulled',
      ]);
    },
  );

  it("postgres: a domain's default, and one that was dropped, filled them too", async () => {
    const database = await databaseWith(
      'postgres',
      `CREATE TABLE t (id int); CREATE DOMAIN one AS int DEFAULT 1; ALTER TABLE t ADD a one;
      ALTER TABLE t ADD b int DEFAULT 2; ALTER TABLE t ALTER b DROP DEFAULT`,
    );
    const { fields } = await describeOne(await sourceOn(database));
    expect(fields.map(({ hasDefault }) => hasDefault)).toEqual([undefined, true, true]);
  });

  it('postgres: an id that a rename keeps', async () => {
    const database = await databaseWith('postgres', 'CREATE TABLE t (id int, email text)');
    const source = await sourceOn(database);
    const before = await describeOne(source);
    await database.query('ALTER TABLE t RENAME email TO email_old; ALTER TABLE t ADD email text');
    const after = await describeOne(source);
    expect(after.fields.map(({ name, columnId }) => `${name} ${columnId}`)).toEqual([
      'id 1',
      'email_old 2',
      'email 3',
    ]);
    expect(after.tableId).toBe(before.tableId);
    await database.query('DROP TABLE t; CREATE TABLE t (id int)');
    expect((await describeOne(source)).tableId).not.toBe(before.tableId);
  });
});
