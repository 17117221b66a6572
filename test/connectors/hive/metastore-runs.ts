import { readFileSync } from 'node:fs';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { describe, expect, it, onTestFinished } from 'vitest';
import { newTable } from '../../../shared/destinations/hive/catalog/glue-shapes.js';
import { GlueCatalog } from '../../../shared/destinations/hive/catalog/glue.js';
import { MetastoreClient } from '../../../shared/destinations/hive/catalog/metastore/client.js';
import { HiveMetastore } from '../../../shared/destinations/hive/catalog/metastore/metastore.js';
import { field } from '../../catalog/contract.js';
import { sailfan, writeJob } from '../../cli/sailfan.js';
import { deploy } from '../../machine/deployment.js';
import { useAws } from '../../rig/aws.js';
import { scratchFolder } from '../../rig/scratch.js';
import { parquetFolder, readHive, writeLake } from './tables.js';

/** Whole runs against a metastore that the caller has started, since that takes long. */
export function metastoreRuns(uri: () => string): void {
  const keysOf = (table_name: string, db_name = 'theirs') => ({
    ...{ db_name, table_name },
    metastore_properties: JSON.stringify({ 'hive.metastore.uris': uri() }),
  });

  /** A table of another program's, with its partitions in folders of any name. */
  async function theirTable(table: string, storage = {}) {
    const location = await parquetFolder({
      'one/part-0': "SELECT 1 AS ID, 'CA' AS state, {'a': [1]} AS extra",
      'two/part-0': "SELECT 5000000000 AS id, 'WA'::BLOB AS state, 'King' AS county",
      'p_date=3/unlisted': 'SELECT 3 AS id',
    });
    const [name, catalog] = [{ database: 'theirs', table }, new HiveMetastore(uri())];
    const fields = [field('id', 'bigint'), field('state', 'string'), field('county', 'string')];
    const definition = { fields, partitionKeys: [field('p_date', 'int')], location };
    await catalog.putTable(name, definition);
    const made = newTable(table, definition);
    const Columns = [...made.StorageDescriptor!.Columns!, { Name: 'extra', Type: 'struct<a:array<int>>' }];
    const StorageDescriptor = {
      ...made.StorageDescriptor,
      Location: `file:${location}`,
      Columns,
      ...storage,
    };
    await new MetastoreClient([uri()]).call('alter_table', {
      ...{ DatabaseName: 'theirs', TableName: table },
      table: { ...made, DatabaseName: 'theirs', StorageDescriptor },
    });
    await catalog.putPartitions(name, [
      { values: ['20220101'], location: `${location}/one` },
      { values: ['20220102'], location: `${location}/two` },
    ]);
    return { location, described: () => catalog.getTable(name) };
  }

  describe("another program's table in the metastore", () => {
    it("is read by the catalog's partitions and types, also by a job in BitSail's words", async () => {
      await theirTable('read');
      expect(await readHive(keysOf('read'))).toMatchObject({
        columns: 'id bigint, state string, county string, extra string, p_date int',
        rows: ['1,CA,null,{"a":[1]},20220101', '5000000000,WA,King,null,20220102'],
      });
      await expect(readHive(keysOf('nothing'))).rejects.toThrow(
        'theirs.nothing is not in the Hive metastore',
      );

      const job = writeJob({
        reader: {
          class: 'com.bytedance.bitsail.connector.legacy.hive.source.HiveInputFormat',
          ...{ ...keysOf('read'), partition: 'p_date=20220102', source_engine: 'hive' },
          columns: [{ index: 0, name: 'county', type: 'string' }],
        },
        writer: { class: 'com.bytedance.bitsail.connector.legacy.print.sink.PrintSink' },
      });
      const { stdout, stderr } = await sailfan(['run', job, '--warehouse', scratchFolder()]);
      expect(stdout.match(/^\{.*/gm)).toEqual(['{"county":"King"}']);
      expect(stderr).not.toContain('Warning');
    });

    it('keeps its location, types and other partitions when one is overwritten, and again after a rollback', async () => {
      const [{ described }, warehouse] = [await theirTable('shared'), scratchFolder()];
      const [before, writer] = [await described(), { ...keysOf('shared'), partition: 'p_date=20220101' }];
      const read = async () =>
        (await readHive({ ...keysOf('shared'), columns: ['id', 'p_date'] }, warehouse)).rows;

      expect(await writeLake(warehouse, 'SELECT 7 AS id', writer)).toMatchObject({ status: 'succeeded' });
      expect(await described()).toEqual(before);
      expect(await read()).toEqual(['5000000000,20220102', '7,20220101']);
      expect(await readHive(keysOf('shared'))).toMatchObject({ rows: { length: 2 } });

      const job = writeJob({
        reader: { class: 'hive', file_path: '/unused' },
        writer: { class: 'hive', ...writer },
      });
      expect(await sailfan(['rollback', job, '--warehouse', warehouse, '--yes'])).toMatchObject({
        status: 0,
      });
      expect(await read()).toEqual(['1,20220101', '5000000000,20220102']);
    });

    it.each([
      {
        table: 'orc',
        storage: { InputFormat: 'org.apache.hadoop.hive.ql.io.orc.OrcInputFormat' },
        says: 'not a Hive table of Parquet',
      },
      { table: 'buckets', storage: { NumberOfBuckets: 4 }, says: 'is bucketed' },
      { table: 'typed', storage: {}, says: 'has column id of theirs.typed as bigint' },
    ])('is not written if it $says', async ({ table, storage, says }) => {
      await theirTable(table, storage);
      const report = await writeLake(scratchFolder(), "SELECT 'a' AS id", {
        ...keysOf(table),
        partition: 'p_date=1',
      });
      expect(JSON.stringify(report.error)).toContain(says);
      if (table === 'orc') await expect(readHive(keysOf(table))).rejects.toThrow(says);
    });
  });

  it("copies Glue's table to the metastore and back, through the state machine", async () => {
    const Bucket = await (await useAws()).createBucket();
    const folder = await parquetFolder({ a: 'SELECT range AS id FROM range(9000)' });
    const put = new PutObjectCommand({ Bucket, Key: 'in/anywhere/a', Body: readFileSync(`${folder}/a`) });
    await new S3Client({ forcePathStyle: true }).send(put);
    const [name, glue] = [{ database: Bucket.replaceAll('-', '_'), table: 't' }, new GlueCatalog()];
    const location = `s3://${Bucket}/in`;
    await glue.putTable(name, {
      fields: [field('id', 'bigint')],
      partitionKeys: [field('dt', 'date')],
      location,
    });
    await glue.putPartitions(name, [{ values: ['2026-03-01'], location: `${location}/anywhere` }]);

    const ours = { class: 'hive', ...keysOf('t', 'staging') };
    const theirs = { class: 'hive', db_name: name.database, table_name: 't', partition: 'dt=${date}' };
    const back = { class: 'hive', db_name: 'lake', table_name: 'back' };
    const deployment = await deploy({
      jobs: {
        there: {
          job: {
            reader: { ...theirs, reader_parallelism_num: 2 },
            writer: { ...ours, partition_by: 'dt', writer_parallelism_num: 2 },
          },
        },
        back: { job: { reader: ours, writer: back } },
      },
      databases: {},
      changes: {
        files: { folders: [`${location}/`] },
        lake: {
          databases: ['lake', 'staging'],
          readDatabases: [name.database, 'staging'],
          metastores: [uri()],
        },
      },
    });
    onTestFinished(() => deployment.close());

    expect(await deployment.run({ job: 'there', at: '2026-03-01T05:00:00Z' })).toMatchObject({
      status: 'SUCCEEDED',
    });
    expect(await deployment.run({ job: 'back' })).toMatchObject({ status: 'SUCCEEDED' });
    expect(
      await deployment.query(
        'lake.back',
        'SELECT count(*)::INT AS n, count(DISTINCT id)::INT AS ids, max(dt) AS dt FROM t',
      ),
    ).toEqual([{ n: 9000, ids: 9000, dt: '2026-03-01' }]);
    expect(deployment.denied).toEqual([]);
    expect(JSON.stringify(await deployment.run({ job: { reader: back, writer: ours } }))).toContain(
      'lake.readDatabases',
    );
    expect((await readHive({ file_path: `${location}/anywhere` })).rows).toHaveLength(9000);
  });
}
