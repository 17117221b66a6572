import fc from 'fast-check';
import { expect, it } from 'vitest';
import { databaseWith, sourceOn } from '../sources.js';
import { copyToParquet } from '../copy.js';
import { COLUMNS } from './random-columns.js';
import { bothSides } from './server-text.js';

it('carries random schemas and values from MariaDB to DuckDB', async () => {
  const database = await databaseWith('mariadb', "SET time_zone = '+00:00'");
  const source = await sourceOn(database);
  const tables = fc
    .array(fc.oneof(...COLUMNS), { minLength: 1, maxLength: 20, size: 'max' })
    .chain((columns) =>
      fc.record({
        types: fc.constant(columns.map(({ type }) => type)),
        rows: fc.array(fc.tuple(...columns.map(({ values }) => fc.option(values, { nil: 'NULL' }))), {
          minLength: 1,
          maxLength: 40,
          size: 'max',
        }),
      }),
    );

  await fc.assert(
    fc.asyncProperty(tables, async ({ types, rows }) => {
      await database.query(
        `CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, ${types.map((type, place) => `c${place} ${type}`)});
         INSERT INTO t VALUES ${rows.map((row, id) => `(${id}, ${row})`)}`,
      );
      const { table, file } = await copyToParquet(source);
      const { server, lake } = await bothSides(database, 't', table.fields, file);
      expect(server).toHaveLength(rows.length);
      expect(lake).toEqual(server);
    }),
    { seed: 11, numRuns: 60, endOnFailure: true },
  );
});
