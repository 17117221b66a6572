import { onTestFinished } from 'vitest';
import { holdSnapshots } from '../../shared/engine/copy/snapshots.js';
import { openSource } from '../../shared/registry.js';
import type { TestDatabase } from '../rig/databases.js';
import { World } from './world.js';

/** The engine in memory, reading the table `orders` of real databases. The first is the connection `shop`. */
export class DatabaseWorld extends World {
  maskKey: string | undefined = 'a key for the masks of these tests';

  constructor(
    readonly db: TestDatabase,
    private readonly reader: object,
    private readonly shards: Record<string, TestDatabase> = {},
  ) {
    super();
    onTestFinished(() => db.close());
  }

  override services(changes = {}) {
    return super.services({
      openSource,
      connection: async (name) => {
        const { host, port, database, user, password } = this.shards[name] ?? this.db;
        const login = async () => ({ user, password });
        return { ...this.connection, replicas: [{ host, port }], database, login };
      },
      maskKey: async () => (this.maskKey ? Buffer.from(this.maskKey) : Promise.reject(new Error('No key.'))),
      ...changes,
    });
  }

  override job({ reader = {}, ...rest }: any = {}) {
    const kind = this.db.engine === 'postgres' ? 'postgres' : 'mysql';
    return super.job({ ...rest, reader: { class: kind, db_name: null, ...this.reader, ...reader } });
  }

  override async runLanes(started, services = this.services()) {
    const ending = new AbortController();
    const holder = holdSnapshots(started, Infinity, services, { signal: ending.signal });
    await super.runLanes(started, services).finally(() => ending.abort());
    await holder;
  }

  /** The first column of each row that a query would give. */
  async ids(table?: string): Promise<number[]> {
    return (await this.visibleRows(table)).map((row) => parseInt(row)).sort((a, b) => a - b);
  }

  /** Runs the job, which must succeed, and returns how many rows it read. */
  async read(settings = {}, request = {}): Promise<number> {
    const report = await this.run(settings, request);
    if (report.status !== 'succeeded') throw new Error(report.error);
    return report.rows.read;
  }

  lakeTable() {
    return this.services().lake.open({ database: 'lake', table: 'orders' });
  }

  overlapFiles(): Promise<string[]> {
    return this.store.listKeys('.sailfan/overlaps/');
  }
}
