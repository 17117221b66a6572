import { groupBy } from '../../shared/base/collections.js';
import { download, queryLake } from '../machine/lake-reader.js';
import { scratchFolder } from '../rig/scratch.js';
import { lakeOrders } from './shop.js';

/** The orders of a table in the database `lake`, as Glue locates them, by their partition's `dt`. */
export async function catalogOrders(table: string): Promise<Record<string, unknown[]>> {
  const rows = await queryLake(`lake.${table}`, 'SELECT dt, id, name, total, placed FROM t ORDER BY t.id');
  const partitions = [...groupBy(rows, ({ dt }) => dt)];
  return Object.fromEntries(partitions.map(([dt, some]) => [dt, some.map(({ dt: _dt, ...order }) => order)]));
}

export async function bucketOrders(location: string): Promise<unknown[]> {
  const folder = scratchFolder();
  await download(location, folder);
  return lakeOrders(folder);
}
