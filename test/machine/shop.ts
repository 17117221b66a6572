import { readFileSync } from 'node:fs';
import { ListMultipartUploadsCommand, S3Client } from '@aws-sdk/client-s3';
import { operate } from '../../shared/aws/deployment.js';
import type { TestDatabase } from '../rig/databases.js';
import type { TestDeployment } from './deployment.js';

export const readSample = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

/** A job that copies a MariaDB table of the connection `shop` to the lake table of the job's own name. */
export function copyJob(name: string, reader: object = {}, writer: object = {}, common: object = {}) {
  return {
    job: {
      common: { job_name: name, ...common },
      reader: { class: 'mysql', connection: 'shop', table_name: 'orders', ...reader },
      writer: { class: 'hive', db_name: 'lake', table_name: name, ...writer },
    },
  };
}

/** Order n has the total n / 4, and every fourth is from NZ. */
export async function createOrders(database: TestDatabase, table: string, rowCount: number): Promise<void> {
  await database.query(
    `CREATE TABLE ${table} (id BIGINT PRIMARY KEY, total DECIMAL(12,2), country CHAR(2), email VARCHAR(200))`,
  );
  if (rowCount === 0) return;
  await database.query(
    `INSERT INTO ${table} SELECT seq, seq / 4, IF(seq % 4, 'DE', 'NZ'), CONCAT('c', seq, '@example.com')
     FROM seq_1_to_${rowCount}`,
  );
  await database.query(`ANALYZE TABLE ${table}`);
}

export const TOTALS = 'SELECT count(*) AS n, count(DISTINCT id) AS ids, sum(total)::DOUBLE AS total FROM t';

/** What `TOTALS` gives when each of the first `n` orders is there once. */
export const totalsOf = (n: number) => [{ n: String(n), ids: String(n), total: (n * (n + 1)) / 8 }];

export async function reportOf(deployment: TestDeployment, runId: string) {
  return (await operate(deployment.name, 'status', { runId }))!.report!;
}

export async function openUploads({ bucket }: TestDeployment, table: string): Promise<string[]> {
  const command = new ListMultipartUploadsCommand({ Bucket: bucket, Prefix: `lake/${table}` });
  return ((await new S3Client({}).send(command)).Uploads ?? []).map(({ Key }) => Key!);
}

/** The summary in the last `Run Ended` event. */
export function lastEnded({ events }: TestDeployment) {
  return events.findLast(({ type }) => type === 'Run Ended')!.detail;
}
