import { LOOPBACK } from '../test/rig/daemon.js';
import { findProgram } from '../test/rig/install.js';
import { shopSql } from './shop.js';

/** A throwaway database that holds the shop. */
export interface DemoSource {
  readonly url: string;
  /** What a job's reader needs for this server. */
  readonly reader: Readonly<Record<string, string | number>>;
  query(sql: string): Promise<unknown>;
  stop(): Promise<void>;
}

export const SOURCES = {
  mariadb: { title: 'MariaDB', start: startMariadb },
  pglite: { title: 'PGlite, an embedded PostgreSQL', start: startPglite },
};

export type SourceChoice = keyof typeof SOURCES;

/** The rig would install any of these that is missing, and the demo installs nothing. */
export function hasMariadb(): boolean {
  return ['mariadbd', 'mariadb-install-db', 'my_print_defaults'].every((name) => findProgram(name));
}

async function startMariadb(): Promise<DemoSource> {
  const { startServer } = await import('../test/rig/databases.js');
  const server = await startServer('mariadb');
  const database = await server.createDatabase('shop');
  for (const sql of shopSql('mariadb')) await database.query(sql);
  return {
    url: database.url,
    reader: { class: 'mysql' },
    query: (sql) => database.query(sql),
    stop: () => server.stop(),
  };
}

async function startPglite(): Promise<DemoSource> {
  const { PGlite } = await import('@electric-sql/pglite');
  const { PGLiteSocketServer } = await import('@electric-sql/pglite-socket');
  const db = await PGlite.create();
  for (const sql of shopSql('postgres')) await db.exec(sql);
  // The lane may connect before the server has seen the planner leave.
  const server = new PGLiteSocketServer({ db, host: LOOPBACK, port: 0, maxConnections: 4 });
  await server.start();
  return {
    url: `postgres://postgres@${server.getServerConn()}/postgres`,
    // All of PGlite's connections share one session, so none of them can hold a snapshot for another.
    reader: { class: 'postgres', consistency: 'split', reader_parallelism_num: 1 },
    query: (sql) => db.exec(sql),
    async stop() {
      await server.stop();
      await db.close();
    },
  };
}
