import type { Store } from '../contracts/store.js';
import { claimRecord, readRecord, requireRecord } from './records.js';

/**
 * Records that are numbered from 1 and never changed. Writing the next number with put-if-absent is therefore a
 * compare-and-swap on the whole log.
 */
export class VersionedLog<T extends { readonly version: number }> {
  constructor(
    private readonly store: Store,
    private readonly keyOf: (version: number) => string,
  ) {}

  at(version: number): Promise<T> {
    return requireRecord<T>(this.store, this.keyOf(version));
  }

  /** The records after `version`, oldest first. It takes no listing. */
  async after(version: number): Promise<T[]> {
    const records: T[] = [];
    for (;;) {
      const next = await readRecord<T>(this.store, this.keyOf(version + records.length + 1));
      if (!next) return records;
      records.push(next);
    }
  }

  /** Writes the record unless its version is taken, and returns whichever stands. */
  claim(record: T): Promise<T> {
    return claimRecord(this.store, this.keyOf(record.version), record);
  }
}
