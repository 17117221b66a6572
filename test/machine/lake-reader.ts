import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GetPartitionsCommand, GetTableCommand, GlueClient } from '@aws-sdk/client-glue';
import { GetObjectCommand, ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

/**
 * Runs SQL in DuckDB over `t`, which is the table as Athena would find it: every file under the locations
 * that Glue has for it. `table` is as in `lake.orders`.
 */
export async function queryLake(table: string, sql: string): Promise<Record<string, unknown>[]> {
  const [DatabaseName, Name] = table.split('.');
  const glue = new GlueClient({});
  const { Table } = await glue.send(new GetTableCommand({ DatabaseName, Name }));
  const keys = Table!.PartitionKeys ?? [];
  const parts =
    keys.length === 0
      ? [{ ...Table, Values: [] }]
      : (await glue.send(new GetPartitionsCommand({ DatabaseName, TableName: Name }))).Partitions!;

  const root = scratchFolder();
  for (const { Values, StorageDescriptor } of parts) {
    const folder = join(
      root,
      ...Values!.map((value, index) => `${keys[index]!.Name}=${encodeURIComponent(value)}`),
    );
    await download(StorageDescriptor!.Location!, folder);
  }
  const files = `read_parquet('${root}/**/*.parquet', hive_partitioning = true, hive_types_autocast = false)`;
  return duckdb(`CREATE OR REPLACE TEMP VIEW t AS FROM ${files}; ${sql}`);
}

/** Copies every object under an `s3://` location to a folder, each as a `.parquet` file. */
export async function download(location: string, folder: string): Promise<void> {
  // moto gives the checksum of an upload's parts as if it were that of the whole object.
  const s3 = new S3Client({ responseChecksumValidation: 'WHEN_REQUIRED' });
  mkdirSync(folder, { recursive: true });
  const [, Bucket, Prefix] = /^s3:\/\/([^/]+)\/(.*?)\/?$/.exec(location)!;
  const { Contents = [] } = await s3.send(new ListObjectsV2Command({ Bucket, Prefix: `${Prefix}/` }));
  for (const [index, { Key }] of Contents.entries()) {
    const { Body } = await s3.send(new GetObjectCommand({ Bucket, Key }));
    writeFileSync(join(folder, `${index}.parquet`), await Body!.transformToByteArray());
  }
}
