import { gzipSync } from 'node:zlib';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { deploy } from '../../machine/deployment.js';
import { useAws } from '../../rig/aws.js';
import { describeOne, upTo } from '../sources.js';
import { type Contents, fileSource, readFiles, readTable, typed } from './files.js';
import { PATH_CASES, TREE } from './tree.js';

let Bucket: string;

async function put(contents: Contents) {
  const s3 = new S3Client({ forcePathStyle: true });
  for (const [Key, Body] of Object.entries(contents))
    await s3.send(new PutObjectCommand({ Bucket, Key, Body: Buffer.from(Body) }));
}

beforeAll(async () => {
  Bucket = await (await useAws()).createBucket();
  await put({ ...TREE, 'logs/': '' });
});

describe('files on S3', () => {
  it.each(PATH_CASES)('%s', async (path, expected) => {
    const options = { vars: path.includes('${name}') ? { name: 'x[1]*' } : {} };
    const { rows } = await readFiles(
      { file_path: `s3a://${Bucket}/${path}`, content_type: 'plain' },
      1,
      options,
    );
    expect(rows.flat()).toEqual(expected);
  });

  it('fails if an object is replaced during the run, or its bucket is missing', async () => {
    await put({ changing: 'id\n1' });
    const source = await fileSource({ file_path: `s3://${Bucket}/changing` });
    const table = await describeOne(source);
    await put({ changing: 'id\n2' });

    await expect(readTable(source, table)).rejects.toThrow('/changing was changed or removed');
    await expect(readFiles({ file_path: 's3://no-such-bucket/a' })).rejects.toThrow(/bucket does not exist/);
  });

  it('are collected once through the state machine, from the folders that it is allowed', async () => {
    const lines = (first: number, count: number) =>
      upTo(count)
        .map((id) => `${first + id},"a\nb"\n`)
        .join('');
    const jobOf = (file_path: string) => ({
      reader: {
        class: 'file',
        file_path,
        columns: typed('id int, note string'),
        incremental: { late_days: 1 },
        reader_parallelism_num: 2,
      },
      writer: { class: 'hive', db_name: 'lake', table_name: 'events', writer_parallelism_num: 2 },
    });
    const deployment = await deploy({
      jobs: { events: { job: jobOf(`s3://${Bucket}/in/*/\${date:yyyy/MM/dd/HHmm}.csv*`) } },
      databases: {},
      changes: { files: { folders: [`s3://${Bucket}/in/`] } },
    });
    onTestFinished(() => deployment.close());
    const run = (at: string) => deployment.run({ job: 'events', at });
    const totals = () =>
      deployment.query('lake.events', 'SELECT count(*)::INT AS n, count(DISTINCT id)::INT AS ids FROM t');

    await put({ 'in/h1/2026/03/01/2359.csv': lines(0, 50_000) });
    expect(await run('2026-03-01T23:59:30Z')).toMatchObject({ status: 'SUCCEEDED' });
    await put({
      'in/h1/2026/03/02/0000.csv': lines(50_000, 2),
      'in/h2/2026/03/01/0001.csv.gz': gzipSync(lines(50_002, 3)),
    });
    expect(await run('2026-03-02T00:00:30Z')).toMatchObject({ status: 'SUCCEEDED' });
    expect(await totals()).toEqual([{ n: 50_005, ids: 50_005 }]);
    expect(deployment.denied).toEqual([]);

    const elsewhere = await deployment.run({ job: jobOf(`s3://${Bucket}/logs/\${date}`) });
    expect(JSON.stringify(elsewhere)).toMatch(/may read files only in .*files.folders/);
  });
});
