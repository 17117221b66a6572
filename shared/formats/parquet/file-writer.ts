import type { Batch } from '../../columns/batch.js';
import type { Field } from '../../columns/types.js';
import type { Upload } from '../../contracts/store.js';
import type { PageCodec } from './codecs.js';
import { encodeFooter, MAGIC } from './footer.js';
import type { RowGroup } from './metadata-types.js';
import { PageMemory } from './page-memory.js';
import { RowGroupWriter } from './row-group-writer.js';
import { cutSlices } from './slices.js';
import type { Uploads } from './uploads.js';

const ROLL_OVER_BYTES = 1024 ** 3;
/** A footer waits in memory as objects, so a file also ends when it has many chunks for the memory given. */
const MEMORY_BYTES_PER_CHUNK = 4096;
const MIN_CHUNKS = 4096;
/** What the objects for a column take before it has any value. */
const COLUMN_BYTES = 4096;

interface OpenFile {
  readonly upload: Upload;
  readonly rowGroups: RowGroup[];
  rowCount: number;
  sizeBytes: number;
}

/** Writes files, one at a time. Call `endFile` between the rows of two partitions. */
export class FileWriter {
  private readonly pages = new PageMemory();
  private readonly group: RowGroupWriter;
  private readonly maxRowGroups: number;
  private file?: OpenFile;

  constructor(
    private readonly fields: readonly Field[],
    codec: PageCodec,
    private readonly memoryBytes: number,
    private readonly uploads: Uploads,
    maxBoundBytes?: number,
  ) {
    const groupBytes = Math.max(memoryBytes / 2, memoryBytes - fields.length * COLUMN_BYTES);
    this.group = new RowGroupWriter(fields, codec, groupBytes, this.pages, maxBoundBytes);
    this.maxRowGroups = Math.max(MIN_CHUNKS, groupBytes / MEMORY_BYTES_PER_CHUNK) / fields.length;
  }

  get unsentBytes(): number {
    return this.group.encodedBytes;
  }

  async write(partition: string, batch: Batch): Promise<void> {
    for (const slice of cutSlices(batch, this.memoryBytes)) {
      this.group.append(batch.columns, slice);
      if (!this.group.isFull) continue;
      const { sizeBytes, rowGroups } = await this.sendRowGroup(partition);
      if (sizeBytes >= ROLL_OVER_BYTES || rowGroups.length >= this.maxRowGroups)
        await this.endFile(partition);
    }
  }

  async endFile(partition: string): Promise<void> {
    const file = this.group.rowCount > 0 ? await this.sendRowGroup(partition) : this.file;
    if (!file) return;
    this.file = undefined;
    const footer = encodeFooter(this.fields, file.rowGroups);
    await file.upload.write([footer]);
    const rowGroups = this.fields[0]!.id === undefined ? [] : file.rowGroups;
    const contents = { partition, rowCount: file.rowCount, rowGroups };
    await this.uploads.finish(file.upload, contents, file.sizeBytes + footer.length);
  }

  private async sendRowGroup(partition: string): Promise<OpenFile> {
    const file = (this.file ??= {
      upload: await this.uploads.open(partition),
      rowGroups: [],
      rowCount: 0,
      sizeBytes: MAGIC.length,
    });
    file.rowCount += this.group.rowCount;
    const { pieces, metadata } = this.group.close(file.sizeBytes);
    if (file.rowGroups.length === 0) pieces.unshift(MAGIC);
    file.rowGroups.push(metadata);
    file.sizeBytes += Number(metadata.total_compressed_size);
    await file.upload.write(pieces);
    this.pages.release();
    return file;
  }
}
