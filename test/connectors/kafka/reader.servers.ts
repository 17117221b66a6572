import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { SailfanError, TransientError } from '../../../shared/base/errors.js';
import { rowsOf } from '../../columns/vectors.js';
import { type KafkaMock, startKafka } from '../../rig/kafka.js';
import { sourceFor } from '../job-connectors.js';
import { sourceContract } from '../source-contract.js';
import { describeOne, idsOf, NEVER, readRows, readSplits, upTo } from '../sources.js';
import { failureOf } from '../sql-writers/writers.js';

const FETCH = 1;
const ID = [{ name: 'id', type: 'long' }];
const messages = (first: number, count: number) => upTo(count).map((n) => `{"id":${first + n - 1}}`);

let kafka: KafkaMock;
beforeAll(async () => void (kafka = await startKafka({ brokerCount: 2 })));
afterAll(() => kafka.stop());

const open = (topic: string, keys: object = {}, on = kafka) =>
  sourceFor({ class: 'kafka', bootstrap_servers: on.servers, topic_name: topic, columns: ID, ...keys });

/** What one run would read, and the watermark that it would leave. */
async function microBatch(topic: string, after?: string, keys: object = {}, on = kafka) {
  const source = await open(topic, keys, on);
  const [increment] = await source.increments([
    { table: await describeOne(source, topic), column: '', after },
  ]);
  const { table, mark } = increment!;
  return { ids: idsOf((await readSplits(source, table, 3)).flat()), mark, notes: table.notes };
}

/** Partition 0 has the ids 1 to 5, and partition 1 has 6 to 10. */
async function twoPartitions(on = kafka, name?: string) {
  const topic = await on.createTopic(2, name);
  await Promise.all([0, 1].map((at) => on.produce(topic, messages(1 + 5 * at, 5), '-p', `${at}`)));
  return topic;
}

const codeIn = ({ message }: Error) => /"accept_lost_offsets" to "(\w+)"/.exec(message)![1];

sourceContract('Kafka', 40_000, async (rowCount) => {
  const topic = await kafka.createTopic(3);
  if (rowCount > 0)
    await kafka.produce(topic, messages(1, rowCount), '-X', 'sticky.partitioning.linger.ms=0');
  const source = await open(topic);
  return { source, table: await describeOne(source, topic) };
});

describe('messages', () => {
  it.each(['gzip', 'snappy', 'lz4', 'zstd'])('are read when kcat compresses them with %s', async (codec) => {
    const topic = await kafka.createTopic(1);
    await kafka.produce(topic, messages(1, 9000), '-X', `compression.codec=${codec}`);
    expect((await microBatch(topic)).ids).toEqual(upTo(9000));
  });

  it('give their key, partition, offset and time, and a tombstone is a row of NULLs', async () => {
    const topic = await kafka.createTopic(2);
    await kafka.produce(topic, ['7:{"id":1}', ':{"id":2}', '8:'], '-p', '1', '-K', ':', '-Z', '-H', 'a=b');
    const parts = ['partition', 'offset', 'timestamp'].map((name) => ({ name, properties: name }));
    const source = await open(topic, {
      columns: [{ name: 'k', type: 'int', properties: 'key' }, ...ID, ...parts],
    });
    const table = await describeOne(source, topic);
    const times = (await kafka.consume(topic)).map(({ ts }) => BigInt(ts) * 1000n);

    expect(table.primaryKey).toEqual(['partition', 'offset']);
    expect(await readRows(source, table)).toEqual([
      [7, 1n, 1, 0n, times[0]],
      [null, 2n, 1, 1n, times[1]],
      [8, null, 1, 2n, times[2]],
    ]);
  });

  it('are whole rows of bytes where the job lists no columns', async () => {
    const topic = await kafka.createTopic(1);
    await kafka.produce(topic, Buffer.from('k\xfe:\0\xff\r', 'latin1'), '-K', ':');
    const source = await open(topic, { columns: undefined });
    const table = await describeOne(source, topic);

    expect(table.fields.map(({ name }) => name)).toEqual([
      'key',
      'value',
      'partition',
      'offset',
      'timestamp',
    ]);
    expect((await readRows(source, table))[0]!.slice(0, 2)).toEqual([
      Buffer.of(107, 254),
      Buffer.of(0, 255, 13),
    ]);
  });

  it.each([
    { format_type: 'csv', message: '1,"a,b"' },
    { format_type: 'kv', message: 'note=a,b&id=1' },
  ])('are read as $format_type', async ({ format_type, message }) => {
    const topic = await kafka.createTopic(1);
    await kafka.produce(topic, [message]);
    const source = await open(topic, { format_type, columns: [...ID, 'note'] });
    expect(await readRows(source, await describeOne(source, topic))).toEqual([[1n, 'a,b']]);
  });

  it('are dirty, by their place, where they cannot be parsed', async () => {
    const topic = await kafka.createTopic(1);
    await kafka.produce(topic, ['{"id":1}', '{"id":"x"}', '{"id"']);
    const source = await open(topic, { columns: [{ name: 'at', properties: 'offset' }, ...ID] });
    const table = await describeOne(source, topic);
    const found = [];
    for await (const batch of source.read(table, (await source.split(table, 1))[0]!.range, {
      signal: NEVER,
    })) {
      expect(rowsOf(batch).map(([, id]) => id)).toEqual([1n, null, null]);
      found.push(...batch.dirty.map(({ row, column, value }) => [batch.placeOf!(row).offset, column, value]));
    }
    expect(found.sort()).toEqual([
      ['1', 1, 'x'],
      ['2', 1, '{"id"'],
    ]);
  });
});

describe('micro-batches', () => {
  it('take only what follows the watermark, whatever the startup mode', async () => {
    const topic = await twoPartitions();
    const keys = { startup_mode: 'latest-offset' };
    const first = await microBatch(topic, undefined, keys);
    await kafka.produce(topic, messages(11, 3), '-p', '1');
    const second = await microBatch(topic, first.mark, keys);

    expect([first.ids, second.ids]).toEqual([[], [11, 12, 13]]);
    expect(JSON.parse(second.mark!).offsets).toEqual([5, 8]);
    expect(await microBatch(topic, second.mark, keys)).toMatchObject({ ids: [], mark: second.mark });
  });

  it('take all of a partition that the watermark lacks', async () => {
    const topic = await twoPartitions();
    const { ids } = await microBatch(topic, '{"offsets":[4]}', { startup_mode: 'latest-offset' });
    expect(ids).toEqual([5, 6, 7, 8, 9, 10]);
  });

  it('start at given offsets, at a time, or where a group is', async () => {
    const topic = await twoPartitions();
    await kafka.kcat([
      '-C',
      '-t',
      topic,
      '-p',
      '0',
      '-o',
      'stored',
      '-c',
      '2',
      ...['-X', 'group.id=g', '-X', 'auto.offset.reset=earliest'],
    ]);
    const from = async (keys: object) => (await microBatch(topic, undefined, keys)).ids;

    expect(await from({ group_id: 'g' })).toEqual([3, 4, 5, 6, 7, 8, 9, 10]);
    expect(await from({ group_id: 'g', 'connector.connector.auto.offset.reset': 'latest' })).toEqual([
      3, 4, 5,
    ]);
    expect(await from({ group_id: 'g', startup_offsets: [{ partition: 1, offset: 4 }] })).toEqual([
      3, 4, 5, 10,
    ]);
    expect(await from({ startup_timestamp: '2999-01-01T00:00:00Z' })).toEqual([]);
    await expect(from({ startup_offsets: [{ partition: 1, offset: 6 }] })).rejects.toThrow(
      /cannot start.*ends at offset 5/,
    );
    await expect(from({ startup_offsets: [{ partition: 2, offset: 0 }] })).rejects.toThrow(/no partition 2/);
  });

  it('leave the rest for later in count mode', async () => {
    const topic = await twoPartitions();
    const keys = { enable_count_mode: true, count_mode_record_threshold: 7 };
    const first = await microBatch(topic, undefined, keys);

    expect(first.ids).toEqual([1, 2, 3, 6, 7, 8, 9]);
    expect((await microBatch(topic, first.mark, keys)).ids).toEqual([4, 5, 10]);
  });

  it('fail for offsets lost to retention, until the job accepts that one loss', async () => {
    const topic = await twoPartitions();
    const flood = () =>
      kafka.produce(
        topic,
        upTo(8).map(() => `{"id":0,"x":"${'x'.repeat(900_000)}"}`),
        '-p',
        '0',
      );
    const { mark } = await microBatch(topic);
    const planned = await open(topic);
    const table = await describeOne(planned, topic);
    await flood();

    await expect(readRows(planned, table)).rejects.toThrow(/deleted after the run was planned/);
    const error = await failureOf(microBatch(topic, mark));
    expect(error.message).toMatch(/offsets 5 to 7 of partition 0 of \w+ were deleted before they were read/);
    const keys = { accept_lost_offsets: codeIn(error) };
    const accepted = await microBatch(topic, mark, keys);
    expect(accepted.ids).toHaveLength(5);
    expect(accepted.notes.join()).toMatch(/accepts that offsets 5 to 7/);
    await flood();
    await expect(microBatch(topic, accepted.mark, keys)).rejects.toThrow(/may be lost/);
  });

  it('fail for a partition that ends before the watermark', async () => {
    const topic = await twoPartitions();
    const after = '{"offsets":[9,5]}';
    const error = await failureOf(microBatch(topic, after));

    expect(error.message).toMatch(/partition 0 of \w+ ends at offset 5, before 9/);
    expect((await microBatch(topic, after, { accept_lost_offsets: codeIn(error) })).ids).toEqual(upTo(5));
  });

  it('fail for a topic with another id, though its offsets fit', async () => {
    const recent = await startKafka({ isRecent: true });
    try {
      const [old, remade] = [await twoPartitions(recent), await twoPartitions(recent)];
      const { mark, ids } = await microBatch(old, undefined, {}, recent);
      const error = await failureOf(microBatch(remade, mark, {}, recent));
      const source = await open(old, {}, recent);

      expect(ids).toEqual(upTo(10));
      expect(error.message).toMatch(/was made again/);
      expect((await microBatch(remade, mark, { accept_lost_offsets: codeIn(error) }, recent)).ids).toEqual(
        upTo(10),
      );
      await expect(readRows(source, { ...(await describeOne(source, old)), label: remade })).rejects.toThrow(
        /made again/,
      );
      await expect(describeOne(source, 'nope')).rejects.toThrow(/has no topic nope/);
    } finally {
      recent.stop();
    }
  });

  it('fail in another cluster, where topics have no id', async () => {
    const after = '{"offsets":[1,1],"cluster":"other"}';
    await expect(microBatch(await twoPartitions(), after)).rejects.toThrow(/another cluster/);
  });
});

describe('faults', () => {
  it.each([
    { name: 'NOT_LEADER_OR_FOLLOWER', code: 6, kind: TransientError },
    { name: 'TOPIC_AUTHORIZATION_FAILED', code: 29, kind: SailfanError },
    { name: 'was lost', code: -195, kind: TransientError },
  ])('explain a fetch that ends in "$name"', async ({ name, code, kind }) => {
    const topic = await twoPartitions();
    const source = await open(topic);
    const table = await describeOne(source, topic);
    await kafka.call('push_request_errors', FETCH, 1, code);
    const error = await failureOf(readRows(source, table));

    expect(error.constructor).toBe(kind);
    expect(error.message).toContain(name);
    expect(idsOf(await readRows(source, table))).toEqual(upTo(10));
  });

  it('name a topic that is missing, and do not create it', async () => {
    const error = await failureOf(microBatch('misspelled'));

    expect(error.constructor).toBe(SailfanError);
    expect(error.message).toMatch(/has no topic misspelled/);
    expect((await kafka.kcat(['-L'])).toString()).not.toContain('misspelled');
  });

  it('of another topic do not stop a read', async () => {
    await kafka.call('topic_set_error', await kafka.createTopic(1), 29);
    await kafka.call('partition_set_leader', await kafka.createTopic(1), 0, -1);
    expect((await microBatch(await twoPartitions())).ids).toEqual(upTo(10));
  });

  it('name a partition with no leader', async () => {
    const topic = await twoPartitions();
    await kafka.call('partition_set_leader', topic, 1, -1);
    const error = await failureOf(microBatch(topic));

    expect(error).toBeInstanceOf(TransientError);
    expect(error.message).toMatch(/LEADER_NOT_AVAILABLE.*Bring back a broker/);
  });
});
