import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LOOPBACK, onFreePort, startDaemon } from './daemon.js';
import { condaInstall, java, mavenJars } from './install.js';
import { QUICK_START, type EngineOptions, type QueryEngine } from './query-engine.js';
import { scratchFolder } from './scratch.js';

export const SPARK_VERSION = '4.1.2';
export const ICEBERG_VERSION = '1.12.0';
/** It holds iceberg-core, with all that it depends on. */
export const ICEBERG_RUNTIME = `org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:${ICEBERG_VERSION}`;

/** The arguments that make `java` run a source file with Spark's jars, which hold Hive's metastore too. */
export async function sparkJavaArgs(sourceFile: string, jars: readonly string[] = []): Promise<string[]> {
  const folder = await condaInstall('spark', [`pyspark=${SPARK_VERSION}`], {
    platform: 'linux-64',
    noDeps: true,
  });
  // The heap is Spark's default. Its launcher would open the same packages.
  const opened = [
    'java.lang',
    'java.lang.invoke',
    'java.net',
    'java.nio',
    'java.util',
    'sun.nio.ch',
    'sun.util.calendar',
  ];
  return [
    ...['-Xmx1g', '-Duser.timezone=UTC', `-Djava.io.tmpdir=${scratchFolder()}`],
    ...opened.map((name) => `--add-opens=java.base/${name}=ALL-UNNAMED`),
    ...['-cp', [...jars, join(folder, 'pyspark', 'jars', '*')].join(delimiter), sourceFile],
  ];
}

/** The settings that give Spark an Iceberg catalog. It caches no table, since others write to them. */
export function sparkCatalog(name: string, properties: Record<string, string>): Record<string, string> {
  const prefix = `spark.sql.catalog.${name}`;
  const own = Object.entries({ ...properties, 'cache-enabled': 'false' });
  return {
    [prefix]: 'org.apache.iceberg.spark.SparkCatalog',
    ...Object.fromEntries(own.map(([key, value]) => [`${prefix}.${key}`, value])),
  };
}

/** Starts Spark with Iceberg's runtime. All statements share one session. */
export async function startSpark(options: EngineOptions = {}): Promise<QueryEngine> {
  const source = fileURLToPath(new URL('SparkServer.java', import.meta.url));
  const args = await sparkJavaArgs(source, await mavenJars(ICEBERG_RUNTIME));
  const settings = Object.entries({
    'spark.master': 'local[1]',
    'spark.ui.enabled': 'false',
    'spark.driver.host': LOOPBACK,
    'spark.driver.bindAddress': LOOPBACK,
    'spark.log.level': 'ERROR',
    'spark.sql.shuffle.partitions': '1',
    'spark.sql.extensions': 'org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions',
    'sun.net.httpserver.nodelay': 'true',
    'file.encoding': 'UTF-8',
    ...options.settings,
  }).map(([key, value]) => `-D${key}=${value}`);
  // Of two heap sizes, the later counts.
  args.splice(args.indexOf('-cp'), 0, ...settings, ...(options.jvmArgs ?? QUICK_START));

  return onFreePort(async (port) => {
    const query = async (sql: string) => {
      const reply = await fetch(`http://${LOOPBACK}:${port}`, { method: 'POST', body: sql });
      if (!reply.ok) throw new Error(await reply.text());
      return ((await reply.json()) as object[]).map((row): unknown[] => Object.values(row));
    };
    const daemon = await startDaemon(await java(), [...args, String(port)], {
      cwd: scratchFolder(),
      env: { ...options.env, SPARK_LOCAL_IP: LOOPBACK },
      probe: () => query('SELECT 1'),
    });
    return { ...daemon, query };
  });
}
