import type { Source, SourceOptions } from '../../contracts/source.js';
import type { KeyRange } from '../sql/key-range.js';
import { tableNamesIn } from './catalog.js';
import { describeTable, type TableSpec } from './describe.js';
import { Link } from './link.js';
import { readNative } from './read-native.js';
import { selectSql, splitTable } from './split.js';

const BLOCK_BYTES = 2 * 2 ** 20;
const MAX_BLOCK_ROWS = 16_384;

export function createClickhouseSource({
  reader,
  connection,
  endpoint,
}: SourceOptions): Source<TableSpec, KeyRange> {
  const link = new Link(connection, endpoint, reader.timeoutSeconds);
  const databaseName = async () => reader.database ?? (await link.rows('SELECT currentDatabase()'))[0]![0]!;

  return {
    async listTables() {
      const schema = await databaseName();
      return (await tableNamesIn(link, schema)).map((table) => ({ schema, table }));
    },
    async describe(names) {
      const database = await databaseName();
      const tables = [];
      for (const { table } of names) tables.push(await describeTable(link, reader, database, table));
      return tables;
    },
    split: (table, wanted) => splitTable(link, table.spec, wanted),
    async *read(table, range, { signal }) {
      const rowBytes = Math.max(1, table.estimatedBytes / Math.max(1, table.estimatedRows));
      const settings = { max_block_size: Math.min(MAX_BLOCK_ROWS, Math.ceil(BLOCK_BYTES / rowBytes)) };
      const sql = `${selectSql(table.spec, range)} FORMAT Native`;
      for await (const batch of readNative(
        link.stream(sql, { signal, settings, holdsValues: true }),
        table,
        link,
      )) {
        signal.throwIfAborted();
        yield batch;
      }
    },
    explain: ({ spec }, range) => ({ sql: selectSql(spec, range), grants: [`GRANT SELECT ON ${spec.from}`] }),
    close: () => link.close(),
  };
}
