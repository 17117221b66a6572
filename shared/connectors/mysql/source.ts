import type { Source, SourceOptions } from '../../contracts/source.js';
import { secretFree } from '../sql/secret-free.js';
import { derivationsOf } from './derivations.js';
import { describe } from './describe.js';
import { listTables, loadResult, loadTables } from './dictionary.js';
import { takeIncrements } from './increments.js';
import { quoteText } from './quote.js';
import { readSql, SplitReader } from './read.js';
import { Session } from './session.js';
import { type Spec, tableSql } from './spec.js';
import { type SampledRange, split } from './split.js';
import { Stamper } from './stamps.js';

/** Reads MySQL 5.7 and later, and MariaDB. */
export function createMysqlSource(options: SourceOptions): Source<Spec, SampledRange> {
  const { reader, connection, endpoint } = options;
  const session = new Session(reader, connection, endpoint);
  const stamper = new Stamper(session, options);
  const source: Source<Spec, SampledRange> = {
    listTables: () => listTables(session),
    describe: async (names) => describe(session, reader, stamper, await loadTables(session, reader, names)),
    describeQuery: async () =>
      (await describe(session, reader, stamper, [await loadResult(session, reader)]))[0]!,
    survey: async (names) => (await import('./survey.js')).surveyTables(session, names),
    derivations: (tables) => derivationsOf(session, tables),
    split: (table, wanted) => split(session, reader, table, wanted),
    read: (table, range, readOptions) => new SplitReader(session, reader, table, readOptions).read(range),
    increments: (requests) => takeIncrements(session, options, requests),
    explain: ({ spec }, range) => ({
      sql: readSql(reader, spec, range),
      grants: [
        `SELECT ON ${spec.name ? tableSql(spec.name) : 'the tables of the query'}`,
        ...(reader.incremental ? ['PROCESS ON *.*'] : []),
      ],
    }),
    async close() {
      session.close();
      stamper.close();
    },
  };
  return secretFree(source, reader, quoteText);
}
