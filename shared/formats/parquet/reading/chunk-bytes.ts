import type { ColumnMetaData } from 'hyparquet';
import { sumOf } from '../../../base/collections.js';
import { mapInFull } from '../../../store/rules.js';

export type ReadRange = (start: number, end: number) => Promise<Buffer>;

/** About the most of a row group that is held at once. */
const HELD_BYTES = 16 * 1024 * 1024;
/** A request of its own costs more than passing over this much. */
const GAP_BYTES = 256 * 1024;

/** Holds the next bytes of one column chunk. */
export class ChunkBytes {
  held: Buffer = Buffer.alloc(0);

  constructor(
    private readonly read: ReadRange,
    /** Where in the file `held` starts. */
    public start: number,
    readonly end: number,
    private readonly bufferBytes: number,
  ) {}

  /** Holds at least `sizeBytes`, or else all that is left. */
  async hold(sizeBytes: number): Promise<Buffer> {
    if (this.held.length < Math.min(sizeBytes, this.end - this.start)) {
      // Fetching the start of a page again spares a copy of the whole buffer.
      const end = Math.min(this.end, this.start + Math.max(sizeBytes, this.bufferBytes));
      this.held = await this.read(this.start, end);
    }
    return this.held;
  }

  skip(sizeBytes: number): void {
    this.held = this.held.subarray(sizeBytes);
    this.start += sizeBytes;
  }
}

/** A buffer for each chunk, with its share of the memory. Chunks that fit whole are fetched with their neighbours. */
export async function openChunks(chunks: readonly ColumnMetaData[], read: ReadRange): Promise<ChunkBytes[]> {
  const share = Math.min(1, HELD_BYTES / sumOf(chunks, (chunk) => Number(chunk.total_compressed_size)));
  const buffers = chunks.map(({ dictionary_page_offset, data_page_offset, total_compressed_size }) => {
    // Some writers say 0 for no dictionary.
    const start = Math.min(Number(dictionary_page_offset || Infinity), Number(data_page_offset));
    const sizeBytes = Number(total_compressed_size);
    return new ChunkBytes(
      read,
      start,
      start + sizeBytes,
      Math.max(GAP_BYTES / 4, Math.ceil(sizeBytes * share)),
    );
  });
  if (share < 1) {
    await mapInFull(buffers, (buffer) => buffer.hold(1));
    return buffers;
  }

  const groups: ChunkBytes[][] = [];
  for (const buffer of buffers.toSorted((a, b) => a.start - b.start)) {
    const group = groups.at(-1);
    if (group && buffer.start - group.at(-1)!.end <= GAP_BYTES) group.push(buffer);
    else groups.push([buffer]);
  }
  await mapInFull(groups, async (group) => {
    const first = group[0]!.start;
    const bytes = await read(first, group.at(-1)!.end);
    for (const buffer of group) buffer.held = bytes.subarray(buffer.start - first, buffer.end - first);
  });
  return buffers;
}
