import type { Engine } from './sessions.js';
import { sharedServer } from './shared-servers.js';
import { createDatabaseOn, type TestDatabase } from './test-database.js';

export { type ServerOptions, startServer, type TestServer } from './servers.js';
export type { Engine, Session } from './sessions.js';
export type { TestDatabase } from './test-database.js';

/**
 * A new empty database on the server that the whole run shares. A test that changes global settings, or
 * ends the server, starts its own with `startServer`.
 */
export async function createDatabase(engine: Engine): Promise<TestDatabase> {
  return createDatabaseOn(await sharedServer(engine));
}
