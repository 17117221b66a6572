import { beforeEach, expect, it } from 'vitest';
import type { Field } from '../../shared/columns/types.js';
import type { Catalog, TableDefinition, TableName } from '../../shared/contracts/catalog.js';

export const field = (name: string, kind: 'int' | 'bigint' | 'string'): Field => ({ name, type: { kind } });

export const ORDERS: TableDefinition = {
  fields: [field('Id', 'int'), { name: 'price', type: { kind: 'decimal', precision: 9, scale: 2 } }],
  partitionKeys: [field('DT', 'string')],
  location: 's3://lake/orders/',
};

export function partition(value: string, run = 'first') {
  return { values: [value], location: `s3://lake/${run}/${encodeURIComponent(value)}` };
}

let databaseCount = 0;

export function newTableName(): TableName {
  return { database: `lake_${++databaseCount}`, table: 'orders' };
}

/** What every Catalog promises. */
export function catalogContract(createCatalog: () => Catalog): void {
  let catalog: Catalog;
  let name: TableName;
  beforeEach(() => {
    catalog = createCatalog();
    name = newTableName();
  });

  it('knows nothing of a missing table', async () => {
    expect(await catalog.getTable(name)).toBeUndefined();
    expect(await catalog.getPartitions(name, [['a']])).toEqual([]);
    await catalog.dropPartitions(name, [['a']]);
    await expect(catalog.putPartitions(name, [partition('a')])).rejects.toMatchObject({
      name: 'SailfanError',
    });
  });

  it('creates a database and a table, in lower case, for several callers at once', async () => {
    const shouted = { database: name.database.toUpperCase(), table: 'ORDERS' };
    await Promise.all([catalog.putTable(shouted, ORDERS), catalog.putTable(name, ORDERS)]);
    expect(await catalog.getTable(name)).toEqual({
      location: 's3://lake/orders',
      columns: [
        { name: 'id', type: 'int' },
        { name: 'price', type: 'decimal(9,2)' },
      ],
      partitionKeys: [{ name: 'dt', type: 'string' }],
      isParquet: true,
      usesProjection: false,
    });
  });

  it('adds and retypes columns, and neither drops nor narrows one', async () => {
    await catalog.putTable(name, ORDERS);
    await catalog.putTable(name, { ...ORDERS, fields: [field('note', 'string'), field('ID', 'bigint')] });
    await catalog.putTable(name, ORDERS);
    expect((await catalog.getTable(name))?.columns).toEqual([
      { name: 'id', type: 'bigint' },
      { name: 'price', type: 'decimal(9,2)' },
      { name: 'note', type: 'string' },
    ]);
  });

  it.each([
    { partitionKeys: [], location: 's3://lake/moved' },
    { partitionKeys: ORDERS.partitionKeys, location: 's3://lake/orders' },
  ])('moves a table only if it has no partition keys: $location', async ({ partitionKeys, location }) => {
    await catalog.putTable(name, { ...ORDERS, partitionKeys });
    await catalog.putTable(name, { ...ORDERS, partitionKeys, location: 's3://lake/moved/' });
    expect((await catalog.getTable(name))?.location).toBe(location);
  });

  it('creates, repoints and drops partitions, any number of times', async () => {
    const odd = "a/b=c 'é'";
    await catalog.putTable(name, ORDERS);
    await catalog.putPartitions(name, [partition('1'), partition(odd)]);
    for (let pass = 0; pass < 2; pass++) {
      await catalog.putPartitions(name, [partition(odd, 'second'), partition('3')]);
      await catalog.dropPartitions(name, [['1'], ['never']]);
      expect(await catalog.getPartitions(name, [['1'], [odd], ['3']])).toEqual([
        partition(odd, 'second'),
        partition('3'),
      ]);
    }
    expect(await catalog.getPartitions(name, [])).toEqual([]);
  });

  it('lists partitions, and finds each by its values', async () => {
    const values = ['50%6E', 'A', 'Null', '__HIVE_DEFAULT_PARTITION__', 'a', 'a/b: é'];
    const partitions = values.map((value) => partition(value));
    await catalog.putTable(name, ORDERS);
    await catalog.putPartitions(name, partitions);
    const listed = (await catalog.listPartitions(name)).sort();
    expect(listed.flat()).toEqual(values);
    expect(await catalog.getPartitions(name, listed)).toEqual(partitions);
  });
}
