import type { Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import type { PageCodec } from './codecs.js';
import { ColumnWriter } from './column-writer.js';
import type { ColumnChunk, RowGroup } from './metadata-types.js';
import type { PageMemory } from './page-memory.js';
import { leafOf } from './schema.js';
import { MAX_PAGE_BYTES, type Slice } from './slices.js';

const MAX_GROUP_ROWS = 1024 * 1024;
/** An empty dictionary takes 12 KB. With more columns they would fill a row group before its rows did. */
const MAX_DICTIONARY_COLUMNS = 2000;
/** For all columns together, since their dictionaries can all grow in the same slice. */
const MAX_DICTIONARY_ENTRIES = 2 ** 21;

/**
 * Holds one row group's pages until it is full. They get a quarter of the memory, since the group before
 * may still be on its way to the store, and the codec's own output waiting for the garbage collector.
 */
export class RowGroupWriter {
  rowCount = 0;
  encodedBytes = 0;
  private workingBytes = 0;
  private plainBytes = 0;
  private readonly columns: ColumnWriter[];

  constructor(
    fields: readonly Field[],
    codec: PageCodec,
    private readonly memoryBytes: number,
    pages: PageMemory,
    maxBoundBytes?: number,
  ) {
    const pageBytes = Math.min(MAX_PAGE_BYTES, Math.ceil(memoryBytes / 8 / fields.length));
    const maxEntries =
      fields.length > MAX_DICTIONARY_COLUMNS ? 0 : Math.floor(MAX_DICTIONARY_ENTRIES / fields.length);
    this.columns = fields.map(
      (field) => new ColumnWriter(leafOf(field, maxBoundBytes), codec, pageBytes, pages, maxEntries),
    );
  }

  /** The limit on plain bytes bounds what a reader must hold, and what a dropped dictionary turns into. */
  get isFull(): boolean {
    const { memoryBytes, encodedBytes } = this;
    return (
      encodedBytes >= memoryBytes / 4 ||
      encodedBytes + this.workingBytes >= memoryBytes / 2 ||
      this.plainBytes >= memoryBytes ||
      this.rowCount >= MAX_GROUP_ROWS
    );
  }

  append(vectors: readonly Vector[], { from, to, variableBytes }: Slice): void {
    this.rowCount += to - from;
    this.encodedBytes = this.workingBytes = this.plainBytes = 0;
    this.columns.forEach((column, index) => {
      column.append(vectors[index]!, from, to, variableBytes[index]!);
      this.encodedBytes += column.encodedBytes;
      this.workingBytes += column.workingBytes;
      this.plainBytes += column.plainBytes;
    });
  }

  /** Ends the row group, which will start at `offset` in its file, and begins the next. */
  close(offset: number): { pieces: Uint8Array[]; metadata: RowGroup } {
    // Working memory is kept for the next group, unless it would leave that one little room.
    const mustRelease = this.workingBytes > this.memoryBytes * 0.375;
    const pieces: Uint8Array[][] = [];
    let sizeBytes = 0n;
    let uncompressedBytes = 0n;
    const columns = this.columns.map((column): ColumnChunk => {
      const chunk = column.closeChunk(offset + Number(sizeBytes));
      if (mustRelease) column.release();
      pieces.push(chunk.pieces);
      sizeBytes += chunk.metadata.total_compressed_size;
      uncompressedBytes += chunk.metadata.total_uncompressed_size;
      return { file_offset: 0n, meta_data: chunk.metadata };
    });
    const metadata = {
      columns,
      num_rows: BigInt(this.rowCount),
      file_offset: BigInt(offset),
      total_byte_size: uncompressedBytes,
      total_compressed_size: sizeBytes,
    };
    this.rowCount = this.encodedBytes = this.workingBytes = this.plainBytes = 0;
    return { pieces: pieces.flat(), metadata };
  }
}
