import { BSON, type Document, type FindCursor } from 'mongodb';
import type { Source, SourceOptions, SourceTable } from '../../contracts/source.js';
import type { KeyRange } from '../sql/key-range.js';
import { collectionNamesIn, Client } from './client.js';
import { type CollectionSpec, describeCollection, hiddenNamesOf } from './describe.js';
import { DocumentReader } from './read-documents.js';
import { filterOf, splitCollection } from './split.js';

const BATCH_BYTES = 2 * 2 ** 20;
const MAX_BATCH_ROWS = 8192;

export function createMongodbSource({ reader, connection }: SourceOptions): Source<CollectionSpec, KeyRange> {
  const client = new Client(connection, reader.database!, reader.timeoutSeconds);
  const hiddenNames = hiddenNamesOf(reader);

  return {
    listTables: async () =>
      (await client.use(collectionNamesIn)).map((table) => ({ schema: reader.database!, table })),
    async describe(names) {
      const tables = [];
      for (const { table } of names)
        tables.push(await client.use((db) => describeCollection(db, reader, table)));
      return tables;
    },
    split: (table, wanted) =>
      client.use((db) => splitCollection(db.collection(table.spec.collection), table, wanted)),
    async *read(table, range, { signal }) {
      const documents = new DocumentReader(table.fields, table.spec.keepsRest, hiddenNames);
      const rowBytes = Math.max(1, table.estimatedBytes / Math.max(1, table.estimatedRows));
      const batchSize = Math.min(MAX_BATCH_ROWS, Math.ceil(BATCH_BYTES / rowBytes));
      const options = { raw: true, batchSize, projection: projectionOf(table) };
      const cursor = await client.use(
        (db) =>
          Promise.resolve(db.collection(table.spec.collection).find<Buffer>(filterOf(table, range), options)),
        signal,
      );
      const fetch = () => {
        const fetched = client.use(() => nextDocuments(cursor), signal);
        fetched.catch(() => {});
        return fetched;
      };
      try {
        for (let next = fetch(), raw = await next; raw.length > 0; raw = await next) {
          // The server works on the next batch while this one is decoded.
          next = fetch();
          signal.throwIfAborted();
          yield documents.read(raw);
        }
      } finally {
        cursor.close().catch(() => {});
      }
    },
    explain: (table, range) => ({
      sql: `db.getCollection(${JSON.stringify(table.spec.collection)}).find(${shownFilter(table, range)})`,
      grants: [`db.grantRolesToUser(user, [{ role: "read", db: ${JSON.stringify(reader.database)} }])`],
    }),
    close: () => client.close(),
  };
}

function shownFilter(table: SourceTable<CollectionSpec>, range: KeyRange): string {
  const { filter = '{}', ...spec } = table.spec;
  // The job's own text has references in place of secrets.
  return BSON.EJSON.stringify(filterOf({ ...table, spec }, range)).replace('{}', () => filter);
}

async function nextDocuments(cursor: FindCursor<Buffer>): Promise<Buffer[]> {
  return (await cursor.hasNext()) ? cursor.readBufferedDocuments() : [];
}

function projectionOf({ fields, spec }: SourceTable<CollectionSpec>): Document | undefined {
  const names = fields.map(({ name }) => name.split('.')[0]!);
  if (spec.keepsRest || names.some((name) => name === '' || name.startsWith('$'))) return undefined;
  return Object.fromEntries(names.map((name) => [name, 1]));
}
