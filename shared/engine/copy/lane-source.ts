import { serverName } from '../../contracts/connection.js';
import type { Reader } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import type { Source } from '../../contracts/source.js';
import type { Input, PlannedSplit } from '../plan/plan.js';
import { ConnectionLease } from '../steps/connection-lease.js';

/** A lane's one connection, which follows it from shard to shard. */
export class LaneSource {
  private current?: { readonly id: string; readonly source: Source };
  private lease?: ConnectionLease;

  constructor(
    private readonly readers: readonly Reader[],
    private readonly attempt: string,
    /** After a failure the lane tries the next replica, in case its own is down. */
    private readonly failures: number,
    private readonly services: Services,
  ) {}

  /** Undefined if the server has as many readers as it allows. */
  async open(input: Input, split: PlannedSplit): Promise<Source | undefined> {
    const connection = await this.services.connection(input.connection);
    const replica = (input.pinnedReplica ?? split.replica + this.failures) % connection.replicas.length;
    const id = JSON.stringify([input.reader, input.connection, replica]);
    if (this.current?.id === id) return this.current.source;

    await this.close();
    const endpoint = connection.replicas[replica]!;
    if (connection.isLimitShared) {
      const lease = new ConnectionLease(serverName(endpoint), this.attempt, this.services);
      if (!(await lease.take(connection.maxReaders))) return undefined;
      this.lease = lease;
    }
    const source = await this.services.openSource({
      services: this.services,
      reader: this.readers[input.reader]!,
      connection,
      endpoint,
    });
    this.current = { id, source };
    return source;
  }

  async keepAlive(): Promise<void> {
    await this.lease?.renew();
  }

  async close(): Promise<void> {
    const { current, lease } = this;
    this.current = this.lease = undefined;
    await current?.source.close();
    // A lease that cannot be deleted runs out by itself.
    await lease?.release().catch(() => {});
  }
}
