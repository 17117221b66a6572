import { counted } from '../../base/wording.js';
import type { Load, Part, Sink, SinkOptions } from '../../contracts/sink.js';
import { closingOnAbort } from '../../net/abort.js';
import { Cluster } from './cluster.js';
import { MessagePrinter } from './message-printer.js';
import { Producer } from './producer.js';
import { BatchBuilder } from './record-batch.js';
import type { KafkaWriterSettings } from './writer-keys.js';

const MOST_BATCH_BYTES = 256 * 1024;
/** Shared among the batches that are being filled. */
const FILLING_BYTES = 16 * 2 ** 20;

const GUARANTEE =
  'At least once: messages are visible as they are sent, a failed run leaves some, and a retry repeats some.';

/** A change log's messages are keyed by the source's key, unless the job names one. */
type KafkaSpec = Pick<KafkaWriterSettings, 'keyFields'> | null;

export function createKafkaSink({ settings, connection }: SinkOptions<KafkaWriterSettings>): Sink<KafkaSpec> {
  const cluster = new Cluster(connection);

  async function send(
    { id, table, fields }: Load<KafkaSpec>,
    part: Part,
    signal: AbortSignal,
  ): Promise<void> {
    const topic = await cluster.topic(table.label);
    const producer = new Producer(cluster, topic, settings, signal);
    const printer = new MessagePrinter(fields, { ...settings, ...table.spec });
    const { isHashed, key, printValue } = printer;
    const partitionCount = topic.leaders.length;
    // Rows with no key fill one batch at a time, for one partition after another.
    const builderCount = isHashed ? partitionCount : 1;
    const batchBytes = Math.min(MOST_BATCH_BYTES, settings.maxMessageBytes, FILLING_BYTES / builderCount);
    const builders = Array.from({ length: builderCount }, () => new BatchBuilder(printValue, batchBytes));
    // Small runs start at different partitions.
    let turn = parseInt(id.slice(0, 8), 16) + part.index;
    const flush = (at: number) => producer.send(isHashed ? at : turn++ % partitionCount, builders[at]!);

    for await (const batch of part.read()) {
      signal.throwIfAborted();
      for (let row = 0; row < batch.rowCount; row++) {
        printer.takeKey(batch, row);
        const at = isHashed ? printer.partitionOf(batch, row, partitionCount) : 0;
        const builder = builders[at]!;
        while (!builder.add(key, batch, row)) await flush(at);
        if (builder.isFull) await flush(at);
      }
    }
    for (const at of builders.keys()) await flush(at);
    await producer.drainTo(0);
  }

  return {
    async describe({ table, fields, orderKey }) {
      const spec = orderKey && settings.keyFields.length === 0 ? { keyFields: orderKey } : null;
      // The constructor throws if a key or partition column is missing.
      new MessagePrinter(fields, settings);
      const { name, leaders } = await cluster.topic(settings.topic ?? table);
      return {
        label: name,
        conversions: fields.map(() => ({})),
        isAtomic: false,
        notes: [
          `Each row becomes a JSON message in one of ${counted(leaders.length, 'partition')}.`,
          GUARANTEE,
        ],
        spec,
      };
    },
    createCheck({ spec }, fields) {
      const printer = new MessagePrinter(fields, { ...settings, ...spec });
      return (batch) => printer.findTooLarge(batch);
    },
    prepare: async () => {},
    async loadPart(load, part, signal) {
      const failed = new AbortController();
      const sendPart = () => send(load, part, AbortSignal.any([signal, failed.signal]));
      await closingOnAbort(signal, () => cluster.disconnect(), sendPart).catch((error: unknown) => {
        // The other partitions' batches must not go on retrying.
        failed.abort();
        throw error;
      });
    },
    commit: async () => [],
    release: async () => ({ wasCommitted: false }),
    close: async () => cluster.close(),
  };
}
