import { Glue, type TableInput } from '@aws-sdk/client-glue';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import type { TableName } from '../../shared/contracts/catalog.js';
import { newTable } from '../../shared/destinations/hive/catalog/glue-shapes.js';
import { GlueCatalog } from '../../shared/destinations/hive/catalog/glue.js';
import { useAws } from '../rig/aws.js';
import { glueError, loseReply, startFaultProxy, type Fault, type FaultProxy } from '../store/fault-proxy.js';
import { catalogContract, field, newTableName, ORDERS, partition } from './contract.js';

const WIDER = { ...ORDERS, fields: [field('id', 'bigint'), field('note', 'string')] };

let proxy: FaultProxy;
/** Another program, which does not go through the proxy. */
let other: Glue;
let catalog: GlueCatalog;
let name: TableName;

beforeAll(async () => {
  const { endpoint } = await useAws();
  other = new Glue({ endpoint });
  proxy = await startFaultProxy(endpoint);
  process.env.AWS_ENDPOINT_URL = proxy.endpoint;
  catalog = new GlueCatalog({ retries: 4, firstDelayMs: 1, silenceMs: 60_000 });
});
afterAll(() => proxy.close());

const json = (value: object) => ({ status: 200, body: JSON.stringify(value) });
const sent = (operation: string) =>
  proxy.requestsOf(operation).map(({ body }) => JSON.parse(body.toString()));
const batchError = (ErrorCode: string) => () =>
  json({ Errors: [{ ErrorDetail: { ErrorCode, ErrorMessage: 'No.' } }] });
const storedTable = async () =>
  (await other.getTable({ DatabaseName: name.database, Name: name.table })).Table!;

async function editAsOther(edit: (table: TableInput) => void) {
  const TableInput = newTable(name.table, ORDERS);
  edit(TableInput);
  await other.updateTable({ DatabaseName: name.database, TableInput });
}

describe('Glue', () => catalogContract(() => new GlueCatalog()));

describe('Glue, with a table', () => {
  beforeEach(async () => {
    proxy.reset();
    name = newTableName();
    await catalog.putTable(name, ORDERS);
    proxy.reset();
  });

  it('defines it as Athena needs', async () => {
    const parquet = 'org.apache.hadoop.hive.ql.io.parquet';
    expect(await storedTable()).toMatchObject({
      TableType: 'EXTERNAL_TABLE',
      StorageDescriptor: {
        NumberOfBuckets: 0,
        InputFormat: `${parquet}.MapredParquetInputFormat`,
        OutputFormat: `${parquet}.MapredParquetOutputFormat`,
        SerdeInfo: { SerializationLibrary: `${parquet}.serde.ParquetHiveSerDe` },
      },
    });
  });

  it('writes nothing when nothing differs', async () => {
    await catalog.putPartitions(name, [partition('1')]);
    proxy.reset();
    await catalog.putTable(name, ORDERS);
    await catalog.putPartitions(name, [partition('1')]);
    expect(proxy.requests.map(({ operation }) => operation)).toEqual([
      'GetTable',
      'GetTable',
      'BatchGetPartition',
    ]);
  });

  it('keeps what another program set, even between its read and its write', async () => {
    proxy.inject('UpdateTable', async (request, forward) => {
      await editAsOther((table) => {
        Object.assign(table, { Description: 'Orders', Parameters: { team: 'sales' } });
        table.StorageDescriptor!.Columns![0]!.Comment = 'The key';
        table.StorageDescriptor!.Columns!.push({ Name: 'theirs', Type: 'struct<A:int>' });
      });
      return glueError('ConcurrentModificationException')(request, forward);
    });
    await catalog.putTable(name, WIDER);

    expect(await storedTable()).toMatchObject({
      Description: 'Orders',
      Parameters: { team: 'sales' },
      StorageDescriptor: {
        Columns: [
          { Name: 'id', Type: 'bigint', Comment: 'The key' },
          { Name: 'price' },
          { Name: 'theirs', Type: 'struct<A:int>' },
          { Name: 'note' },
        ],
      },
    });
    expect(sent('UpdateTable')).toMatchObject([
      { VersionId: '1', SkipArchive: true },
      { VersionId: '2', SkipArchive: true },
    ]);
  });

  it.each([
    { parameters: { 'projection.enabled': 'TRUE' }, seen: { isParquet: true, usesProjection: true } },
    { parameters: { table_type: 'ICEBERG' }, seen: { isParquet: false } },
    { parameters: { 'spark.sql.sources.provider': 'delta' }, seen: { isParquet: false } },
  ])('sees what $parameters means', async ({ parameters, seen }) => {
    await editAsOther((table) => Object.assign(table, { Parameters: parameters }));
    expect(await catalog.getTable(name)).toMatchObject(seen);
  });

  it("gives a partition that stays in place the table's new columns", async () => {
    await catalog.putPartitions(name, [partition('1')]);
    await catalog.putTable(name, WIDER);
    await catalog.putPartitions(name, [partition('1')]);
    const input = { DatabaseName: name.database, TableName: name.table, PartitionValues: ['1'] };
    const { Partition } = await other.getPartition(input);
    expect(Partition?.StorageDescriptor?.Columns?.map(({ Name }) => Name)).toEqual(['id', 'price', 'note']);
  });

  it('keeps within the limits of each batch', async () => {
    const days = Array.from({ length: 1001 }, (_, day) => String(day));
    const some = days.slice(0, 101);
    await catalog.putPartitions(
      name,
      some.map((day) => partition(day)),
    );
    await catalog.putPartitions(
      name,
      some.map((day) => partition(day, 'second')),
    );
    await catalog.dropPartitions(
      name,
      days.slice(0, 26).map((day) => [day]),
    );
    expect(
      await catalog.getPartitions(
        name,
        days.map((day) => [day]),
      ),
    ).toHaveLength(75);

    const largest = (operation: string, list: string) =>
      Math.max(...sent(operation).map((body) => body[list].length));
    expect(largest('BatchCreatePartition', 'PartitionInputList')).toBe(100);
    expect(largest('BatchUpdatePartition', 'Entries')).toBe(100);
    expect(largest('BatchDeletePartition', 'PartitionsToDelete')).toBe(25);
    expect(largest('BatchGetPartition', 'PartitionsToGet')).toBe(1000);
  });

  it('asks again for unprocessed keys', async () => {
    const partitions = ['1', '2', '3'].map((day) => partition(day));
    await catalog.putPartitions(name, partitions);
    const answerOnly =
      (count: number): Fault =>
      async ({ body }, forward) => ({
        ...json({
          Partitions: JSON.parse((await forward()).body.toString()).Partitions.slice(0, count),
          UnprocessedKeys: JSON.parse(body.toString()).PartitionsToGet.slice(count),
        }),
      });
    proxy.inject('BatchGetPartition', answerOnly(0));
    proxy.inject('BatchGetPartition', answerOnly(1), Infinity);
    expect(await catalog.getPartitions(name, [['1'], ['2'], ['3']])).toEqual(partitions);
  });

  it.each([
    { name: 'throttling', fault: glueError('ThrottlingException') },
    { name: 'a lost reply', fault: loseReply },
    { name: 'a passing error inside a 200', fault: batchError('InternalServiceException') },
  ])('outlasts $name in each batch', async ({ fault }) => {
    for (const verb of ['Create', 'Update', 'Delete']) proxy.inject(`Batch${verb}Partition`, fault);
    await catalog.putPartitions(name, [partition('1'), partition('2')]);
    await catalog.putPartitions(name, [partition('1', 'second')]);
    await catalog.dropPartitions(name, [['2']]);
    expect(await catalog.getPartitions(name, [['1'], ['2']])).toEqual([partition('1', 'second')]);
  });

  it('repoints a partition that a rival created first', async () => {
    proxy.inject('BatchCreatePartition', async ({ body }, forward) => {
      await forward({ body: Buffer.from(body.toString().replace('/first/', '/rival/')) });
      return forward();
    });
    await catalog.putPartitions(name, [partition('1')]);
    expect(await catalog.getPartitions(name, [['1']])).toEqual([partition('1')]);
  });

  it.each([
    [batchError('AccessDeniedException'), 'SailfanError', /Allow glue:BatchCreatePartition/],
    [batchError('ResourceNumberLimitExceededException'), 'SailfanError', /quota/],
    [
      glueError('AccessDeniedException', 'Insufficient Lake Formation permission(s)'),
      'SailfanError',
      /grant this role/,
    ],
    [glueError('ThrottlingException'), 'TransientError', /Try again later/],
  ])('explains a fault that lasts', async (fault, errorName, message) => {
    proxy.inject('BatchCreatePartition', fault, Infinity);
    await expect(catalog.putPartitions(name, [partition('1')])).rejects.toMatchObject({
      name: errorName,
      message: expect.stringMatching(message),
    });
  });
});
