import { describe, expect, it } from 'vitest';
import type { Source } from '../../shared/contracts/source.js';
import type { TestDatabase } from '../rig/databases.js';
import { describeOne, idsOf, readSplits, sourceOn, throughJson } from './sources.js';

/** A source with an empty table `t`, whose first column is its key, `id`. */
export interface GrowingTable {
  readonly source: Source;
  insert(...ids: number[]): Promise<unknown>;
}

/** Such a table in the database that `create` makes from the SQL that it is given. */
export async function growingTable(create: (sql: string) => Promise<TestDatabase>): Promise<GrowingTable> {
  const database = await create('CREATE TABLE t (id int PRIMARY KEY)');
  return {
    source: await sourceOn(database, { incremental: { column: 'id', waitSeconds: 120 } }),
    insert: (...ids) => database.query(`INSERT INTO t VALUES ${ids.map((id) => `(${id})`)}`),
  };
}

/** What a source promises when it reads a table incrementally by a column. */
export function incrementContract(name: string, create: () => Promise<GrowingTable>): void {
  async function setUp() {
    const { source, insert } = await create();
    async function plan(after?: string) {
      const request = { table: await describeOne(source), column: 'id', after };
      const { table, mark } = throughJson((await source.increments([request]))[0]!);
      return { table, mark, read: async () => idsOf((await readSplits(source, table, 3)).flat()) };
    }
    return { insert, plan };
  }

  describe(`the ${name} source keeps the contract of increments`, () => {
    it('has no mark for an empty table', async () => {
      const { plan } = await setUp();
      const { mark, read } = await plan();
      expect([mark, await read()]).toEqual([undefined, []]);
    });

    it('gives the rows above the last mark, in the order of numbers and not of text', async () => {
      const { insert, plan } = await setUp();
      await insert(0, 8, 9);
      const first = await plan();
      expect([first.mark, await first.read()]).toEqual(['9', [0, 8, 9]]);

      await insert(10, 11);
      const second = await plan(first.mark);
      expect([second.mark, await second.read()]).toEqual(['11', [10, 11]]);
    });

    it.each(['2', '5'])('keeps the mark %s when no row is above it', async (after) => {
      const { insert, plan } = await setUp();
      await insert(1, 2);
      const { mark, read } = await plan(after);
      expect([mark, await read()]).toEqual([after, []]);
    });

    it.each([{ before: [] }, { before: [1, 2] }])(
      'leaves a row that comes after the plan to the next run (earlier rows: $before)',
      async ({ before }) => {
        const { insert, plan } = await setUp();
        if (before.length > 0) await insert(...before);
        const { mark, read } = await plan();
        await insert(3);

        expect(await read()).toEqual(before);
        expect(await (await plan(mark)).read()).toEqual([3]);
      },
    );
  });
}
