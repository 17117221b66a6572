import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startServer, type TestDatabase } from '../test/rig/databases.js';
import { installEngine } from '../test/rig/engines.js';
import { announce, cached, run } from '../test/rig/install.js';
import { type Checksum, sourceChecksum } from './checksum.js';
import { type BenchEngine, type Lineitem, lineitemSql } from './lineitem.js';

export const TABLE = 'lineitem';
export const SMALL_TABLE_PREFIX = 'small_';
const DATABASE = 'bench';

/** What a server is loaded with: `lineitem`, and perhaps the same rows again, dealt into small tables. */
export interface Dataset {
  readonly engine: BenchEngine;
  readonly rows: number;
  readonly shipDays: number;
  readonly smallTables?: number;
}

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

/** Runs `action` against a server of its own that holds the dataset. Loaded data is kept for later runs. */
export async function withSource<T>(dataset: Dataset, action: (source: Source) => Promise<T>): Promise<T> {
  const { engine, rows } = dataset;
  const statements = tablesOf(dataset).flatMap((table) => lineitemSql(engine, table));
  // PostgreSQL's path holds its major version, and one version cannot read another's data.
  const recipe = [(await installEngine(engine)).program, statements];
  const folder = await cached(`bench-${engine}-${rows}`, recipe, (to) => load(dataset, statements, to));

  const server = await startServer(engine, { args: SERVER_ARGS[engine], savedData: join(folder, 'data') });
  try {
    // The copy of the data must not be written back while something is being timed.
    await run('sync', []);
    const checksum = JSON.parse(readFileSync(join(folder, 'checksum.json'), 'utf8')) as Checksum;
    return await action({ dataset, database: server.openDatabase(DATABASE), checksum });
  } finally {
    await server.stop();
  }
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

async function load({ engine, rows }: Dataset, statements: string[], folder: string): Promise<void> {
  announce(`loading ${rows.toLocaleString('en')} rows into ${engine}, to keep in ${folder}`);
  const server = await startServer(engine, { args: SERVER_ARGS[engine] });
  try {
    const database = await server.createDatabase(DATABASE);
    for (const statement of statements) await database.query(statement);
    const checksum = await sourceChecksum(database, engine, TABLE);

    mkdirSync(folder);
    writeFileSync(join(folder, 'checksum.json'), JSON.stringify(checksum));
    await server.saveTo(join(folder, 'data'));
  } finally {
    await server.stop();
  }
}
