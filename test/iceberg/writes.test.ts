import { describe, expect, it } from 'vitest';
import { ordersOf, textOf } from '../engine/world.js';
import { IcebergWorld, orphans } from './tables.js';

const INCREMENTAL = { reader: { incremental: { column: 'id' } }, writer: { write_mode: 'append' } };

describe.each(['directory', 's3'])('an Iceberg table in a store like %s', (like) => {
  it('is overwritten', async () => {
    const world = new IcebergWorld({ like });
    for (const orders of [ordersOf('old', 5), ordersOf('new', 3), ordersOf('none', 0)]) {
      world.tables.orders = orders;
      expect(await world.run()).toMatchObject({ status: 'succeeded' });
      expect(await world.visibleRows()).toEqual(textOf(orders));
    }
    expect(await orphans(world.store)).toEqual([]);
  });

  it('is appended to', async () => {
    const world = new IcebergWorld({ like });
    for (const count of [2, 5, 5, 6]) {
      world.tables.orders = ordersOf('new', count);
      expect(await world.run(INCREMENTAL)).toMatchObject({ status: 'succeeded' });
      expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
    }
  });
});
