import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { type Checksum, sourceChecksum } from '../../bench/checksum.js';
import { lineitemColumns, lineitemSql } from '../../bench/lineitem.js';
import { checkOutput } from '../../bench/measure.js';
import { createDatabase } from '../rig/databases.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

const TABLE = { name: 'lineitem', firstId: 1, rows: 200, shipDays: 30 };

async function load(engine: 'mariadb' | 'postgres') {
  const database = await createDatabase(engine);
  for (const statement of lineitemSql(engine, TABLE)) await database.query(statement);
  const checksum = await sourceChecksum(database, engine, TABLE.name);
  const rows = await database.query('SELECT * FROM lineitem');
  await database.close();
  return { checksum, rows };
}

describe("the benchmark's check of what was written", () => {
  let expected: Checksum;

  beforeAll(async () => {
    const { checksum, rows } = await load('mariadb');
    expected = checksum;
    const columns = lineitemColumns('postgres', 1).map(({ name, type }) => `${name} ${type}`);
    const values = rows.map((row) =>
      Object.values(row).map((value) => (value === null ? 'NULL' : `'${value}'`)),
    );
    await duckdb(`CREATE TABLE lineitem (${columns}); INSERT INTO lineitem VALUES (${values.join('), (')})`);
  });

  async function check(select: string) {
    const folder = scratchFolder();
    await duckdb(`COPY (${select}) TO '${join(folder, 'rows.parquet')}'`);
    return checkOutput('the copy', folder, expected);
  }

  it('expects the same rows from both engines', async () => {
    expect((await load('postgres')).checksum).toEqual(expected);
  });

  it('passes the same rows in another order', async () => {
    await expect(check('FROM lineitem ORDER BY partkey')).resolves.toBeUndefined();
  });

  it.each([
    { name: 'a lost row', select: 'FROM lineitem WHERE id <> 7' },
    { name: 'a NULL turned to 0', select: 'SELECT * REPLACE (COALESCE(tax, 0) AS tax) FROM lineitem' },
    {
      name: 'lost microseconds',
      select: `SELECT * REPLACE (date_trunc('millisecond', updated_at) AS updated_at) FROM lineitem`,
    },
  ])('fails $name', async ({ select }) => {
    await expect(check(select)).rejects.toThrow('but the source has 200');
  });
});
