import { DirectoryStore } from '../../shared/store/directory/directory-store.js';
import { DatabaseWorld } from '../engine/database-world.js';
import { pyiceberg } from '../rig/iceberg.js';
import { scratchFolder } from '../rig/scratch.js';
import { ICEBERG, readTable, type StoredTable, visibleRows } from './tables.js';

/** The engine, reading `orders` of real databases into the Iceberg table `lake.orders`. */
export class MergeWorld extends DatabaseWorld {
  override job({ writer = {}, ...rest }: any = {}) {
    return super.job({
      ...rest,
      writer: [writer].flat().map((each) => (each.class ? each : { ...ICEBERG, ...each })),
    });
  }

  /** Runs the job, which must succeed, and returns its rows inserted, updated and deleted. */
  async merge(settings = {}, request = {}): Promise<number[]> {
    const { status, error, rows } = await this.run(settings, request);
    if (status !== 'succeeded') throw new Error(error);
    return [rows.inserted, rows.updated, rows.deleted];
  }

  table(): Promise<StoredTable> {
    return readTable(this.store);
  }

  /** The live rows, each as text such as `7,new`, sorted. */
  rows(): Promise<string[]> {
    return visibleRows(this.store);
  }

  async sourceRows(sql = 'SELECT * FROM orders'): Promise<string[]> {
    return textOf(await this.db.query(sql));
  }

  async change(...statements: string[]): Promise<void> {
    for (const sql of statements) await this.db.query(sql);
  }
}

/** The same in a directory, from which pyiceberg reads the rows. */
export class PyicebergWorld extends MergeWorld {
  private readonly folder = scratchFolder();
  override readonly store: any = new DirectoryStore(this.folder);

  override async rows(): Promise<string[]> {
    return textOf((await pyiceberg(`${this.folder}/lake/orders`)).rows);
  }
}

export function textOf(rows: readonly object[]): string[] {
  return rows.map((row) => Object.values(row).join()).sort();
}
