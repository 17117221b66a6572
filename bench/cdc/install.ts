import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { announce, aptProgram, cached, run, withLock } from '../../test/rig/install.js';

export const DEBEZIUM_VERSION = '3.3.1.Final';
const DEBEZIUM_ARTIFACTS = ['embedded', 'connector-postgres', 'connector-mysql'];
const NODE_PEERS = ['@vlasky/zongji@0.9', 'pg-logical-replication@2.5'];

/** A class path entry for the embedded engine, two connectors and all that they depend on. */
export async function installDebezium(): Promise<string> {
  const dependencies = DEBEZIUM_ARTIFACTS.map(
    (name) =>
      `<dependency><groupId>io.debezium</groupId><artifactId>debezium-${name}</artifactId><version>${DEBEZIUM_VERSION}</version></dependency>`,
  );
  const pom = `<project><modelVersion>4.0.0</modelVersion><groupId>bench</groupId><artifactId>peer</artifactId><version>1</version>
    <dependencies>${dependencies.join('')}</dependencies></project>`;
  const folder = await cached('debezium', pom, async (to) => {
    announce(`installing Debezium from Maven Central into ${to}`);
    mkdirSync(to);
    writeFileSync(join(to, 'pom.xml'), pom);
    const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
    const maven = await aptProgram('mvn', 'maven');
    await withLock('maven', () => run(maven, ['-B', '-q', goal, '-DoutputDirectory=jars'], { cwd: to }));
  });
  return join(folder, 'jars', '*');
}

/** A folder whose `node_modules` has the libraries. They are kept out of the project's own. */
export function installNodePeers(): Promise<string> {
  return cached('log-peers', NODE_PEERS, async (to) => {
    announce(`installing ${NODE_PEERS.join(' and ')} into ${to}`);
    mkdirSync(to);
    writeFileSync(join(to, 'package.json'), '{}');
    await run(
      'npm',
      ['install', '--prefix', to, '--ignore-scripts', '--no-audit', '--no-fund', ...NODE_PEERS],
      { cwd: to },
    );
  });
}
