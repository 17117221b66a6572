import { InvalidJobError } from '../base/errors.js';
import { GLUE, urisOf, type CatalogAddress } from '../contracts/catalog-address.js';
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
