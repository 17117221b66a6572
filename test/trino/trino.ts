import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LOOPBACK, onFreePort, startDaemon } from '../rig/daemon.js';
import { condaInstall, java } from '../rig/install.js';
import { scratchFolder } from '../rig/scratch.js';

/** Starts Trino, the engine of Athena, with its `hive` catalog on the stand-in for Glue and S3. */
export async function startTrino(aws: { endpoint: string; env: Record<string, string> }) {
  const installed = await condaInstall('trino', ['trino-server=434'], { platform: 'linux-64', noDeps: true });
  const home = join(installed, 'opt/trino-server');
  const folder = scratchFolder();
  const writeProperties = (path, properties) =>
    writeFileSync(
      join(folder, path),
      Object.entries(properties)
        .map((pair) => `${pair.join('=')}\n`)
        .join(''),
    );

  for (const path of ['etc/catalog', 'plugin']) mkdirSync(join(folder, path), { recursive: true });
  symlinkSync(join(home, 'plugin/hive'), join(folder, 'plugin/hive'));
  writeProperties('etc/catalog/hive.properties', {
    'connector.name': 'hive',
    'hive.metastore': 'glue',
    'hive.metastore.glue.region': aws.env.AWS_REGION,
    'hive.metastore.glue.endpoint-url': aws.endpoint,
    'hive.metastore.glue.partitions-segments': 1,
    'hive.metastore.glue.aws-access-key': aws.env.AWS_ACCESS_KEY_ID,
    'hive.metastore.glue.aws-secret-key': aws.env.AWS_SECRET_ACCESS_KEY,
    'hive.s3.endpoint': aws.endpoint,
    'hive.s3.path-style-access': true,
    'hive.s3.aws-access-key': aws.env.AWS_ACCESS_KEY_ID,
    'hive.s3.aws-secret-key': aws.env.AWS_SECRET_ACCESS_KEY,
    'hive.timestamp-precision': 'MICROSECONDS',
  });

  return onFreePort(async (port) => {
    const address = `http://${LOOPBACK}:${port}`;
    writeProperties('etc/config.properties', {
      'node.environment': 'test',
      'node.bind-ip': LOOPBACK,
      'node.internal-address': LOOPBACK,
      'http-server.http.port': port,
      'discovery.uri': address,
    });
    const args = [
      '-Xmx2g',
      '-Duser.timezone=UTC',
      '-Djdk.attach.allowAttachSelf=true',
      '-Dconfig=etc/config.properties',
    ];
    const daemon = await startDaemon(
      await java(),
      [...args, '-cp', join(home, 'lib/*'), 'io.trino.server.TrinoServer'],
      {
        cwd: folder,
        env: aws.env,
        probe: () => query(address, 'SELECT count(*) FROM hive.information_schema.schemata'),
      },
    );
    return { query: (sql: string) => query(address, sql), stop: () => daemon.stop() };
  });
}

async function query(address: string, sql: string): Promise<unknown[][]> {
  const headers = { 'X-Trino-User': 'test', 'X-Trino-Client-Capabilities': 'PARAMETRIC_DATETIME' };
  const rows = [];
  let reply = await fetch(`${address}/v1/statement`, { method: 'POST', headers, body: sql });
  for (;;) {
    const page = (await reply.json()) as any;
    if (page.error) throw new Error(page.error.message);
    rows.push(...(page.data ?? []));
    if (!page.nextUri) return rows;
    reply = await fetch(page.nextUri, { headers });
  }
}
