import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startServer, type TestDatabase, type TestServer } from '../test/rig/databases.js';
import { installEngine } from '../test/rig/engines.js';
import { announce, cached, run } from '../test/rig/install.js';
import { type Checksum, sourceChecksum } from './checksum.js';
import { type BenchEngine, type Lineitem, lineitemSql } from './lineitem.js';

export const TABLE = 'lineitem';
export const SMALL_TABLE_PREFIX = 'small_';
export const DATABASE = 'bench';
export const SHIP_DAYS = 2500;
const CHECKSUM_FILE = 'checksum.json';

/** What a server is loaded with: `lineitem`, and perhaps the same rows again, dealt into small tables. */
export interface Dataset {
  readonly engine: BenchEngine;
  readonly rows: number;
  readonly shipDays: number;
  readonly smallTables?: number;
  readonly offersTls?: boolean;
}

/** The headline table. */
export const lineitem = (rows: number): Dataset => ({ engine: 'mariadb', rows, shipDays: SHIP_DAYS });

export interface Source {
  readonly dataset: Dataset;
  readonly database: TestDatabase;
  readonly checksum: Checksum;
}

// The default table fits in either cache, so that the disk is no part of what is timed.
const SERVER_ARGS = {
  mariadb: ['--innodb-buffer-pool-size=1G', '--innodb-log-file-size=128M', '--innodb-flush-method=fsync'],
  postgres: ['--shared_buffers=1GB', '--max_wal_size=256MB', '--autovacuum=off'],
};

/** What to load a server with. */
interface Contents {
  readonly engine: BenchEngine;
  readonly name: string;
  readonly scripts: readonly { readonly database: string; readonly statements: readonly string[] }[];
  /** Runs after the scripts, and may leave files in the folder that is kept. */
  readonly describe?: (server: TestServer, folder: string) => Promise<void>;
  readonly offersTls?: boolean;
  /** More arguments for the server, once it is loaded. */
  readonly args?: readonly string[];
}

/** Runs `action` against a server of its own. Loaded data is kept for later runs. */
export async function withServer<T>(
  contents: Contents,
  action: (server: TestServer, folder: string) => Promise<T>,
): Promise<T> {
  const { engine, name, scripts, offersTls: tls, args = [] } = contents;
  // PostgreSQL's path holds its major version, and one version cannot read another's data.
  const recipe = [(await installEngine(engine)).program, scripts.flatMap(({ statements }) => statements)];
  const folder = await cached(`bench-${engine}-${name}`, recipe, (to) => load(contents, to));

  const server = await startServer(engine, {
    args: [...SERVER_ARGS[engine], ...args],
    savedData: join(folder, 'data'),
    tls,
  });
  try {
    // The copy of the data must not be written back while something is being timed.
    await run('sync', []);
    return await action(server, folder);
  } finally {
    await server.stop();
  }
}

export function withSource<T>(dataset: Dataset, action: (source: Source) => Promise<T>): Promise<T> {
  const { engine, rows, offersTls } = dataset;
  const statements = tablesOf(dataset).flatMap((table) => lineitemSql(engine, table));
  const describe = async (server: TestServer, folder: string) => {
    const checksum = await sourceChecksum(server.openDatabase(DATABASE), engine, TABLE);
    writeFileSync(join(folder, CHECKSUM_FILE), JSON.stringify(checksum));
  };
  const scripts = [{ database: DATABASE, statements }];
  return withServer({ engine, name: String(rows), scripts, describe, offersTls }, (server, folder) => {
    const checksum = JSON.parse(readFileSync(join(folder, CHECKSUM_FILE), 'utf8')) as Checksum;
    return action({ dataset, database: server.openDatabase(DATABASE), checksum });
  });
}

function tablesOf({ rows, shipDays, smallTables = 0 }: Dataset): Lineitem[] {
  const rowsEach = rows / smallTables;
  const small = Array.from({ length: smallTables }, (_, index) => ({
    name: `${SMALL_TABLE_PREFIX}${index}`,
    firstId: 1 + index * rowsEach,
    rows: rowsEach,
    shipDays,
  }));
  return [{ name: TABLE, firstId: 1, rows, shipDays }, ...small];
}

async function load({ engine, scripts, describe }: Contents, folder: string): Promise<void> {
  announce(`loading tables into ${engine}, to keep in ${folder}`);
  const server = await startServer(engine, { args: SERVER_ARGS[engine] });
  try {
    await server.createDatabase(DATABASE);
    for (const { database, statements } of scripts) {
      const session = server.openDatabase(database);
      for (const statement of statements) await session.query(statement);
    }
    mkdirSync(folder);
    await describe?.(server, folder);
    await server.saveTo(join(folder, 'data'));
  } finally {
    await server.stop();
  }
}
