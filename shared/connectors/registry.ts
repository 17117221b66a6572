import type { SourceKind } from '../job/job.js';
import type { Source, SourceOptions } from './source.js';

/** Each driver is loaded only when a job names it. */
const SOURCES: Record<SourceKind, (options: SourceOptions) => Promise<Source<unknown, unknown>>> = {
  mysql: async (options) => (await import('./mysql/source.js')).createMysqlSource(options),
  postgres: async (options) => (await import('./postgres/source.js')).createPostgresSource(options),
};

/** A source that connects at its first use. */
export async function openSource(options: SourceOptions): Promise<Source> {
  // The engine hands specs and ranges back to the connector as it got them.
  return (await SOURCES[options.reader.kind](options)) as Source;
}
