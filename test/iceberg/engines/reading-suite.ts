import { expect, it } from 'vitest';
import { findRollbacks, rollBack } from '../../../shared/operations/rollback.js';
import { EVERY_TYPE, EVERY_TYPE_TABLE, expectEveryType, tableOf, type Sample } from './samples.js';
import { ordersTable, SharedTable, type Partner } from './shared-table.js';

const BEFORE_1970 = "TIMESTAMP '1969-12-31 22:59:59.999999'";
const DATES: Sample = ['DATE', "DATE '1969-12-31'", "DATE '2027-01-03'"];
const TIMES: Sample = ['TIMESTAMP', BEFORE_1970, "TIMESTAMP '2027-01-03 05:00:00'"];
const TEXTS: Sample = ['TEXT', "'é😀/ b=%'", "'plain'"];
const DECIMALS: Sample = ['DECIMAL(20,2)', '-1.29', '123456789012345678.90'];

/** Each transform with each kind of type that it takes. `?` is the column. */
const LEVELS: [string, Sample][] = [
  ...[EVERY_TYPE.flag, EVERY_TYPE.big, DATES, TIMES, TEXTS, DECIMALS].map((sample) => ['?', sample]),
  ...['year(?)', 'month(?)', 'day(?)'].flatMap((level) => [
    [level, DATES],
    [level, TIMES],
  ]),
  ['hour(?)', TIMES],
  ['day(?)', EVERY_TYPE.instant],
  ...[EVERY_TYPE.small, EVERY_TYPE.big, DATES, TIMES, TEXTS, DECIMALS, EVERY_TYPE.bytes].map((sample) => [
    'bucket(1000, ?)',
    sample,
  ]),
  ...[EVERY_TYPE.small, EVERY_TYPE.big, TEXTS, DECIMALS].map((sample) => ['truncate(2, ?)', sample]),
] as [string, Sample][];

/** Each kind of Iceberg table that sailfan writes, as another engine reads it. */
export function readingSuite(partner: Partner, { bucketsBinary = true } = {}): void {
  const levels = LEVELS.filter(([, sample]) => bucketsBinary || sample !== EVERY_TYPE.bytes);

  /** Each column's filter must find its row, and must not open another row's file. */
  async function expectFiltersToPrune(table: SharedTable, samples: Record<string, Sample>): Promise<void> {
    const { files } = (await table.open()).loaded;
    for (const [path] of await table.select(`DISTINCT ${partner.fileColumn}`, 'WHERE id <> 1')) {
      const { store, key } = await files.resolve(path as string);
      await store.delete([key]);
    }
    const filters = Object.entries(samples).map(([name, [, first]]) => `${name} = ${first}`);
    const queries = filters.map(
      (filter, at) => `SELECT ${at} AS place, id FROM ${table.fullName} WHERE ${filter} AND id < 10`,
    );
    const found = await partner.query(`${queries.join(' UNION ALL ')} ORDER BY place`);
    expect(found.map(([at, id]) => [filters[at as number], id])).toEqual(
      filters.map((filter) => [filter, 1]),
    );
  }

  it('reads every type, and skips files by the bounds of each', async () => {
    const table = await SharedTable.create(partner, EVERY_TYPE_TABLE, { writer: { partition_by: ['id'] } });
    await table.run();
    await expectEveryType(table);
    await expectFiltersToPrune(table, EVERY_TYPE);
  });

  it('agrees on every partition transform, and prunes by each', async () => {
    const samples = Object.fromEntries(levels.map(([, sample], at) => [`c${at}`, sample]));
    const partition_by = levels.map(([level], at) => level.replace('?', `c${at}`));
    const table = await SharedTable.create(partner, tableOf(samples), { writer: { partition_by } });
    await table.run();

    // The engine works out the partitions of these copies, so any difference makes another partition.
    await table.execute((name) => [
      `INSERT INTO ${name} SELECT id + 10, ${Object.keys(samples)} FROM ${name}`,
    ]);
    const partitions = partner.metadataTable(table.fullName, 'partitions');
    expect(await partner.query(`SELECT record_count FROM ${partitions}`)).toEqual([[2], [2], [2]]);
    await expectFiltersToPrune(table, samples);
  });

  it.each(['zstd', 'gzip', 'none'])(
    'reads an overwrite with the codec %s',
    async (hive_parquet_compression) => {
      const table = await ordersTable(partner, {
        reader: { incremental: null },
        writer: { hive_parquet_compression },
      });
      await table.change(1);
      await table.run();
      await table.expectSourceRows();
    },
  );

  it('reads appends, and an earlier snapshot', async () => {
    const table = await ordersTable(partner, { writer: { write_mode: 'append' } });
    const first = (await table.open()).snapshot['snapshot-id'];
    await table.change(1);
    await table.run();
    expect(await table.select('id, note', 'WHERE id IN (11, 21, 201) ORDER BY id, note')).toEqual([
      [11, 'first'],
      [11, 'round 1'],
      [21, 'first'],
      [201, 'round 1'],
    ]);
    expect(await table.select('count(*)', '')).toEqual([[103]]);
    expect(await table.select('count(*)', `FOR VERSION AS OF ${first}`)).toEqual([[100]]);
  });

  it.each([
    { name: 'position deletes', writer: {}, deletes: 1 },
    { name: 'position deletes in partitions', writer: { partition_by: ['kind'] }, deletes: 2 },
    { name: 'rewritten files', writer: { partition_by: ['kind'], rewrite_threshold: 0 }, deletes: 0 },
  ])('reads merges with $name', async ({ writer, deletes }) => {
    const table = await ordersTable(partner, { writer });
    for (const round of [1, 2]) {
      await table.change(round);
      await table.run();
    }
    expect(await table.countFiles()).toMatchObject({ deletes });
    await table.expectSourceRows();
    // An engine may answer these from the manifests alone.
    expect(await table.select('count(*), max(id)', '')).toEqual([[100, 202]]);
  });

  it('reads old and new files after changes of columns and partitioning', async () => {
    const table = await ordersTable(partner, { writer: { partition_by: ['kind'] } });
    await table.db.query('ALTER TABLE orders ADD price DECIMAL(5,2), ADD gone INT');
    await table.db.query('UPDATE orders SET price = 1.25, gone = 1, revision = DEFAULT WHERE id IN (1, 2)');
    await table.run();

    await table.db.query(
      'ALTER TABLE orders ALTER id TYPE BIGINT, ALTER price TYPE DECIMAL(30,2), DROP gone',
    );
    await table.db.query(
      "INSERT INTO orders (id, kind, price) VALUES (5000000000, 'a', 12345678901234567890.5)",
    );
    await table.change(1);
    table.keys.writer.partition_by = ['bucket(4, id)'];
    expect((await table.run()).recopied).toBeUndefined();

    await table.expectSourceRows();
    // Trino 434 fails to filter by a decimal that has grown past 18 digits, so this filters by the key.
    expect(
      await table.select(
        `id, CAST(price AS ${partner.textType})`,
        'WHERE id IN (1, 2) OR id > 1000 ORDER BY id',
      ),
    ).toEqual([
      [1, '1.25'],
      [2, '1.25'],
      [5_000_000_000, '12345678901234567890.50'],
    ]);
    expect(await table.select('kind', 'WHERE id IN (60, 61) ORDER BY id')).toEqual([['b'], ['c']]);
    await expect(table.select('gone')).rejects.toThrow(/cannot be resolved/);
  });

  it('reads a table that has compacted itself and expired its snapshots', async () => {
    const runCount = 10;
    const table = await ordersTable(partner, { writer: { keep_snapshots: 2, keep_replaced_days: 0 } });
    for (let run = 0; run < runCount; run++) {
      await table.db.query(
        `UPDATE orders SET note = 'run ${run}', revision = DEFAULT WHERE id IN (1, ${2 + run})`,
      );
      await table.run();
    }
    expect((await table.countFiles()).data).toBeLessThanOrEqual(runCount / 2);
    const snapshots = await partner.query(
      `SELECT operation FROM ${partner.metadataTable(table.fullName, 'snapshots')}`,
    );
    expect(snapshots.length).toBeLessThanOrEqual(runCount / 2);
    await table.expectSourceRows();
  });

  it('reads a table that sailfan has rolled back, and the run after that', async () => {
    const table = await ordersTable(partner);
    await table.change(1);
    await table.run();
    const earlier = await table.select('*');
    await table.change(2);
    await table.run();

    const services = table.services();
    for (const each of await findRollbacks({ job: table.job() }, services)) await rollBack(each, services);
    expect(await table.select('*')).toEqual(earlier);
    await table.run();
    await table.expectSourceRows();
  });
}
