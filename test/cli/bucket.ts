import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GetPartitionsCommand, GlueClient } from '@aws-sdk/client-glue';
import { GetObjectCommand, ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { scratchFolder } from '../rig/scratch.js';
import { lakeOrders } from './shop.js';

/** The orders of each partition of a table, found as Athena finds them: by Glue's locations. */
export async function catalogOrders(database: string, table = 'orders'): Promise<Record<string, unknown[]>> {
  const { Partitions = [] } = await new GlueClient().send(
    new GetPartitionsCommand({ DatabaseName: database, TableName: table }),
  );
  const orders: Record<string, unknown[]> = {};
  for (const { Values, StorageDescriptor } of Partitions) {
    orders[Values!.join('/')] = await bucketOrders(StorageDescriptor!.Location!);
  }
  return orders;
}

export async function bucketOrders(location: string): Promise<unknown[]> {
  // moto gives a multipart object's checksum as if it were the whole object's.
  const s3 = new S3Client({ forcePathStyle: true, responseChecksumValidation: 'WHEN_REQUIRED' });
  const [, Bucket, path] = /^s3:\/\/([^/]+)\/(.*?)\/?$/.exec(location)!;
  const { Contents = [] } = await s3.send(new ListObjectsV2Command({ Bucket, Prefix: `${path}/` }));
  const folder = scratchFolder();
  for (const [index, { Key }] of Contents.entries()) {
    const { Body } = await s3.send(new GetObjectCommand({ Bucket, Key }));
    writeFileSync(join(folder, `${index}.parquet`), await Body!.transformToByteArray());
  }
  return lakeOrders(folder);
}
