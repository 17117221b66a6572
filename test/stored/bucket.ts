// A warehouse on S3 with Glue. Its fixture holds the objects in `bucket/`, and Glue's entries in `glue.json`.

import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Glue } from '@aws-sdk/client-glue';
import { S3 } from '@aws-sdk/client-s3';
import { useAws } from '../rig/aws.js';
import type { Site } from './site.js';

const Bucket = 'stored';
const DatabaseName = 'lake';
const TABLE = { DatabaseName, TableName: 'orders' };
// moto gives the checksum of an upload's parts as if it were that of the whole object.
const s3 = () => new S3({ forcePathStyle: true, responseChecksumValidation: 'WHEN_REQUIRED' });

export async function useBucket(site: Site): Promise<void> {
  Object.assign(site.env, (await useAws()).env, { SAILFAN_WAREHOUSE: `s3://${Bucket}/warehouse` });
  await s3().createBucket({ Bucket });
}

/** Copies the objects below a prefix into a folder of the site. */
export async function download(site: Site, folder: string, Prefix = ''): Promise<void> {
  const client = s3();
  for (const { Key } of (await client.listObjectsV2({ Bucket, Prefix })).Contents ?? []) {
    const { Body } = await client.getObject({ Bucket, Key });
    site.write(join(folder, Key!), Buffer.from(await Body!.transformToByteArray()));
  }
}

export async function partitions() {
  return (await new Glue().getPartitions(TABLE)).Partitions!;
}

export async function pullBucket(site: Site): Promise<void> {
  await download(site, 'bucket');
  const { Table } = await new Glue().getTable({ DatabaseName, Name: TABLE.TableName });
  const { Name, TableType, Parameters, PartitionKeys, StorageDescriptor } = Table!;
  const TableInput = { Name, TableType, Parameters, PartitionKeys, StorageDescriptor };
  const PartitionInputList = (await partitions()).map(({ Values, Parameters, StorageDescriptor }) => ({
    Values,
    Parameters,
    StorageDescriptor,
  }));
  site.write('glue.json', JSON.stringify({ TableInput, PartitionInputList }));
}

export async function pushBucket(site: Site): Promise<void> {
  const [client, glue, folder] = [s3(), new Glue(), join(site.folder, 'bucket')];
  for (const Key of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const file = join(folder, Key);
    if (statSync(file).isFile()) await client.putObject({ Bucket, Key, Body: readFileSync(file) });
  }
  const { TableInput, PartitionInputList } = JSON.parse(readFileSync(join(site.folder, 'glue.json'), 'utf8'));
  await glue.createDatabase({ DatabaseInput: { Name: DatabaseName } });
  await glue.createTable({ DatabaseName, TableInput });
  await glue.batchCreatePartition({ ...TABLE, PartitionInputList });
}
