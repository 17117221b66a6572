import type { Batch } from '../../columns/batch.js';
import type { Field } from '../../columns/types.js';
import type { Codec } from '../../contracts/job.js';
import type { StagedFile, Upload } from '../../contracts/store.js';
import { loadCodec } from './codecs.js';
import { FileWriter } from './file-writer.js';
import { encodeFooter, MAGIC } from './footer.js';
import { PartitionSorter } from './partition-sorter.js';
import { CONCURRENT_FILES, Uploads, type WrittenFile } from './uploads.js';

/** 8 GB for a writer with 128 MB. Writers that share a lane's memory share its disk in the same way. */
const SPILL_BYTES_PER_MEMORY_BYTE = 64;

// Guesses on the slow side, for a Lambda that writes to S3: a step that ends early loses less than one cut off.
const UPLOAD_BYTES_PER_MS = 30_000;
const SPILL_BYTES_PER_MS: Record<Codec, number> = { none: 30_000, snappy: 40_000, zstd: 20_000, gzip: 8_000 };
const FILE_MS = 20;
const CHUNK_MS = 0.2;

export interface TableWriterOptions {
  readonly fields: readonly Field[];
  readonly codec: Codec;
  /** What the writer may hold, besides a copy of the largest row. Pages and row groups are sized from it. */
  readonly memoryBytes: number;
  /** Longer bounds of text and binary are shortened. By default 64; `Infinity` keeps them whole. */
  readonly maxBoundBytes?: number;
  /** Stages a new file. The path is '' for rows that come without partitions. */
  readonly openFile: (partitionPath: string) => Promise<Upload>;
}

/**
 * Writes a table's batches to staged Parquet files. Rows without partitions are encoded as they come. Rows
 * with partitions wait on the local disk until `finish`, so that each partition gets a single file.
 * Calls must not overlap.
 */
export class TableWriter {
  private readonly uploads: Uploads;
  private files?: FileWriter;
  private sorter?: PartitionSorter;
  private paths: readonly string[] = [];

  constructor(private readonly options: TableWriterOptions) {
    this.uploads = new Uploads(options.openFile, options.memoryBytes / 4);
  }

  /** Roughly how long `finish` would take now. */
  get finishEstimateMs(): number {
    const { sorter, files, options } = this;
    const fileMs = FILE_MS + options.fields.length * CHUNK_MS;
    if (sorter) return sorter.partitionCount * fileMs + sorter.sizeBytes / SPILL_BYTES_PER_MS[options.codec];
    return files ? fileMs + files.unsentBytes / UPLOAD_BYTES_PER_MS : 0;
  }

  /** Whether to call `finish` soon, before the rows that wait outgrow the local disk. */
  get isSpillFull(): boolean {
    const { sorter } = this;
    const { memoryBytes } = this.options;
    if (!sorter) return false;
    return (
      sorter.sizeBytes >= memoryBytes * SPILL_BYTES_PER_MEMORY_BYTE || sorter.indexBytes >= memoryBytes / 4
    );
  }

  /** Row `r` goes to `paths[ids[r]]`; later calls may only add to `paths`. Keeps nothing of the batch. */
  async write(batch: Batch, partitions?: { ids: Int32Array; paths: readonly string[] }): Promise<void> {
    if (!partitions) return (this.files ?? (await this.startFiles())).write('', batch);
    this.paths = partitions.paths;
    this.sorter ??= new PartitionSorter(this.options.fields, this.options.memoryBytes);
    this.sorter.add(batch, partitions.ids);
  }

  /** No rows give no file. If it fails, it discards what was staged. */
  async finish(): Promise<WrittenFile[]> {
    try {
      await this.files?.endFile('');
      if (this.sorter) await this.writePartitions(this.sorter);
      return await this.uploads.finishAll();
    } catch (error) {
      // The first fault is the one to report, and whatever stays staged goes when the run is cleaned up.
      await Promise.allSettled([this.abort()]);
      throw error;
    } finally {
      this.release();
    }
  }

  /** Discards every file that was staged. */
  async abort(): Promise<void> {
    this.release();
    await this.uploads.abortAll();
  }

  private async startFiles(): Promise<FileWriter> {
    const { fields, codec, memoryBytes, maxBoundBytes } = this.options;
    return (this.files = new FileWriter(
      fields,
      await loadCodec(codec),
      memoryBytes,
      this.uploads,
      maxBoundBytes,
    ));
  }

  private async writePartitions(sorter: PartitionSorter): Promise<void> {
    const files = this.files ?? (await this.startFiles());
    const ids = sorter.seal();
    for (const [place, id] of ids.entries()) {
      for (const next of ids.slice(place, place + CONCURRENT_FILES))
        this.uploads.openAhead(this.paths[next]!);
      const path = this.paths[id]!;
      for (const batch of sorter.read(id)) await files.write(path, batch);
      await files.endFile(path);
    }
  }

  private release(): void {
    this.sorter?.close();
    this.sorter = this.files = undefined;
  }
}

/** A file with a schema and no rows. */
export async function writeEmptyFile(fields: readonly Field[], upload: Upload): Promise<StagedFile> {
  await upload.write([MAGIC, encodeFooter(fields, [])]);
  return upload.finish();
}
