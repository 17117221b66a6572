import { GLUE, type CatalogAddress } from '../../../contracts/catalog-address.js';
import type { Catalog } from '../../../contracts/catalog.js';
import type { RetryPolicy } from '../../../contracts/connection.js';
import type { Services } from '../../../contracts/services.js';

/** Opens each catalog once, and loads its client only then. */
export function catalogOpener(): Services['openCatalog'] {
  const opened = new Map<CatalogAddress, Promise<Catalog>>();
  return (address, metastoreRetries) => {
    if (metastoreRetries && address !== GLUE) return load(address, metastoreRetries);
    if (!opened.has(address)) opened.set(address, load(address));
    return opened.get(address)!;
  };
}

async function load(address: CatalogAddress, retryPolicy?: RetryPolicy): Promise<Catalog> {
  if (address === GLUE) return new (await import('./glue.js')).GlueCatalog();
  return new (await import('./metastore/metastore.js')).HiveMetastore(address, retryPolicy);
}
