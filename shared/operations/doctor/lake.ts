import { SailfanError } from '../../base/errors.js';
import { randomId } from '../../base/ids.js';
import { describeCatalog, GLUE, isMetastore, type CatalogAddress } from '../../contracts/catalog-address.js';
import type { Store } from '../../contracts/store.js';
import { attempt, type Check } from './check.js';

/** Does all that a run does to the Store, in a folder of its own, and leaves nothing behind. */
export function checkStore(store: Store): Promise<Check> {
  const mend =
    'Runs must list, read, write and delete there. On S3 they also list and abort multipart uploads, and need ' +
    "kms:Decrypt and kms:GenerateDataKey on the bucket's key. Check the policies of the bucket, the key and the " +
    "VPC endpoint, and that the subnets' route tables have the S3 endpoint.";
  return attempt({ area: 'bucket', subject: store.locationOf(''), mend }, async () => {
    const folder = `.sailfan/doctor/${randomId()}/`;
    const key = `${folder}probe`;
    const body = Buffer.from('probe');
    await store.putIfAbsent(key, body);
    try {
      if (await store.putIfAbsent(key, Buffer.from('rival'))) {
        throw new SailfanError('It ignores If-None-Match, on which every commit depends.');
      }
      const [stored, listed] = await Promise.all([store.get(key), store.list(folder)]);
      if (!stored?.equals(body) || listed.length !== 1)
        throw new SailfanError('What was written did not come back.');

      const upload = await store.stage(`${folder}staged`);
      await upload.write([body]);
      const staged = await upload.finish();
      await store.listStaged(folder).finally(() => store.abort(staged));
    } finally {
      await store.delete([key]);
    }
    return 'Files can be written, staged, read, listed and deleted.';
  });
}

/** It only reads, since a table made to try the catalog would show in people's query editors. */
export function checkCatalog(
  address: CatalogAddress,
  database: string,
  lookUp: () => Promise<unknown>,
): Promise<Check> {
  const mend =
    address === GLUE
      ? "Check that Glue can be reached (from a VPC, by its endpoint or NAT), the catalog's resource policy and key, " +
        'and, under Lake Formation, that the environment has "lake.lakeFormation".'
      : `Check "${isMetastore(address) ? 'metastore_properties' : 'catalog'}", and that the catalog admits this machine ` +
        "or the functions' security group.";
  return attempt({ area: 'catalog', subject: `database ${database}`, mend }, async () => {
    await lookUp();
    return `Its tables can be looked up in ${describeCatalog(address)}.`;
  });
}
