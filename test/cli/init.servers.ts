import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { databaseWith } from '../connectors/sources.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan } from './sailfan.js';

/** The tables that `run` copies with the job that `init` writes, and those that `init` says it excludes. */
async function initAndRun(url: string) {
  const [job, warehouse] = [join(scratchFolder(), 'job.json'), scratchFolder()];
  const options = { env: { SAILFAN_CONNECTION_SHOP: url } };
  const init = await sailfan(['init', '--connection', 'shop', '--output', job], options);
  expect(init.status, init.stderr).toBe(0);
  const run = await sailfan(['run', job, '--warehouse', warehouse], options);
  expect(run.status, run.stdout + run.stderr).toBe(0);
  const database = readdirSync(warehouse).find((name) => name !== '.sailfan');
  return {
    merged: [...init.stderr.matchAll(/\.(\w+) +merge /g)].map(([, table]) => table).sort(),
    copied: readdirSync(join(warehouse, database)).sort(),
    excluded: [...init.stderr.matchAll(/excludes (?:\w+\.)?(\w+):/g)].map(([, table]) => table).sort(),
  };
}

describe('init, and then run', () => {
  it('work on an awkward PostgreSQL schema', async () => {
    const db = await databaseWith('postgres', 'CREATE EXTENSION postgres_fdw');
    const user = `u_${db.database}`;
    await db.query(`
      CREATE ROLE ${user} LOGIN PASSWORD '${db.password}';
      CREATE TABLE plain (id int PRIMARY KEY); INSERT INTO plain VALUES (0);
      CREATE UNLOGGED TABLE unlogged (n int); CREATE TABLE bare ();
      CREATE MATERIALIZED VIEW filled AS TABLE plain;
      CREATE MATERIALIZED VIEW unfilled AS TABLE plain WITH NO DATA; CREATE VIEW of_unfilled AS TABLE unfilled;
      CREATE TABLE parted (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parted DEFAULT;
      CREATE TABLE no_parts (id int PRIMARY KEY) PARTITION BY LIST (id);
      CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '${db.host}', port '${db.port}', dbname '${db.database}');
      CREATE USER MAPPING FOR PUBLIC SERVER itself OPTIONS (user '${db.user}', password '${db.password}');
      CREATE FOREIGN TABLE remote (id int) SERVER itself OPTIONS (table_name 'plain');
      CREATE FOREIGN TABLE remote_gone (id int) SERVER itself OPTIONS (table_name 'gone');
      CREATE SERVER closed FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '${db.host}', port '${db.port}', dbname 'gone');
      CREATE USER MAPPING FOR PUBLIC SERVER closed OPTIONS (user '${db.user}', password '${db.password}');
      CREATE FOREIGN TABLE unreachable (id int) SERVER closed;
      CREATE FUNCTION stale() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT n FROM gone); END';
      CREATE VIEW broken AS SELECT stale();
      CREATE SEQUENCE numbers; CREATE VIEW writing AS SELECT nextval('numbers');
      CREATE TABLE secured (id int PRIMARY KEY); ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
      CREATE TABLE odd_types (p point, v tsvector, r int4range, x xml, b bit(3), a aclitem[], o regclass, c "char", boxes box[]);
      INSERT INTO odd_types VALUES ('(1,2)', 'a', '[1,2)', '<a/>', '101', NULL, 'plain', 'c', '{(1,1),(0,0)}');
      GRANT SELECT ON ALL TABLES IN SCHEMA public TO ${user}; GRANT USAGE ON numbers TO ${user};
      CREATE TABLE ungranted (id text PRIMARY KEY);
      CREATE TABLE half_granted (id int, secret text); GRANT SELECT (id) ON half_granted TO ${user};
      CREATE SCHEMA private; CREATE TABLE private.unseen (id int)`);
    expect(await initAndRun(db.url.replace(db.user, user))).toEqual({
      merged: [],
      copied: ['no_parts', 'odd_types', 'parted', 'plain', 'remote', 'unlogged'],
      excluded: ['bare', 'half_granted', 'remote_gone', 'secured', 'ungranted', 'unreachable'],
    });
  });

  it.each(['mariadb', 'mysql8'] as const)('work on an awkward schema of %s', async (engine) => {
    const db = await databaseWith(
      engine,
      'CREATE TABLE plain (id int PRIMARY KEY); INSERT INTO plain VALUES (1), (2)',
    );
    const user = `u_${db.database}`;
    await db.query(`
      CREATE USER ${user} IDENTIFIED BY '${db.password}';
      CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
      CREATE TABLE old_engine (n int) ENGINE = MyISAM; CREATE TABLE in_memory (id int PRIMARY KEY) ENGINE = MEMORY;
      CREATE TABLE gone (n int); CREATE VIEW of_gone AS SELECT n FROM gone; DROP TABLE gone;
      CREATE DEFINER = nobody@localhost VIEW orphaned AS SELECT id FROM plain;
      CREATE FUNCTION stale() RETURNS int READS SQL DATA RETURN (SELECT n FROM gone); CREATE VIEW broken AS SELECT stale();
      CREATE VIEW many_rows AS SELECT (SELECT id FROM plain) AS id;
      CREATE VIEW sums AS SELECT COUNT(*), NULL AS nothing, MAX(id) / 3 FROM plain;
      CREATE TABLE write_only (id int PRIMARY KEY); GRANT INSERT ON write_only TO ${user};
      CREATE TABLE half_granted (id int, secret text); GRANT SELECT (id) ON half_granted TO ${user};
      CREATE TABLE stamped (id int PRIMARY KEY, at timestamp(3) NOT NULL DEFAULT NOW(3) ON UPDATE NOW(3));
      CREATE TABLE unstamped (id int PRIMARY KEY, updated_at datetime NOT NULL DEFAULT NOW());
      CREATE TABLE cascaded (id int PRIMARY KEY, parent int, at datetime DEFAULT NOW() ON UPDATE NOW(),
        FOREIGN KEY (parent) REFERENCES plain (id) ON DELETE SET NULL);
      INSERT INTO stamped (id) VALUES (1);
      CREATE TABLE unseen (n int)`);
    for (const table of [
      'plain',
      'stamped',
      'unstamped',
      'cascaded',
      'parted',
      'old_engine',
      'in_memory',
      'orphaned',
      'broken',
      'many_rows',
      'sums',
      'of_gone',
    ])
      await db.query(`GRANT SELECT ON ${table} TO ${user}`);
    expect(await initAndRun(db.url.replace(db.user, user))).toEqual({
      merged: [],
      copied: ['cascaded', 'in_memory', 'old_engine', 'parted', 'plain', 'stamped', 'unstamped'],
      excluded: ['half_granted', 'write_only'],
    });
    await db.query(`GRANT PROCESS ON *.* TO ${user}`);
    expect((await initAndRun(db.url.replace(db.user, user))).merged).toEqual(['stamped']);
  });
});
