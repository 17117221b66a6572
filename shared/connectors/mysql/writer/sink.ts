import { primaryOf } from '../../../contracts/connection.js';
import type { Sink, SinkOptions } from '../../../contracts/sink.js';
import { logIn } from '../../../net/login.js';
import type { Spec } from '../../sql/writer/describe.js';
import type { Dialect, Move } from '../../sql/writer/dialect.js';
import type { SqlWriterSettings } from '../../sql/writer/settings.js';
import { createSqlSink } from '../../sql/writer/sink.js';
import { Client } from '../client.js';
import { quoteName, quoteText } from '../quote.js';
import { typeFor } from './columns.js';
import { writeError } from './errors.js';
import { startSession } from './session.js';

/** Writes to MySQL 8 and MariaDB. */
export function createMysqlSink({ settings, connection }: SinkOptions<SqlWriterSettings>): Sink<Spec> {
  const { timeoutSeconds, database = connection.database } = settings;
  const dialect: Dialect = {
    ...{ quoteName, quoteText, typeFor, moveSql },
    async open(onOpening) {
      const client = await logIn(connection, primaryOf(connection), (connectSettings) => {
        const options = { ...connectSettings, timeoutSeconds, allowsMultipleStatements: false };
        const opening = new Client({ ...options, writing: { explain: writeError } });
        onOpening(() => opening.close());
        return opening.connect();
      });
      return startSession(client, database, timeoutSeconds);
    },
    tableOptions: ' ENGINE=InnoDB DEFAULT CHARSET=utf8mb4',
    keysStaging: true,
    shareLock: 'LOCK IN SHARE MODE',
    stagedValue: (_, staged) => staged,
  };
  return createSqlSink(dialect, settings);
}

function moveSql({ target, columns, select, upsert }: Move): string {
  const insert = `INSERT INTO ${target} (${columns.join(', ')}) ${select}`;
  if (!upsert) return insert;
  const { key, keyValues, updates } = upsert;
  // The server updates the row that it meets in any unique index. If that has another key, the subquery fails.
  const hasSameKey = key.map((column, index) => `${target}.${column} = ${keyValues[index]}`).join(' AND ');
  const guard = `${target}.${key[0]} = IF(${hasSameKey}, ${target}.${key[0]}, (SELECT NULL UNION ALL SELECT NULL))`;
  const changes = updates.map(([column, value]) => `${target}.${column} = ${value}`);
  return `${insert} ON DUPLICATE KEY UPDATE ${[guard, ...changes].join(', ')}`;
}
