import { InvalidJobError } from '../../../base/errors.js';
import { primaryOf } from '../../../contracts/connection.js';
import type { Sink, SinkOptions } from '../../../contracts/sink.js';
import { logIn } from '../../../net/login.js';
import type { Spec } from '../../sql/writer/describe.js';
import type { Dialect, Move } from '../../sql/writer/dialect.js';
import type { SqlWriterSettings } from '../../sql/writer/settings.js';
import { createSqlSink } from '../../sql/writer/sink.js';
import { Client } from '../client.js';
import { quoteName, quoteText } from '../quoting.js';
import { typeFor } from './columns.js';
import { writeError } from './errors.js';
import { PostgresSession } from './session.js';

/** Writes to PostgreSQL 12 and later. */
export function createPostgresSink({ settings, connection }: SinkOptions<SqlWriterSettings>): Sink<Spec> {
  const { timeoutSeconds, schema, database = connection.database } = settings;
  const dialect: Dialect = {
    ...{ quoteName, quoteText, typeFor, moveSql },
    async open(onOpening) {
      if (database === undefined)
        throw new InvalidJobError('No PostgreSQL database is named. Give the writer a "db_name".');
      const client = await logIn(connection, primaryOf(connection), (connectSettings) => {
        const opening = new Client({
          ...connectSettings,
          database,
          timeoutSeconds,
          explain: writeError,
          applicationName: 'sailfan writer',
        });
        onOpening(() => opening.close());
        return opening.connect();
      });
      return new PostgresSession(client, database, schema);
    },
    tableOptions: '',
    keysStaging: false,
    shareLock: 'FOR SHARE',
    stagedValue: ({ via }, staged) => (via ? `CAST(${staged} AS ${via})` : staged),
  };
  return createSqlSink(dialect, settings);
}

function moveSql({ target, columns, select, upsert }: Move): string {
  const insert = `INSERT INTO ${target} (${columns.join(', ')}) OVERRIDING SYSTEM VALUE ${select}`;
  if (!upsert) return insert;
  const changes = upsert.updates.map(([column]) => `${column} = EXCLUDED.${column}`);
  const action = changes.length > 0 ? `UPDATE SET ${changes.join(', ')}` : 'NOTHING';
  return `${insert} ON CONFLICT (${upsert.key.join(', ')}) DO ${action}`;
}
