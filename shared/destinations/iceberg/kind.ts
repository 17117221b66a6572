import type { DestinationKind } from '../../contracts/destination.js';
import { lakeTableNameOf } from '../../job/names.js';
import type { IcebergSpec } from './spec.js';

/** Iceberg tables in format 2, in a directory or a catalog. Their code is loaded only for a job that writes one. */
export const ICEBERG_DESTINATION: DestinationKind<IcebergSpec> = {
  isLake: true,
  nameOf: lakeTableNameOf,
  open: async (services) => (await import('./destination.js')).openIceberg(services),
  async lookUp(address, name, services, retryPolicy) {
    const { openIcebergCatalog } = await import('./catalog/open.js');
    return (await openIcebergCatalog(address, services, retryPolicy)).load(name);
  },
};
