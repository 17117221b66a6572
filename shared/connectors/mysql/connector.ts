import type { ServerConnector } from '../../job/connector.js';
import { sqlReader } from '../sql/reader/keys.js';
import { sqlWriter } from '../sql/writer/keys.js';

export const MYSQL: ServerConnector<'mysql'> = {
  kind: 'mysql',
  server: { defaultPort: 3306, schemes: ['mariadb'], needsLogin: true },
  reader: sqlReader('mysql', 'mariadb', 'JDBCInputFormat'),
  writer: sqlWriter('mysql', 'JDBCOutputFormat'),
  openSource: async (options) => (await import('./source.js')).createMysqlSource(options),
  openSink: async (options) => (await import('./writer/sink.js')).createMysqlSink(options),
};
