import { describe, expect, it } from 'vitest';
import { DirectoryCatalog } from '../../shared/destinations/iceberg/catalog/directory.js';
import { CONTENT, encodeManifest } from '../../shared/destinations/iceberg/format/manifests.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import { openSource } from '../../shared/registry.js';
import { sourceContract } from '../connectors/source-contract.js';
import { describeOne, readSplits } from '../connectors/sources.js';
import { memorySource } from '../engine/memory-source.js';
import { ordersOf, textOf } from '../engine/world.js';
import { bind, refusal } from '../job/jobs.js';
import { IcebergWorld, visibleRows } from './tables.js';

const READER = { class: 'iceberg', connection: undefined, db_name: 'lake' };
const MERGE = { write_mode: 'merge', rewrite_threshold: 1 };

/** Its readers of the lake are the real ones. */
class Lake extends IcebergWorld {
  override services(changes = {}) {
    return super.services({
      openSource: async (options) =>
        options.reader.kind === 'mysql' ? memorySource(this.tables) : openSource(options),
      ...changes,
    });
  }

  async write(orders, writer = {}) {
    this.tables.orders = orders;
    expect(await this.run({ writer })).toMatchObject({ status: 'succeeded' });
  }

  async read(reader = {}) {
    const source = await openSource({
      reader: this.job({ reader: { ...READER, ...reader } }).readers[0],
      services: this.services(),
    } as any);
    return { source, table: await describeOne(source, 'orders') };
  }
}

sourceContract('iceberg', 12, async (rowCount) => {
  const lake = new Lake();
  await lake.write(ordersOf('old', rowCount), MERGE);
  await lake.write(ordersOf('new', rowCount / 3, 5), MERGE);
  return lake.read();
});

describe('the reader of Iceberg tables', () => {
  it('gives the rows that no delete file removes to lanes of any writer', async () => {
    const lake = new Lake();
    await lake.write(ordersOf('old', 6), { ...MERGE, partition_by: 'bucket(3, id)' });
    await lake.write(ordersOf('new', 4, 4), { ...MERGE, partition_by: 'bucket(3, id)' });
    expect((await lake.table()).deleteFiles).not.toEqual([]);

    const report = await lake.run({
      reader: { ...READER, reader_parallelism_num: 3 },
      writer: [{ db_name: 'copy' }, { class: 'hive', db_name: 'plain' }].map((each) => ({
        ...each,
        writer_parallelism_num: 3,
      })),
    });
    expect(report).toMatchObject({ status: 'succeeded', rows: { written: 14 } });
    expect(report.tables[0].splits).toHaveLength(3);
    const expected = [...textOf(ordersOf('old', 3)), ...textOf(ordersOf('new', 4, 4))];
    expect(await visibleRows(lake.store, 'copy/orders')).toEqual(expected);
  });

  it('reads the snapshot that was planned, whatever is committed meanwhile', async () => {
    const lake = new Lake();
    await lake.write(ordersOf('old', 2));
    const planned = await lake.read({ columns: ['note'] });
    const [{ range }] = await planned.source.split(planned.table, 1);
    await lake.write({ fields: ordersOf('', 0).fields.slice(0, 1), rows: [[7]] });

    const { source } = await lake.read();
    const sameSplit = { ...source, split: async () => [{ label: '', range }] };
    expect(await readSplits(sameSplit, planned.table, 1)).toEqual([[['old'], ['old']]]);
  });

  it.each(['iceberg', 'hive'])(
    "leaves a mask's values alone when a job rewrites its own %s table",
    async (kind) => {
      const lake = new Lake();
      const writer = { class: kind, db_name: 'lake', hive_parquet_compression: 'none' };
      const masked = {
        reader: { incremental: { column: 'id' }, mask: { note: 'md5' }, rename: { note: 'digest' } },
        writer,
      };
      const rewrite = {
        common: { job_name: 'clean' },
        reader: { ...READER, class: kind, where: 'id > 1' },
        writer,
      };
      for (const [job, count] of [
        [masked, 2],
        [rewrite, 2],
        [masked, 3],
      ] as const) {
        lake.tables.orders = ordersOf('a', count);
        expect(await lake.run(job)).toMatchObject({ status: 'succeeded' });
      }
      const { source, table } = await lake.read({ class: kind, columns: ['digest'] });
      const digest = ['0cc175b9c0f1b6a831c399e269772661'];
      expect(await readSplits(source, table, 1)).toEqual([[digest, digest]]);
    },
  );

  it('refuses a table with equality deletes, and one in the Hive layout', async () => {
    const lake = new Lake();
    await lake.write(ordersOf('old', 2));
    const name = { database: 'lake', table: 'orders' };
    const table = await IcebergTable.open(new DirectoryCatalog(lake.store), name, () => lake.nowMs);
    const [[entry], [{ manifest_path: path }]] = [await table.entries(), await table.manifests()];
    const deletes = { ...entry, file: { ...entry.file, content: CONTENT.equalityDeletes } };
    await table.put(path, encodeManifest([deletes], path, table.snapshot, table.metadata).bytes);
    await expect(lake.read()).rejects.toThrow('lake.orders has equality deletes');

    await lake.write(ordersOf('old', 2), { class: 'hive', db_name: 'plain' });
    await expect(lake.read({ db_name: 'plain' })).rejects.toThrow('Read it with the reader "hive"');
    await expect(lake.read({ db_name: 'none' })).rejects.toThrow('none.orders is not in the warehouse');
  });

  it.each([
    [{ db_name: 'lake' }, /Needs "db_name" and "table_name"/],
    [{ file_path: 'lake/t', catalog: 'rest' }, /Keep one of the two/],
    [{ file_path: 'lake/*' }, /no wildcard/],
  ])('is refused with %j', (keys, message) => {
    const reader = { class: 'iceberg', connection: undefined, db_name: undefined, table_name: undefined };
    expect(refusal(() => bind({ reader: { ...reader, ...keys } }))).toMatch(message);
  });
});
