import type { Store } from '../../shared/contracts/store.js';
import { DirectoryCatalog } from '../../shared/destinations/iceberg/catalog/directory.js';
import type { ContentFile } from '../../shared/destinations/iceberg/format/manifests.js';
import { stringifyJson } from '../../shared/destinations/iceberg/format/metadata.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import type { World } from '../engine/world.js';

// What other engines do to `lake.orders`, for the tests that have only Node. Trino and Spark do it themselves in theirs.

const ORDERS = { database: 'lake', table: 'orders' };

export async function editMetadata(
  store: Store,
  edit: (metadata: any) => unknown,
  table = ORDERS.table,
): Promise<void> {
  const { metadata, metadataLocation } = await new DirectoryCatalog(store).load({ ...ORDERS, table });
  edit(metadata);
  const version = Number(/v(\d+)\.metadata/.exec(metadataLocation)[1]) + 1;
  await store.put(`lake/${table}/metadata/v${version}.metadata.json`, Buffer.from(stringifyJson(metadata)));
}

/** `change` is given the live data files. */
export async function commitAsRival(
  world: World,
  change: (files: ContentFile[]) => { added: ContentFile[]; removed: ContentFile[] },
): Promise<void> {
  const table = await IcebergTable.open(new DirectoryCatalog(world.store), ORDERS, () => world.nowMs++);
  const files = (await table.liveFiles()).map(({ file }) => file);
  await table.commit({ action: { type: 'compact' }, ...change(files) });
}
