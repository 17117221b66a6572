import { delimiter, join } from 'node:path';
import { condaInstall } from './install.js';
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
