import { InvalidJobError } from '../../../base/errors.js';
import {
  connectionAddress,
  GLUE,
  isMetastore,
  TABLE_BUCKET_ARN,
  type CatalogAddress,
} from '../../../contracts/catalog-address.js';
import { CONNECTION_NAME } from '../../../job/build/connection.js';
import type { BuildContext } from '../../../job/build/context.js';
import { isCatalogUrl, parseCatalogUrl } from '../../../job/catalog-url.js';
import { key, text } from '../../../job/schema/values.js';
import type { Site } from '../../../job/site.js';
import { hasVariable } from '../../../job/variables.js';

export const catalogKey = key(
  text,
  '"glue", or a REST catalog: the name of a connection, the ARN of an S3 table bucket, or a URL that needs no login.',
);

/** The address that a reader's or writer's `catalog` names. `site` is the reader's or writer's own. */
export function buildCatalog(
  written: string | undefined,
  site: Site,
  context: BuildContext,
): CatalogAddress | undefined {
  return site.at('catalog').convert(written?.trim(), (catalog) => {
    if (catalog.toLowerCase() === GLUE) return GLUE;
    if (CONNECTION_NAME.test(catalog)) {
      context.connectionNames.add(catalog);
      return connectionAddress(catalog);
    }
    // Plans store the address, and a variable could bring a secret into it.
    if (hasVariable(catalog)) throw new InvalidJobError(`Takes no variable. ${USE_A_CONNECTION}`);
    if (TABLE_BUCKET_ARN.test(catalog)) return catalog;
    if (isMetastore(catalog)) throw new InvalidJobError(NO_METASTORE);
    if (!isCatalogUrl(catalog)) {
      throw new InvalidJobError(
        'Must be "glue", the name of a connection, a URL such as https://host/api/catalog, or an ARN such as ' +
          'arn:aws:s3tables:us-east-1:111122223333:bucket/lake.',
      );
    }
    if (parseCatalogUrl(catalog).login.password)
      throw new InvalidJobError(`Takes no login. ${USE_A_CONNECTION}`);
    context.writtenConnectionCount++;
    // Commas separate the servers of an address.
    return new URL(catalog).href.replaceAll(',', '%2C');
  });
}

export const NO_METASTORE =
  'sailfan keeps no Iceberg table in a Hive metastore. Remove this key to use Glue or a directory, name a REST catalog ' +
  'in "catalog", or use the writer "hive".';

const USE_A_CONNECTION = 'Write a name, such as "lake", and put the URL in SAILFAN_CONNECTION_LAKE.';
