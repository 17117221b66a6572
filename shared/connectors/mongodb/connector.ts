import type { ServerConnector } from '../../job/connector.js';
import { MONGODB_READER, MONGODB_WRITER } from './keys.js';
import { MONGODB_SERVER } from './server-keys.js';

export const MONGODB: ServerConnector<'mongodb'> = {
  kind: 'mongodb',
  server: MONGODB_SERVER,
  reader: MONGODB_READER,
  writer: MONGODB_WRITER,
  openSource: async (options) => (await import('./source.js')).createMongodbSource(options),
  openSink: async (options) => (await import('./sink.js')).createMongodbSink(options),
};
