import type { ServerConnector } from '../../job/connector.js';
import { CLICKHOUSE_READER, CLICKHOUSE_WRITER } from './keys.js';

export const CLICKHOUSE: ServerConnector<'clickhouse'> = {
  kind: 'clickhouse',
  server: { defaultPort: 8123, schemes: ['ch'] },
  reader: CLICKHOUSE_READER,
  writer: CLICKHOUSE_WRITER,
  openSource: async (options) => (await import('./source.js')).createClickhouseSource(options),
  openSink: async (options) => (await import('./sink.js')).createClickhouseSink(options),
};
