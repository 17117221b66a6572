import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { LOOPBACK } from './daemon.js';
import { PASSWORD } from './sessions.js';
import { openDatabase, type TestDatabase } from './test-database.js';

/**
 * Gives a test file PGlite, which is PostgreSQL inside this process and so needs only Node. The function that
 * it returns empties PGlite's one database and runs `sql` in it.
 *
 * All connections take turns in one session, so PGlite cannot test locks, shared snapshots or logins.
 */
export function usePglite(): (sql: string) => Promise<TestDatabase> {
  let db: PGlite;
  beforeAll(async () => void (db = await PGlite.create()));
  afterAll(() => db.close());

  return async (sql) => {
    await db.exec('ROLLBACK');
    await db.exec('DISCARD ALL');
    await db.exec('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
    await db.exec(sql);
    // The server goes on counting some connections that have ended, so any limit is soon reached.
    const server = new PGLiteSocketServer({ db, host: LOOPBACK, port: 0, maxConnections: Infinity });
    await server.start();
    const port = Number(server.getServerConn().split(':')[1]);
    const database = openDatabase(
      { engine: 'postgres', host: LOOPBACK, port, user: 'postgres', password: PASSWORD },
      'postgres',
    );
    onTestFinished(async () => {
      await database.close();
      await server.stop();
    });
    return database;
  };
}
