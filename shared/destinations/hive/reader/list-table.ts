import { InvalidJobError } from '../../../base/errors.js';
import { describeCatalog, isSameCatalog } from '../../../contracts/catalog-address.js';
import { tableLabel } from '../../../store/paths.js';
import { LakeTable } from '../lake-table.js';
import { locationOfFolder, plainFolder } from '../placement.js';
import { listCataloged, lookUp, type Lookup } from './list-cataloged.js';
import { listPlainFolder } from './list-folder.js';
import { listOwn } from './list-own.js';
import type { Listing } from './spec.js';

/** Finds a table by its manifest, else in the catalog, else as a folder of the warehouse. */
export async function listTable(lookup: Lookup): Promise<Listing> {
  const { name, settings, services, opener } = lookup;
  const { store } = services;
  const address = services.chooseCatalog(settings.metastore);
  const own = store && (await LakeTable.open(store, name));
  if (own?.manifest) {
    // A metastore that the job names may have another table of this name.
    const { catalog } = own.manifest;
    if (!settings.metastore || !address || (catalog && isSameCatalog(catalog, address)))
      return listOwn(own, lookup);
  }
  const cataloged = await lookUp(address, lookup);
  if (cataloged) return listCataloged(cataloged, address!, lookup);
  if (!store && !address) {
    throw new InvalidJobError(`Give --warehouse, to say where ${tableLabel(name)} is.`);
  }
  const folder = store && !settings.metastore ? locationOfFolder(store, plainFolder(name, '')) : undefined;
  const listing = folder === undefined ? undefined : await listPlainFolder(folder, settings, opener);
  if (listing) return { ...listing, label: tableLabel(name) };
  const places = [
    address && describeCatalog(address),
    store && (!address || folder) && `the warehouse, ${store.locationOf('')}`,
  ];
  throw new InvalidJobError(
    `${tableLabel(name)} is not in ${places.filter(Boolean).join(' or ')}. Check "db_name" and "table_name".`,
  );
}
