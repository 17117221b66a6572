import { randomBytes } from 'node:crypto';
import { type Address, openSession, type Session } from './sessions.js';

/** A database and one kept session on it. If the server ends that session, the next query opens another. */
export interface TestDatabase extends Address, Session {
  readonly database: string;
  /** `mysql://...` or `postgres://...`, with the login. */
  readonly url: string;
  /** Opens another session. */
  connect(): Promise<Session>;
  /** Ends all of its sessions. The data stays until the server stops. */
  close(): Promise<void>;
}

/** Creates an empty database, with a random name unless one is given. */
export async function createDatabaseOn(
  server: Address,
  database = `test_${randomBytes(5).toString('hex')}`,
): Promise<TestDatabase> {
  const session = await openSession(server);
  await session.query(`CREATE DATABASE ${database}`).finally(() => session.close());
  return openDatabase(server, database);
}

/** A handle on a database that exists. */
export function openDatabase(server: Address, database: string): TestDatabase {
  const { engine, host, port, user, password, caFile } = server;
  const sessions: Session[] = [];
  let kept: Promise<Session> | undefined;

  async function connect(onLost?: () => void): Promise<Session> {
    const session = await openSession(server, database, onLost);
    sessions.push(session);
    return session;
  }

  function keepSession(): Promise<Session> {
    const forget = () => {
      if (kept === session) kept = undefined;
    };
    const session = connect(forget);
    session.catch(forget);
    return session;
  }

  return {
    ...{ engine, host, port, user, password, caFile, database },
    url: `${engine === 'postgres' ? 'postgres' : 'mysql'}://${user}:${password}@${host}:${port}/${database}`,
    query: async (sql, params) => (await (kept ??= keepSession())).query(sql, params),
    connect: () => connect(),
    async close() {
      kept = undefined;
      await Promise.all(sessions.splice(0).map((session) => session.close()));
    },
  };
}
