import type { SinkKind, SourceKind } from './contracts/job.js';
import type { Sink, SinkOptions } from './contracts/sink.js';
import type { Source, SourceOptions } from './contracts/source.js';

type SourceOpener = (options: SourceOptions) => Promise<Source<unknown, unknown>>;
/** `never` lets each connector take the settings that its own class built. */
type SinkOpener = (options: SinkOptions<never>) => Promise<Sink<unknown>>;

/** Each driver is loaded only when a job names it. */
const SOURCES: Record<SourceKind, SourceOpener> = {
  mysql: async (options) => (await import('./connectors/mysql/source.js')).createMysqlSource(options),
  postgres: async (options) =>
    (await import('./connectors/postgres/source.js')).createPostgresSource(options),
  kafka: async (options) => (await import('./connectors/kafka/source.js')).createKafkaSource(options),
  clickhouse: async (options) =>
    (await import('./connectors/clickhouse/source.js')).createClickhouseSource(options),
  mongodb: async (options) => (await import('./connectors/mongodb/source.js')).createMongodbSource(options),
  fake: async (options) => (await import('./connectors/fake/source.js')).createFakeSource(options),
  hive: async (options) => (await import('./destinations/hive/reader/source.js')).createHiveSource(options),
  file: async (options) => (await import('./connectors/file/source.js')).createFileSource(options),
};

const SINKS: Record<SinkKind, SinkOpener> = {
  mysql: async (options) => (await import('./connectors/mysql/writer/sink.js')).createMysqlSink(options),
  postgres: async (options) =>
    (await import('./connectors/postgres/writer/sink.js')).createPostgresSink(options),
  kafka: async (options) => (await import('./connectors/kafka/sink.js')).createKafkaSink(options),
  redis: async (options) => (await import('./connectors/redis/sink.js')).createRedisSink(options),
  clickhouse: async (options) =>
    (await import('./connectors/clickhouse/sink.js')).createClickhouseSink(options),
  mongodb: async (options) => (await import('./connectors/mongodb/sink.js')).createMongodbSink(options),
  print: async (options) => (await import('./connectors/print/sink.js')).createPrintSink(options),
};

/** A source that connects at its first use. */
export async function openSource(options: SourceOptions): Promise<Source> {
  // The engine hands specs and ranges back to the connector as it got them.
  return (await SOURCES[options.reader.kind](options)) as Source;
}

/** A sink that connects at its first use. */
export async function openSink(options: SinkOptions): Promise<Sink> {
  return (await SINKS[options.writer.sink!.kind](options as SinkOptions<never>)) as Sink;
}
