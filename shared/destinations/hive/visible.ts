import { groupBy } from '../../base/collections.js';
import { SailfanError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import type { Field } from '../../columns/types.js';
import { describeCatalog } from '../../contracts/catalog-address.js';
import type { CatalogTable } from '../../contracts/catalog.js';
import type { QueryView, VisiblePartition } from '../../contracts/lake.js';
import type { LakeServices } from '../../contracts/services.js';
import type { StoredObject } from '../../contracts/store.js';
import { folderOfKey } from '../../store/paths.js';
import { partitionPath } from '../../transform/partition-path.js';
import type { LakeTable } from './lake-table.js';
import { dataFilesIn, filesOfSlice } from './listing.js';
import { catalogOf, folderOfLocation, locationOfFolder, plainFolder } from './placement.js';
import { levelsOfFolders, valueOfLevel } from './reader/partitions.js';

interface Found extends Pick<VisiblePartition, 'path' | 'isStray'> {
  /** Where the catalog points, if it lists partitions. */
  readonly location?: string;
  list(): Promise<StoredObject[]>;
}

/** Finds partitions and files as a query does, in the catalog and the folders. The manifest only says who wrote them. */
export async function queryView(table: LakeTable, services: LakeServices): Promise<QueryView> {
  const entries = new Map(await table.list('partition'));
  const partitions = (await findPartitions(table, services)).map((found): VisiblePartition => {
    const { path, isStray, location } = found;
    const entry = isStray ? undefined : entries.get(path);
    const isMoved = entry?.folder !== undefined && location !== locationOfFolder(table.store, entry.folder);
    return {
      path,
      isStray,
      isForeign: !entry?.readAtMs,
      movedTo: isMoved ? location : undefined,
      replacedBy: entry?.replacedBy,
      async files() {
        const slices = await table.slicesOf(path);
        const own = slices.flatMap(([name, slice]) => filesOfSlice(name, slice.files));
        const mixed = new Set(
          slices.flatMap(([, { files }]) => files.flatMap(({ key, isMixed }) => (isMixed ? key : []))),
        );
        const runIds = new Map(own.map(({ key, runId }) => [key, runId]));
        return (await found.list()).map((file) => ({
          ...file,
          partition: path,
          runId: runIds.get(file.key),
          isMixed: mixed.has(file.key),
        }));
      },
    };
  });
  return {
    partitions,
    latestWrites: (await table.list('latest')).map(([job, { at, jobVersion }]) => ({ job, at, jobVersion })),
    async findWindow({ windowId }) {
      const append = windowId === undefined ? undefined : await table.get('window', windowId);
      return append && (({ runId }) => runId === append.runId);
    },
  };
}

async function findPartitions(table: LakeTable, services: LakeServices): Promise<Found[]> {
  const { name, store } = table;
  const manifest = table.manifest!;
  const keys = manifest.state.partitionKeys;
  const catalog = await catalogOf(manifest, services);
  if (!catalog) return partitionsInFolder(table, plainFolder(name, ''));

  const known = await catalog.getTable(name);
  const fault = faultOf(known, manifest.state.fields, keys);
  if (fault) throw new SailfanError(`In ${describeCatalog(manifest.catalog)} the table ${fault}.`);
  const folderAt = (location: string) => {
    const folder = folderOfLocation(store, location);
    if (folder !== undefined) return folder;
    throw new SailfanError(
      `The catalog sends queries to ${location}, which is outside the warehouse. Point it back, or overwrite those rows.`,
    );
  };
  if (known!.usesProjection) return partitionsInFolder(table, folderAt(known!.location));
  const listed =
    keys.length === 0
      ? [{ values: [], location: known!.location }]
      : await catalog.getPartitions(name, await catalog.listPartitions(name));
  return listed
    .map(({ values, location }) => ({
      path: partitionPath(keys.map((key, level) => ({ name: key.name, value: values[level]! }))),
      location,
      list: async () => dataFilesIn(store, folderAt(location)),
    }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** Why queries through the catalog cannot see the rows as they were written. */
function faultOf(known: CatalogTable | undefined, fields: readonly Field[], keys: readonly Field[]) {
  if (!known) return 'is missing, so queries do not find it';
  if (!known.isParquet) return 'is no longer one of Parquet files';
  const namesOf = (columns: readonly { name: string }[]) => columns.map(({ name }) => name.toLowerCase());
  if (namesOf(known.partitionKeys).join() !== namesOf(keys).join())
    return 'has other partition keys than its files';
  const columns = new Set(namesOf(known.columns));
  const lost = namesOf(fields).filter((name) => !columns.has(name));
  return lost.length > 0 ? `lacks columns that its files have: ${someOf(lost)}` : undefined;
}

async function partitionsInFolder(table: LakeTable, root: string): Promise<Found[]> {
  const keys = table.manifest!.state.partitionKeys;
  const byFolder = groupBy(await dataFilesIn(table.store, root), ({ key }) => folderOfKey(key));
  const folders = [...byFolder].map(([folder, files]) => {
    const below = folder.slice(root.length, -1);
    const levels = levelsOfFolders(below.split('/'));
    const values = keys.map(({ name }) => ({
      name,
      value: valueOfLevel(levels, name.toLowerCase()) ?? null,
    }));
    const isStray = values.some(({ value }) => value === null);
    return { path: isStray ? below : partitionPath(values), isStray, files };
  });
  return [...groupBy(folders, ({ path }) => path)].map(([path, some]) => ({
    path,
    isStray: some[0]!.isStray,
    list: () => Promise.resolve(some.flatMap(({ files }) => files)),
  }));
}
