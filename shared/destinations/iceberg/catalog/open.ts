import { describeCatalog, GLUE, type CatalogAddress } from '../../../contracts/catalog-address.js';
import type { RetryPolicy } from '../../../contracts/connection.js';
import type { Services } from '../../../contracts/services.js';
import type { IcebergCatalog } from './catalog.js';

export type CatalogServices = Pick<Services, 'store' | 'connection'> & Partial<Pick<Services, 'now'>>;

/** By warehouse and address, so that a run's tables share one client and one token. */
const opened = new WeakMap<object, Map<CatalogAddress, IcebergCatalog>>();

/** With no address, the warehouse's own folders are the catalog. Each kind's client is loaded only when it is named. */
export async function openIcebergCatalog(
  address: CatalogAddress | undefined,
  services: CatalogServices,
  retryPolicy?: RetryPolicy,
): Promise<IcebergCatalog> {
  if (address === undefined)
    return new (await import('./directory.js')).DirectoryCatalog(services.store, services.now);
  if (retryPolicy) return connect(address, services, retryPolicy);
  // A reader may have no warehouse.
  const owner = services.store ?? services;
  const known = opened.get(owner) ?? new Map<CatalogAddress, IcebergCatalog>();
  opened.set(owner, known);
  const catalog = known.get(address) ?? (await connect(address, services));
  return known.get(address) ?? known.set(address, catalog).get(address)!;
}

async function connect(
  address: CatalogAddress,
  services: CatalogServices,
  retryPolicy?: RetryPolicy,
): Promise<IcebergCatalog> {
  const { store, now } = services;
  if (address === GLUE) return new (await import('./glue.js')).GlueIcebergCatalog(store, now, retryPolicy);
  const [{ RestCatalog }, { restServerOf }] = await Promise.all([
    import('./rest.js'),
    import('./rest-server.js'),
  ]);
  return new RestCatalog(await restServerOf(address, services), describeCatalog(address), store, retryPolicy);
}
