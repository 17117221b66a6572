import { onTestFinished } from 'vitest';
import type { Sink } from '../../shared/contracts/sink.js';
import { openSink, openSource } from '../../shared/registry.js';
import { sailfan, writeJob } from '../cli/sailfan.js';
import { bind } from '../job/jobs.js';
import { scratchFolder } from '../rig/scratch.js';
import { throughJson } from './sources.js';

/** A job with just these keys in its writer, or its reader. */
export const withWriter = (keys: object, common?: object) => ({
  common,
  writer: { db_name: undefined, table_name: undefined, ...keys },
});
export const withReader = (keys: object, common?: object) => ({
  common,
  reader: { connection: undefined, table_name: undefined, ...keys },
});

/** The sink that a writer's keys give. It is closed when the test ends. */
export async function sinkFor(keys: object): Promise<Sink<any>> {
  const { job, connections } = bind(withWriter(keys));
  const writer = throughJson(job.writers[0]!);
  const { settings, connection } = writer.sink!;
  const sink = await openSink({ writer, settings, connection: connections.get(connection)! });
  onTestFinished(() => sink.close());
  return sink;
}

/** The same for a reader that needs no lake. */
export async function sourceFor(keys: object) {
  const { job, connections } = bind(withReader(keys));
  const reader = throughJson(job.readers[0]!);
  const connection = connections.get(reader.shards[0]!.connection)!;
  const source = await openSource({
    reader,
    connection,
    endpoint: connection.replicas[0]!,
    services: {} as any,
  });
  onTestFinished(() => source.close());
  return source;
}

export function runArgs(job: object, warehouse = scratchFolder()): string[] {
  return ['run', writeJob(job), '--warehouse', warehouse, '--json'];
}

/** The report of a run of the built program. */
export async function runJob(job: object, warehouse?: string) {
  const ended = await sailfan(runArgs(job, warehouse));
  if (!ended.stdout) throw new Error(ended.stderr);
  return ended.json;
}
