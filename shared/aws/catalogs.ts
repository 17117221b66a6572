import { InvalidJobError } from '../base/errors.js';
import { GLUE, TABLE_BUCKET_ARN, urisOf, type CatalogAddress } from '../contracts/catalog-address.js';
import type { Settings } from './settings.js';

/** An execution's input must not be able to aim the functions at a host of its choice. */
export function checkCatalogIsOffered(
  address: CatalogAddress,
  { environment, metastores }: Pick<Settings, 'environment' | 'metastores'>,
): void {
  const other = urisOf(address).find((uri) => uri !== GLUE && !metastores.includes(uri));
  if (!other) return;
  throw new InvalidJobError(
    `The environment "${environment}" may not reach the Hive metastore at ${other}. Add it to the environment's ` +
      '"lake.metastores" and deploy, or remove "metastore_properties" to use Glue.',
  );
}

export function checkTableBucketIsOffered(
  address: CatalogAddress,
  { environment, tableBuckets }: Pick<Settings, 'environment' | 'tableBuckets'>,
): void {
  if (!TABLE_BUCKET_ARN.test(address) || tableBuckets.includes(address)) return;
  throw new InvalidJobError(
    `The environment "${environment}" may not use the table bucket ${address}. Add it to the environment's ` +
      '"lake.tableBuckets" and deploy.',
  );
}
