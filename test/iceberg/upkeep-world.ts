import { expect } from 'vitest';
import { MINUTE_MS } from '../../shared/base/time.js';
import { DirectoryCatalog } from '../../shared/destinations/iceberg/catalog/directory.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import { finalizeRun } from '../../shared/engine/finalize/finalize.js';
import { ID, TEXT } from '../engine/memory-source.js';
import { directly, type Around } from '../store/memory-store.js';
import { IcebergWorld, readMetadata } from './tables.js';

/** An Iceberg table that is merged or appended to once a minute, and the rows that it should then have. */
export class UpkeepWorld extends IcebergWorld {
  readonly model = new Map<number, string>();
  /** Wraps each call to the Store. */
  around: Around = directly;
  writer: object = {};
  private writeCount = 0;

  constructor() {
    const hook = { world: undefined };
    super({}, (operation, key, run) => hook.world.around(operation, key, run));
    hook.world = this;
  }

  /** Gives these keys a new note. */
  async merge(keys: number[], { upkeep = true } = {}) {
    const note = `v${++this.writeCount}`;
    this.tables.orders = {
      fields: [ID, TEXT('note')],
      rows: keys.toSorted((a, b) => a - b).map((key) => [key, note]),
    };
    for (const key of keys) this.model.set(key, note);
    return this.write({ writer: { write_mode: 'merge', ...this.writer } }, upkeep);
  }

  /** Adds rows above the watermark. */
  async append(count: number, { upkeep = true } = {}) {
    const note = `v${++this.writeCount}`;
    for (let left = count; left > 0; left--) this.model.set(this.model.size + 1, note);
    this.tables.orders = { fields: [ID, TEXT('note')], rows: [...this.model] };
    const writer = { write_mode: 'append', ...this.writer };
    return this.write({ reader: { incremental: { column: 'id' } }, writer }, upkeep);
  }

  async expectModel(): Promise<void> {
    expect(await this.visibleRows()).toEqual([...this.model].map((row) => row.join()).sort());
  }

  async operations(): Promise<string[]> {
    return (await readMetadata(this.store)).snapshots.map(({ summary }) => summary.operation);
  }

  open(): Promise<IcebergTable> {
    const now = () => this.nowMs++;
    return IcebergTable.open(
      new DirectoryCatalog(this.store, now),
      { database: 'lake', table: 'orders' },
      now,
    );
  }

  /** A step that is past its deadline commits, and has no time for upkeep. */
  private async write(settings, upkeep: boolean) {
    this.nowMs += MINUTE_MS;
    const { report }: any = await finalizeRun(
      await this.stage(settings),
      upkeep ? Infinity : 0,
      this.services(),
    );
    if (report.status !== 'succeeded') throw new Error(report.error);
    return report;
  }
}

export const keysFrom = (first: number, count: number) =>
  Array.from({ length: count }, (_, at) => first + at);
