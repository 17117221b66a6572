import { fileURLToPath } from 'node:url';
import type { TestAws } from './aws.js';
import { LOOPBACK, onFreePort, startDaemon } from './daemon.js';
import { java, mavenJars } from './install.js';
import { ICEBERG_RUNTIME, ICEBERG_VERSION, sparkJavaArgs } from './spark.js';

/**
 * Starts a REST catalog that asks for no login, and returns its URL. Give `?warehouse=` the location for its tables:
 * a folder, or `s3://bucket`. The ARN of a table bucket stands for the plain bucket of that name.
 */
export async function startRestCatalog(aws: TestAws): Promise<string> {
  const jars = await mavenJars(
    ICEBERG_RUNTIME,
    `org.apache.iceberg:iceberg-aws-bundle:${ICEBERG_VERSION}`,
    'org.xerial:sqlite-jdbc:3.50.3.0',
  );
  const args = await sparkJavaArgs(fileURLToPath(new URL('RestCatalog.java', import.meta.url)), jars);
  return onFreePort(async (port) => {
    const url = `http://${LOOPBACK}:${port}`;
    const quickStart = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Dsun.net.httpserver.nodelay=true'];
    await startDaemon(await java(), [...quickStart, ...args, String(port), aws.endpoint], {
      env: aws.env,
      probe: () => fetch(`${url}/v1/config?warehouse=probe`),
    });
    return url;
  });
}
