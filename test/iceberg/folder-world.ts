import { expect } from 'vitest';
import { DirectoryStore } from '../../shared/store/directory/directory-store.js';
import { pyiceberg } from '../rig/iceberg.js';
import { scratchFolder } from '../rig/scratch.js';
import { IcebergWorld } from './tables.js';

/** Rows from memory, written to an Iceberg table in a directory, where other programs can read it. */
export class FolderWorld extends IcebergWorld {
  override readonly store: any;

  constructor(readonly folder = scratchFolder()) {
    super();
    this.store = new DirectoryStore(folder);
  }

  /** Adds the rows above the watermark, or with `mode` overwrites the table. */
  async write(fields, rows, { mode = 'append', ...writer }: any = {}) {
    this.tables.orders = { fields, rows };
    const reader = mode === 'append' ? { incremental: { column: 'id' } } : {};
    const { error } = await this.run({ reader, writer: { write_mode: mode, ...writer } });
    expect(error).toBeUndefined();
  }

  async read(filter?: string) {
    const found = await pyiceberg(`${this.folder}/lake/orders`, { filter });
    return { ...found, rows: found.rows.sort((a, b) => Number(a.id) - Number(b.id)) };
  }
}
