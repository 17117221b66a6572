import { describe, expect, it } from 'vitest';
import { findRollbacks } from '../../shared/operations/rollback.js';
import { LAYOUTS, ordersOf, textOf, World } from './world.js';

const INCREMENTAL = { reader: { incremental: { column: 'id' } } };

async function deleteFolder(world: World, folder: string) {
  await world.store.delete((await world.store.list(folder)).map(({ key }) => key));
}

describe.each(LAYOUTS)('files deleted by hand from $name', (layout) => {
  async function copyAndDelete(folder: string, settings: object) {
    const world = new World(layout);
    world.tables.orders = ordersOf('x', 2);
    await world.run(settings);
    await deleteFolder(world, folder);
    return world;
  }

  it.each(['refreshed', 'forgotten'])('stop an incremental run, until the table is %s', async (way) => {
    const world = await copyAndDelete('lake/', INCREMENTAL);
    world.tables.orders = ordersOf('x', 3);

    await expect(world.run(INCREMENTAL)).rejects.toThrow('start again from the first row with --refresh');
    if (way === 'forgotten') await deleteFolder(world, '.sailfan/tables/lake/orders/');
    await world.run(INCREMENTAL, { refresh: way === 'refreshed' });
    expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
  });

  it('let a forced incremental run go on without them', async () => {
    const world = await copyAndDelete('lake/', INCREMENTAL);
    world.tables.orders = ordersOf('x', 3);
    await world.run(INCREMENTAL, { force: true });
    expect(await world.visibleRows()).toEqual(['3,x']);
  });

  it('stop an incremental run if they held its watermark', async () => {
    const world = await copyAndDelete('.sailfan/', INCREMENTAL);
    await expect(world.run(INCREMENTAL)).rejects.toThrow(/their watermark is gone/);
    expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
  });

  it('cannot be rolled back to', async () => {
    const world = await copyAndDelete('lake/', {});
    await world.run();
    expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
    await expect(findRollbacks({ job: world.job() }, world.services())).rejects.toThrow(/has deleted 1 file/);
  });
});
