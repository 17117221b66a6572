import { InvalidJobError } from '../../../base/errors.js';
import { connectionOf, TABLE_BUCKET_ARN, type CatalogAddress } from '../../../contracts/catalog-address.js';
import type { Connection, RestCatalogSettings } from '../../../contracts/connection.js';
import type { Services } from '../../../contracts/services.js';
import { catalogConnection, connectionVariable } from '../../../job/local-connections.js';

export type RestServer = Connection & { readonly catalog: RestCatalogSettings };

/** The server and the login that an address stands for. */
export async function restServerOf(
  address: CatalogAddress,
  services: Pick<Services, 'connection'>,
): Promise<RestServer> {
  const name = connectionOf(address);
  const connection = name ? await services.connection(name) : catalogConnection(urlOf(address));
  if (connection.catalog) return connection as RestServer;
  throw new InvalidJobError(
    `The connection "${name}" is not an Iceberg catalog. Set ${connectionVariable(name!)} to a URL such as ` +
      'https://client:secret@host/api/catalog, or in a deployment give the connection "catalog".',
  );
}

function urlOf(address: CatalogAddress): string {
  const region = TABLE_BUCKET_ARN.exec(address)?.groups?.region;
  if (!region) return address;
  const { AWS_ENDPOINT_URL_S3TABLES, AWS_ENDPOINT_URL } = process.env;
  const domain = address.startsWith('arn:aws-cn:') ? 'amazonaws.com.cn' : 'amazonaws.com';
  const endpoint = AWS_ENDPOINT_URL_S3TABLES || AWS_ENDPOINT_URL || `https://s3tables.${region}.${domain}`;
  const query = new URLSearchParams({ warehouse: address, sigv4: 's3tables', region });
  return `${endpoint.replace(/\/$/, '')}/iceberg?${query.toString()}`;
}
