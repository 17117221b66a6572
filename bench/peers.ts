import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { TestDatabase } from '../test/rig/databases.js';
import { aptInstall, java, run } from '../test/rig/install.js';
import { scratchFolder } from '../test/rig/scratch.js';
import { SPARK_VERSION, sparkJavaArgs } from '../test/rig/spark.js';
import { best, bestOf, checkOutput, measureNode, parquetBytes, type Result, type Usage } from './measure.js';
import { type Source, TABLE } from './source.js';

export const peerFile = (name: string): string => fileURLToPath(new URL(`peers/${name}`, import.meta.url));

// The fixed-width values of one row come to more than this in either protocol.
const MIN_ROW_BYTES = 60;

/** The server's limit: the same rows in the same protocol, thrown away unparsed. */
export function measureDrain({ database, dataset }: Source, passes: number): Promise<Result> {
  return bestOf(passes, async () => {
    const { output, ...usage } = await measureNode([peerFile('drain.js'), TABLE], {
      SOURCE_URL: database.url,
    });
    const bytes = Number(output);
    if (!(bytes >= dataset.rows * MIN_ROW_BYTES)) throw new Error(`The drain ended after ${bytes} bytes.`);
    return { ...usage, name: 'drain of the socket', rows: dataset.rows };
  });
}

const PARQUETJS_MAX_ROWS = 200_000;

/** The usual way in Node. It has no decimals and so cannot match the checksum; it would take minutes on all rows. */
export function measureParquetjs({ database, dataset }: Source, passes: number): Promise<Result> {
  const rows = Math.min(dataset.rows, PARQUETJS_MAX_ROWS);
  const name = `mysql2 + parquetjs-lite${rows < dataset.rows ? ' (first rows only)' : ''}`;
  return bestOf(passes, async (folder) => {
    const args = [peerFile('parquetjs.js'), TABLE, String(rows), join(folder, 'rows.parquet')];
    const { output, ...usage } = await measureNode(args, { SOURCE_URL: database.url });
    if (Number(output) !== rows) throw new Error(`${name} wrote ${Number(output)} of ${rows} rows.`);
    return { ...usage, name, rows, fileBytes: parquetBytes(folder) };
  });
}

export const SPARK_NAME = `Spark ${SPARK_VERSION}, warm`;
const SPARK_WARM_UP_PASSES = 2;

const JDBC = {
  // Under its own scheme, MariaDB would not get Spark's dialect for MySQL.
  mariadb: {
    scheme: 'mysql',
    driver: 'org.mariadb.jdbc.Driver',
    deb: 'libmariadb-java',
    jar: 'mariadb-java-client',
  },
  postgres: {
    scheme: 'postgresql',
    driver: 'org.postgresql.Driver',
    deb: 'libpostgresql-jdbc-java',
    jar: 'postgresql',
  },
};

interface SparkCopy {
  readonly database: TestDatabase;
  /** A table, or a query in brackets. */
  readonly relation: string;
  readonly folder: string;
}

/** Has one Spark make the copies in turn, each over one JDBC connection. All servers have the same login. */
export async function runSpark(copies: readonly SparkCopy[]): Promise<Usage[]> {
  const jars = new Set<string>();
  const args: string[] = [];
  for (const { database, relation, folder } of copies) {
    const { scheme, driver, deb, jar } = database.engine === 'postgres' ? JDBC.postgres : JDBC.mariadb;
    const jarFile = `/usr/share/java/${jar}.jar`;
    jars.add(await aptInstall([deb], () => (existsSync(jarFile) ? jarFile : undefined)));
    args.push(
      `jdbc:${scheme}://${database.host}:${database.port}/${database.database}`,
      driver,
      relation,
      folder,
    );
  }
  const { user, password, host } = copies[0]!.database;
  const output = await run(
    await java(),
    [...(await sparkJavaArgs(peerFile('Spark.java'), [...jars])), ...args],
    {
      cwd: scratchFolder(),
      env: { SOURCE_USER: user, SOURCE_PASSWORD: password, SPARK_LOCAL_IP: host },
    },
  );
  const lines = output.split('\n').filter((line) => line.startsWith('{'));
  return lines.map((line) => JSON.parse(line) as Usage);
}

/** Neither the JVM's start-up nor its warm-up passes are counted. */
export async function measureSpark({ database, dataset, checksum }: Source, passes: number): Promise<Result> {
  const folder = join(scratchFolder(), 'output');
  const copy = { database, relation: TABLE, folder };
  const usages = await runSpark(Array.from({ length: SPARK_WARM_UP_PASSES + passes }, () => copy));
  await checkOutput(SPARK_NAME, folder, checksum);
  const warm = best(usages.slice(SPARK_WARM_UP_PASSES));
  return { ...warm, name: SPARK_NAME, rows: dataset.rows, fileBytes: parquetBytes(folder) };
}
