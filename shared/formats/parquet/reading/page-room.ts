import { SpillFile } from '../spill-file.js';

/** What a row group's open pages may take together, decompressed. */
const HELD_BYTES = 32 * 1024 * 1024;
/** What the columns whose pages are spilled may hold of them together. */
const WINDOWS_BYTES = 8 * 1024 * 1024;
const MIN_WINDOW_BYTES = 16 * 1024;
const MAX_WINDOW_BYTES = 1024 * 1024;

/**
 * The memory that the columns of one row group share. Most writers keep a page to about 1 MB, but DuckDB makes
 * one of up to 100 MB for each column. A page that finds no room is decompressed to the local disk.
 */
export class PageRoom {
  readonly spill = new SpillFile();
  /** How much of a spilled page a column reads at a time. */
  readonly windowBytes: number;
  heldBytes = 0;

  constructor(columnCount: number) {
    this.windowBytes = Math.min(
      MAX_WINDOW_BYTES,
      Math.max(MIN_WINDOW_BYTES, Math.floor(WINDOWS_BYTES / columnCount)),
    );
  }

  fits(sizeBytes: number): boolean {
    return sizeBytes <= this.windowBytes || this.heldBytes + sizeBytes <= HELD_BYTES;
  }
}
