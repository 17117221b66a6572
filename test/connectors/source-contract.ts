import { describe, expect, it } from 'vitest';
import type { Source, SourceTable } from '../../shared/contracts/source.js';
import { idsOf, readInSteps, readRows, readSplits, throughJson, upTo } from './sources.js';

/** Makes a table whose first column counts from 1 to `rowCount`, and a source that the test's end closes. */
export type Numbered = (rowCount: number) => Promise<{ source: Source; table: SourceTable }>;

/** What every source promises. `manyRows` must fill more than one batch. */
export function sourceContract(name: string, manyRows: number, numbered: Numbered): void {
  const open = async (rowCount: number) => {
    const { source, table } = await numbered(rowCount);
    return { source, table: throughJson(table) };
  };

  describe(`the ${name} source keeps the contract`, () => {
    it('gives an empty table one split and no rows', async () => {
      const { source, table } = await open(0);
      expect(await readSplits(source, table, 4)).toEqual([[]]);
    });

    it('gives every row once, however it is split or resumed', async () => {
      const { source, table } = await open(manyRows);
      for (const wanted of [1, 7]) {
        expect(idsOf((await readSplits(source, table, wanted)).flat())).toEqual(upTo(manyRows));
      }
      const rows = [];
      for (const { range } of await source.split(table, 2))
        rows.push((await readInSteps(source, table, range)).rows);
      expect(idsOf(rows.flat())).toEqual(upTo(manyRows));
    });

    it("ends a read with the signal's reason, and can be used again", async () => {
      const { source, table } = await open(manyRows);
      const { range } = (await source.split(table, 1))[0]!;
      const whole = await readRows(source, table, range);
      const stop = new AbortController();
      const reason = new Error('stopped');
      const stopAtOnce = async () => {
        for await (const batch of source.read(table, range, { signal: stop.signal })) {
          expect(batch.rowCount).toBeLessThan(whole.length);
          stop.abort(reason);
        }
      };

      await expect(stopAtOnce()).rejects.toBe(reason);
      expect(idsOf(await readRows(source, table, range))).toEqual(idsOf(whole));
    });
  });
}
