import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { createCertificates } from './certificates.js';
import { type Daemon, LOOPBACK, onFreePort, startDaemon } from './daemon.js';
import { copyFolder, handOver, installEngine } from './engines.js';
import { scratchFolder } from './scratch.js';
import { type Address, type Engine, openSession, PASSWORD, USER } from './sessions.js';
import { createDatabaseOn, openDatabase, type TestDatabase } from './test-database.js';

export interface ServerOptions {
  /** More arguments for the server, such as `--default-time-zone=+05:30`. They win over the rig's own. */
  readonly args?: readonly string[];
  /** Offer TLS, with a certificate for `localhost` and 127.0.0.1 from a new authority. */
  readonly tls?: boolean;
  /** Start with a copy of the data that `saveTo` left in this folder. */
  readonly savedData?: string;
  /** A major version of PostgreSQL to take from conda-forge, in place of the machine's own. */
  readonly postgresVersion?: number;
}

export interface TestServer extends Address {
  /** A new empty database, with a random name unless one is given. */
  createDatabase(name?: string): Promise<TestDatabase>;
  /** A handle on a database that exists. */
  openDatabase(name: string): TestDatabase;
  /** Shuts down if it is running, then starts on the same port with the same data. */
  restart(): Promise<void>;
  /** Ends it as a crash would. `restart` brings it back. */
  kill(): Promise<void>;
  /** Shuts down, and copies its data to a new folder. */
  saveTo(folder: string): Promise<void>;
  /** Ends it for good, with its databases' sessions. */
  stop(): Promise<void>;
}

/** Starts a private database server on a free loopback port. It ends with this process at the latest. */
export async function startServer(engine: Engine, options: ServerOptions = {}): Promise<TestServer> {
  const installation = await installEngine(engine, options.postgresVersion);
  const { program, owner, killSignal, shutdownSignal } = installation;

  const runFolder = scratchFolder();
  const certificates = options.tls ? await createCertificates(runFolder) : undefined;
  const dataFolder = join(runFolder, 'data');
  if (options.savedData) await copyFolder(options.savedData, dataFolder);
  await handOver(runFolder, owner);
  if (!options.savedData) await installation.initialize(dataFolder);

  const addressAt = (port: number): Address => ({
    engine,
    host: LOOPBACK,
    port,
    user: USER,
    password: PASSWORD,
    caFile: certificates?.caFile,
  });
  let daemon: Daemon;
  async function launch(port: number): Promise<Address> {
    const args = [
      ...installation.args({ dataFolder, runFolder, port, certificates }),
      ...(options.args ?? []),
    ];
    const probe = async () => (await openSession(addressAt(port))).close();
    daemon = await startDaemon(program, args, { ...owner, cwd: runFolder, killSignal, probe });
    return addressAt(port);
  }
  const address = await onFreePort(launch);

  const databases: TestDatabase[] = [];
  const track = (database: TestDatabase) => {
    databases.push(database);
    return database;
  };
  const closeSessions = () => Promise.all(databases.map((database) => database.close()));

  return {
    ...address,
    createDatabase: async (name) => track(await createDatabaseOn(address, name)),
    openDatabase: (name) => track(openDatabase(address, name)),
    async restart() {
      await daemon.stop(shutdownSignal);
      await closeSessions();
      await launch(address.port);
    },
    kill: () => daemon.stop(),
    async saveTo(folder) {
      await daemon.stop(shutdownSignal);
      await copyFolder(dataFolder, folder);
    },
    async stop() {
      await closeSessions();
      await daemon.stop();
      rmSync(runFolder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
