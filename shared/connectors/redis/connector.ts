import type { ServerConnector } from '../../job/connector.js';
import { REDIS_SERVER, REDIS_WRITER } from './keys.js';

export const REDIS: ServerConnector<'redis'> = {
  kind: 'redis',
  server: REDIS_SERVER,
  writer: REDIS_WRITER,
  openSink: async (options) => (await import('./sink.js')).createRedisSink(options),
};
