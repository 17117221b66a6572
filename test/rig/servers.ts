import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createCertificates } from './certificates.js';
import { type Daemon, LOOPBACK, onFreePort, startDaemon } from './daemon.js';
import { installEngine } from './engines.js';
import { run } from './install.js';
import { scratchFolder } from './scratch.js';
import { type Address, type Engine, openSession, PASSWORD, USER } from './sessions.js';
import { createDatabaseOn, openDatabase, type TestDatabase } from './test-database.js';

export interface ServerOptions {
  /** More arguments for the server, such as `--default-time-zone=+05:30`. They win over the rig's own. */
  readonly args?: readonly string[];
  /** Offer TLS, with a certificate for `localhost` and 127.0.0.1 from a new authority. */
  readonly tls?: boolean;
  /** Keep the data here, to start from again later. It is initialized if it is empty or missing. */
  readonly dataFolder?: string;
}

export interface TestServer extends Address {
  /** The authority's certificate, when started with `tls`. */
  readonly caFile?: string;
  /** A new empty database, with a random name unless one is given. */
  createDatabase(name?: string): Promise<TestDatabase>;
  /** A handle on a database that exists. */
  openDatabase(name: string): TestDatabase;
  /** Shuts down if it is running, then starts on the same port with the same data. */
  restart(): Promise<void>;
  /** Ends it as a crash would. `restart` brings it back. */
  kill(): Promise<void>;
  /** Ends it for good, with its databases' sessions. */
  stop(): Promise<void>;
}

/** Starts a private database server on a free loopback port. It ends with this process at the latest. */
export async function startServer(engine: Engine, options: ServerOptions = {}): Promise<TestServer> {
  const installation = await installEngine(engine);
  const { program, owner, killSignal, shutdownSignal } = installation;

  const runFolder = scratchFolder();
  const certificates = options.tls ? await createCertificates(runFolder) : undefined;
  if (owner) await run('chown', ['-R', `${owner.uid}:${owner.gid}`, runFolder]);

  const dataFolder = options.dataFolder ?? join(runFolder, 'data');
  if (!existsSync(dataFolder) || readdirSync(dataFolder).length === 0) {
    mkdirSync(dataFolder, { recursive: true });
    await installation.initialize(dataFolder);
  }

  const addressAt = (port: number): Address => ({
    engine,
    host: LOOPBACK,
    port,
    user: USER,
    password: PASSWORD,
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
    caFile: certificates?.caFile,
    createDatabase: async (name) => track(await createDatabaseOn(address, name)),
    openDatabase: (name) => track(openDatabase(address, name)),
    async restart() {
      await daemon.stop(shutdownSignal);
      await closeSessions();
      await launch(address.port);
    },
    kill: () => daemon.stop(),
    async stop() {
      await closeSessions();
      await daemon.stop(options.dataFolder ? shutdownSignal : killSignal);
      rmSync(runFolder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
