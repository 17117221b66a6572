import pRetry from 'p-retry';
import { TransientError } from '../../base/errors.js';
import type { Cluster, Topic } from './cluster.js';
import type { BatchBuilder } from './record-batch.js';
import { produceBatch } from './requests.js';
import type { KafkaWriterSettings } from './writer-keys.js';

const MOST_BYTES_ON_WAY = 8 * 2 ** 20;

/** Sends batches to a topic's partitions, each of which takes one at a time and so keeps their order. */
export class Producer {
  private readonly lastOfPartition: Promise<unknown>[] = [];
  private readonly onWay: { sent: Promise<unknown>; sizeBytes: number }[] = [];
  private bytesOnWay = 0;

  constructor(
    private readonly cluster: Cluster,
    private topic: Topic,
    private readonly settings: KafkaWriterSettings,
    private readonly signal: AbortSignal,
  ) {}

  /** Empties the builder and starts to send its batch. It waits only while too much is on its way. */
  async send(partition: number, builder: BatchBuilder): Promise<void> {
    if (builder.count === 0) return;
    const batch = await builder.take(this.settings.compression);
    const before = this.lastOfPartition[partition] ?? Promise.resolve();
    const sent = (this.lastOfPartition[partition] = before.then(() => this.produce(partition, batch)));
    // Avoids an unhandled rejection. `drainTo` awaits it later and throws the failure.
    sent.catch(() => undefined);
    this.onWay.push({ sent, sizeBytes: batch.length });
    this.bytesOnWay += batch.length;
    await this.drainTo(MOST_BYTES_ON_WAY);
  }

  /** With 0, it returns once the brokers have every message. */
  async drainTo(mostBytes: number): Promise<void> {
    while (this.bytesOnWay > mostBytes) {
      const { sent, sizeBytes } = this.onWay.shift()!;
      await sent;
      this.bytesOnWay -= sizeBytes;
    }
  }

  /** Sending one batch again doubles fewer messages than loading the whole part again would. */
  private produce(partition: number, batch: Buffer): Promise<unknown> {
    const { cluster, signal } = this;
    const { name } = this.topic;
    return pRetry(
      async (attempt) => {
        if (attempt > 1) this.topic = await cluster.topic(name);
        return cluster.askLeader(this.topic, partition, (broker) =>
          produceBatch.async(broker, name, partition, batch),
        );
      },
      {
        retries: this.settings.retries,
        minTimeout: this.settings.retryWaitMs,
        factor: 1,
        signal,
        shouldRetry: ({ error }) => error instanceof TransientError,
      },
    );
  }
}
