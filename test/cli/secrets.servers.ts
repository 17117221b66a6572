import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { databaseWith } from '../connectors/sources.js';
import { sailfan, writeJob } from './sailfan.js';
import { expectStatus } from './shop.js';

const SECRET = "o'hunter2-and-more";
const SESSION_VALUES = {
  mariadb: ["SET @k = '${env:KEY}'", '@k'],
  postgres: ["SET app.k = '${env:KEY}'", "current_setting('app.k')"],
};

it.each(['mariadb', 'postgres'] as const)(
  "sends %s the environment's values, and stores and prints none",
  async (engine) => {
    const database = await databaseWith(
      engine,
      `CREATE TABLE a (id int PRIMARY KEY, k text); CREATE TABLE copy (id int, k text);
       INSERT INTO a VALUES (1, 'o''hunter2-and-more'), (2, 'other'), (3, 'o''hunter2-and-more');
       INSERT INTO copy SELECT * FROM a`,
    );
    const [init_sql, sessionValue] = SESSION_VALUES[engine];
    const server = { class: engine === 'mariadb' ? 'mysql' : engine, connection: 'shop' };
    const warehouse = scratchFolder();
    const env = { SAILFAN_CONNECTION_SHOP: database.url, SAILFAN_WAREHOUSE: warehouse, KEY: SECRET };
    const condition = `k = '\${env:KEY}' AND k = ${sessionValue}`;
    let seen = '';
    const run = async (reader: object, writer: object, status = 0) => {
      const job = writeJob({ reader: { ...server, init_sql, reader_parallelism_num: 2, ...reader }, writer });
      for (const command of ['plan', 'run']) {
        const { stdout, stderr } = expectStatus(await sailfan([command, job, '--json'], { env }), status);
        seen += stdout + stderr;
      }
    };
    const lake = (table_name: string) => ({ class: 'hive', db_name: 'lake', table_name });

    const table = { table_name: 'a', columns: ['id'], filter: condition };
    await run({ ...table, incremental: { column: 'id' } }, lake('filtered'));
    await run({ customized_sql: `SELECT id FROM a WHERE ${condition}` }, lake('queried'));
    const pre_query = "DELETE FROM copy WHERE k = '${env:KEY}'";
    await run(table, { ...server, table_name: 'copy', write_mode: 'append', pre_query });
    await run({ ...table, filter: "k IS '${env:KEY}'" }, lake('refused'), 2);

    for (const name of ['filtered', 'queried'])
      expect(await duckdb(`FROM '${warehouse}/lake/${name}/*.parquet' ORDER BY id`)).toEqual([
        { id: 1 },
        { id: 3 },
      ]);
    expect((await database.query('SELECT k FROM copy ORDER BY id')).map(({ k }) => k)).toEqual([
      null,
      'other',
      null,
    ]);
    expect(seen).toContain('${env:KEY}');
    const files = readdirSync(warehouse, { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    for (const text of [
      seen,
      ...files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8')),
    ])
      expect(text).not.toContain('hunter2');
  },
);
