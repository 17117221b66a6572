import type { Source, SourceOptions } from '../../contracts/source.js';
import type { KeyRange } from '../sql/key-range.js';
import { secretFree } from '../sql/secret-free.js';
import { tableNamesIn } from './catalog.js';
import { Client } from './client.js';
import { describeTable, type TableSpec } from './describe.js';
import { quoteText } from './quote.js';
import { readNative } from './read-native.js';
import { selectSql, splitTable } from './split.js';

const BLOCK_BYTES = 2 * 2 ** 20;
const MAX_BLOCK_ROWS = 16_384;

export function createClickhouseSource({
  reader,
  connection,
  endpoint,
}: SourceOptions): Source<TableSpec, KeyRange> {
  const client = new Client(connection, endpoint, reader.timeoutSeconds);
  const databaseName = async () => reader.database ?? (await client.rows('SELECT currentDatabase()'))[0]![0]!;

  const source: Source<TableSpec, KeyRange> = {
    async listTables() {
      const schema = await databaseName();
      return (await tableNamesIn(client, schema)).map((table) => ({ schema, table }));
    },
    async describe(names) {
      const database = await databaseName();
      const tables = [];
      for (const { table } of names) tables.push(await describeTable(client, reader, database, table));
      return tables;
    },
    split: (table, wanted) => splitTable(client, table.spec, wanted),
    async *read(table, range, { signal }) {
      const rowBytes = Math.max(1, table.estimatedBytes / Math.max(1, table.estimatedRows));
      const settings = { max_block_size: Math.min(MAX_BLOCK_ROWS, Math.ceil(BLOCK_BYTES / rowBytes)) };
      const sql = `${selectSql(table.spec, range)} FORMAT Native`;
      for await (const batch of readNative(
        client.stream(sql, { signal, settings, holdsValues: true }),
        table,
        client,
      )) {
        signal.throwIfAborted();
        yield batch;
      }
    },
    explain: ({ spec }, range) => ({ sql: selectSql(spec, range), grants: [`GRANT SELECT ON ${spec.from}`] }),
    close: () => client.close(),
  };
  return secretFree(source, reader, quoteText);
}
