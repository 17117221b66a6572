import { InvalidJobError } from '../base/errors.js';

/**
 * Names a catalog in plans and manifests: `glue`, or a Hive metastore's URIs, each as `thrift://host:port`,
 * with commas between them. An Iceberg REST catalog is `connection:NAME`, a URL with no login, or the ARN of an
 * S3 table bucket.
 */
export type CatalogAddress = string;

export const GLUE: CatalogAddress = 'glue';

const DEFAULT_PORT = '9083';
const METASTORE_URI = /^thrift:\/\/([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?\/?$/;

/** The address of the metastore that `hive.metastore.uris` names. */
export function metastoreAddress(written: string): CatalogAddress {
  const uris = written.split(',').map((uri) => {
    const [, host, port = DEFAULT_PORT] = METASTORE_URI.exec(uri.trim().toLowerCase()) ?? [];
    if (host && Number(port) >= 1 && Number(port) <= 65535) return `thrift://${host}:${Number(port)}`;
    // A URI can hold a password, so it is not quoted.
    throw new InvalidJobError('Write each metastore URI as thrift://host:9083, with commas between several.');
  });
  return [...new Set(uris)].join(',');
}

const CONNECTION = 'connection:';

export const TABLE_BUCKET_ARN = /^arn:[a-z-]+:s3tables:(?<region>[a-z\d-]+):\d{12}:bucket\/[a-z\d_-]{3,63}$/;

export function connectionAddress(name: string): CatalogAddress {
  return CONNECTION + name;
}

/** The connection that leads to a REST catalog, if the address is one's. */
export function connectionOf(address: CatalogAddress | undefined): string | undefined {
  return address?.startsWith(CONNECTION) ? address.slice(CONNECTION.length) : undefined;
}

export function isMetastore(address: CatalogAddress): boolean {
  return address.startsWith('thrift:');
}

export function urisOf(address: CatalogAddress): string[] {
  return address.split(',');
}

/** A metastore's servers come and go, so two lists name the same one if they share a server. */
export function isSameCatalog(a: CatalogAddress, b: CatalogAddress): boolean {
  return urisOf(a).some((uri) => urisOf(b).includes(uri));
}

export function describeCatalog(address: CatalogAddress | undefined): string {
  if (address === undefined) return 'no catalog';
  if (address === GLUE) return 'Glue';
  if (isMetastore(address)) return `the Hive metastore at ${address}`;
  if (TABLE_BUCKET_ARN.test(address)) return `the table bucket ${address}`;
  const connection = connectionOf(address);
  return connection ? `the REST catalog "${connection}"` : `the REST catalog at ${address}`;
}
