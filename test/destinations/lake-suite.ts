import { describe, expect, it } from 'vitest';
import { TransientError } from '../../shared/base/errors.js';
import { conversion, STRING } from '../../shared/columns/convert.js';
import { cellText } from '../../shared/columns/text.js';
import type { PlacedFile, TableAdmin } from '../../shared/contracts/lake.js';
import { keyTexts } from '../../shared/transform/stored-values.js';
import { killAnywhere, killedAfter, wasKilled } from '../engine/forgetting.js';
import { ID, TEXT } from '../engine/memory-source.js';
import type { World } from '../engine/world.js';

const ORDERS = { database: 'lake', table: 'orders' };
const BY_TOWN = { partition_by: ['town'] };

async function rowsIn(table: TableAdmin, files: readonly PlacedFile[]): Promise<string[]> {
  const rows = [];
  for (const file of files) {
    const keys = keyTexts(file.partition).slice(0, table.current.state.partitionKeys.length);
    for await (const { rowCount, columns } of table.read(file, table.current.state.fields)) {
      for (let row = 0; row < rowCount; row++)
        rows.push([...columns.map((column) => cellText(column, row)), ...keys].join());
    }
  }
  return rows.sort();
}

/** A partition's value is in its path or in its files. Either way it comes last here. */
async function visibleIn(world: World): Promise<string[]> {
  return (await world.visibleRows()).map((row) => row.replace(/^town=(\w+)\/(.*)/, '$2,$1')).sort();
}

async function standing(table: TableAdmin): Promise<number[]> {
  const versions = [];
  for await (const { version } of table.standingWrites()) versions.push(version);
  return versions;
}

/** What every `Lake` must do. Its tables are written by real runs, with `writer` laid over the world's own. */
export function lakeSuite(name: string, createWorld: () => World, writer = {}): void {
  function begin() {
    const world = createWorld();
    return {
      world,
      open: async () => (await world.services().lake.open(ORDERS))!,
      /** Copies rows of an id, a note and a town. */
      async copy(rows: any[][], settings: any = {}) {
        world.tables.orders = { fields: [ID, TEXT('note'), TEXT('town')], rows };
        const report = await world.run({
          ...settings,
          writer: { ...BY_TOWN, ...writer, ...settings.writer },
        });
        expect(report.error).toBeUndefined();
        return report.runId;
      },
    };
  }
  const INCREMENTAL = { reader: { incremental: { column: 'id' } }, writer: { write_mode: 'append' } };

  describe(`the lake in ${name}`, () => {
    it('lists and opens a table only once it has a commit', async () => {
      const { world, open, copy } = begin();
      const { lake } = world.services();
      expect([await lake.listTables(), await open()]).toEqual([[], undefined]);

      await copy([[1, 'a', 'Oslo']]);
      await copy([[1, 'a', 'Oslo']], { writer: { db_name: 'my-lake', table_name: 'größe' } });
      expect(await lake.listTables()).toEqual([ORDERS, { database: 'my-lake', table: 'größe' }]);
      expect([await lake.listTables('lake'), await lake.listTables('other')]).toEqual([[ORDERS], []]);
      const table = await open();
      expect(await table.writers()).toEqual(['orders']);
    });

    it('gives the state, the files and the rows of the version that was opened', async () => {
      const { open, copy } = begin();
      const rows = [
        [1, 'a', 'Oslo'],
        [2, 'b', 'Rome'],
      ];
      const runId = await copy(rows, INCREMENTAL);
      const table = await open();
      await copy([...rows, [3, 'c', 'Rome']], INCREMENTAL);

      expect(table.isPublished).toBe(true);
      expect(table.current).toMatchObject({
        version: 1,
        action: { type: 'write', runId, job: 'orders' },
        state: { watermarks: [{ column: 'id', mark: '2' }] },
      });
      const { fields, partitionKeys } = table.current.state;
      expect([...fields, ...partitionKeys].map((field) => field.name)).toEqual(['id', 'note', 'town']);
      expect(await table.files('town=Rome')).toMatchObject([{ partition: 'town=Rome', rowCount: 1, runId }]);
      expect(await rowsIn(table, await table.files())).toEqual(['1,a,Oslo', '2,b,Rome']);
      const newest = await open();
      const rome = (await newest.queryView()).partitions.find(
        ({ path, label = path }) => label === 'town=Rome',
      );
      expect(await rowsIn(newest, await rome.files())).toEqual(['2,b,Rome', '3,c,Rome']);
    });

    it('tells what each version added and removed, and still reads what it removed', async () => {
      const { open, copy } = begin();
      await copy([[1, 'old', 'Oslo']]);
      await copy([[1, 'new', 'Rome']]);
      const table = await open();
      const { added, removed } = await table.versionAt(2);

      expect(await rowsIn(table, added)).toEqual(['1,new,Rome']);
      expect(await rowsIn(table, removed)).toEqual(['1,old,Oslo']);
      expect(await table.replacedFiles()).toEqual(removed);
      expect((await table.versionAt(1)).added).toEqual(removed);
    });

    it('rolls back rows and watermarks, newest first, and once however often it is asked', async () => {
      const { world, open, copy } = begin();
      const rows = [1, 2, 3].map((id) => [id, 'a', 'Oslo']);
      for (const count of [1, 2, 3]) await copy(rows.slice(0, count), INCREMENTAL);
      const table = await open();
      expect(await standing(table)).toEqual([3, 2, 1]);

      await expect(table.rollBack(2)).rejects.toThrow('has had another commit since');
      await table.rollBack(3);
      await table.rollBack(3);
      const after = await open();
      expect(await visibleIn(world)).toEqual(['1,a,Oslo', '2,a,Oslo']);
      expect(after.current).toMatchObject({
        action: { type: 'rollback', undoes: 3 },
        state: { watermarks: [{ mark: '2' }] },
      });
      expect([await standing(after), after.isUndone(3), after.isUndone(2)]).toEqual([[2, 1], true, false]);
    });

    describe('replacing files', () => {
      const ROWS = [
        [1, 'a', 'Oslo'],
        [2, 'b', 'Rome'],
        [3, 'c', 'Rome'],
      ];
      /** Gives each row of Rome its id as its note. */
      const replace = async (table: TableAdmin) =>
        table.replaceFiles({
          purpose: 'erase',
          codec: 'none',
          files: await table.files('town=Rome'),
          rewrite: async (_, [id]) => ({
            apply: ({ rowCount, columns }) => ({
              rowCount,
              columns: columns.with(
                1,
                conversion(id.type, STRING, 'second')!(columns[0], rowCount, () => {}),
              ),
              dirty: [],
            }),
          }),
        });
      const REPLACED = ['1,a,Oslo', '2,2,Rome', '3,3,Rome'];

      it('commits the new rows in their place, keeps the watermark, and ends earlier rollbacks', async () => {
        const { world, open, copy } = begin();
        await copy(ROWS.slice(0, 2), INCREMENTAL);
        await copy(ROWS, INCREMENTAL);
        const before = await open();
        await replace(before);

        const table = await open();
        expect(await visibleIn(world)).toEqual(REPLACED);
        expect(table.current).toMatchObject({
          action: { type: 'replace' },
          state: { watermarks: before.current.state.watermarks },
        });
        expect(await rowsIn(table, await table.replacedFiles())).toEqual(['2,b,Rome', '3,c,Rome']);
        await expect(table.rollBack(2)).rejects.toThrow('can no longer be undone');
        await table.expire(Infinity);
        expect(await visibleIn(world)).toEqual(REPLACED);
        expect(await world.dataFiles()).toHaveLength(3);
      });

      it("goes together with a rival's append", async () => {
        const { world, open, copy } = begin();
        await copy(ROWS, INCREMENTAL);
        const table = await open();
        await copy([...ROWS, [4, 'd', 'Rome']], INCREMENTAL);
        await replace(table);
        expect(await visibleIn(world)).toEqual([...REPLACED, '4,d,Rome']);
      });

      it.each([
        ['an overwrite', ({ copy }) => copy([[9, 'z', 'Rome']]), ['9,z,Rome']],
        ['a rollback', async ({ open }) => (await open()).rollBack(1), []],
        ['its twin', async ({ open }) => replace(await open()), REPLACED],
      ])('changes nothing after %s', async (_, rival, rows) => {
        const lake = begin();
        await lake.copy(ROWS);
        const table = await lake.open();
        await rival(lake);
        await expect(replace(table)).rejects.toThrow(TransientError);
        expect([await visibleIn(lake.world), await lake.world.store.listStaged('')]).toEqual([rows, []]);
      });

      it('is finished or undone by the next expiry after a kill at any operation', async () => {
        const endings = new Set();
        await killAnywhere(async (count) => {
          const { world, open, copy } = begin();
          await copy(ROWS);
          const old = await visibleIn(world);
          const ending = {
            wasKilled: await wasKilled(killedAfter(world, count).lake.open(ORDERS).then(replace)),
          };
          await (await open()).expire(-Infinity);
          const rows = await visibleIn(world);
          expect([old, REPLACED]).toContainEqual(rows);
          expect(await world.store.listStaged('')).toEqual([]);
          endings.add(rows.join());
          return ending;
        });
        expect(endings.size).toBe(2);
      });
    });

    it('expires only what was replaced before a time, and then refuses to go back to it', async () => {
      const { world, open, copy } = begin();
      await copy([[1, 'first', 'Oslo']]);
      await copy([[1, 'second', 'Oslo']]);
      const betweenMs = world.nowMs;
      await copy([[1, 'third', 'Oslo']]);

      await (await open()).expire(betweenMs);
      const table = await open();
      expect(await rowsIn(table, await table.replacedFiles())).toEqual(['1,second,Oslo']);
      expect(await world.dataFiles()).toHaveLength(2);
      await table.checkCanRollBack(3);
      await expect(table.checkCanRollBack(2)).rejects.toThrow('can no longer be undone');
      expect(await visibleIn(world)).toEqual(['1,third,Oslo']);
    });
  });
}
