import { sinkSuite } from '../sink-suite.js';
import { databaseWith } from '../sources.js';
import { select, sinkOn, stagingTables } from './writers.js';

for (const engine of ['mariadb', 'postgres'] as const) {
  sinkSuite(engine, { isAtomic: true }, async () => {
    const database = await databaseWith(engine, 'CREATE TABLE t (id bigint, note text)');
    return {
      table: 't',
      open: () => sinkOn(database),
      rows: async () => (await select(database)).map(([id, note]) => [Number(id), note as string]),
      staged: () => stagingTables(database),
    };
  });
}
