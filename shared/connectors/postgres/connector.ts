import type { ServerConnector } from '../../job/connector.js';
import { sqlReader } from '../sql/reader/keys.js';
import { sqlWriter } from '../sql/writer/keys.js';

export const POSTGRES: ServerConnector<'postgres'> = {
  kind: 'postgres',
  server: { defaultPort: 5432, schemes: ['postgresql'], needsLogin: true, allowsNoHost: true },
  reader: sqlReader('postgres', 'postgresql', 'PostgresqlInputFormat'),
  writer: sqlWriter('postgres', 'PostgresqlOutputFormat'),
  openSource: async (options) => (await import('./source.js')).createPostgresSource(options),
  openSink: async (options) => (await import('./writer/sink.js')).createPostgresSink(options),
};
