import type { Batch } from '../../columns/batch.js';
import { takeRows } from '../../columns/take.js';
import { Vector } from '../../columns/vector.js';
import type { FragmentWriter, PartitionFile } from '../../contracts/destination.js';
import type { Store, Upload } from '../../contracts/store.js';
import { plainBytesOf } from '../../formats/parquet/slices.js';
import { TableWriter, type TableWriterOptions } from '../../formats/parquet/table-writer.js';

export interface PartLimits {
  readonly rowCount: number;
  readonly sizeBytes: number;
}

const FINISH_ESTIMATE_MS = 1000;

/** Writes a sink's rows as small private Parquet files, each of which is one part of its load. */
export class PartWriter implements FragmentWriter {
  readonly isFull = false;
  private readonly keys: string[] = [];
  private readonly written: PartitionFile[] = [];
  private readonly taken: Vector[];
  private part?: {
    readonly writer: TableWriter;
    readonly ranks: [number, number][];
    rowCount: number;
    sizeBytes: number;
  };
  /** The part before, which is stored while the next is encoded. */
  private storing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly keyPrefix: string,
    private readonly limits: PartLimits,
    private readonly options: Pick<TableWriterOptions, 'fields' | 'memoryBytes'>,
    private readonly keepsRanks = false,
  ) {
    this.taken = options.fields.map(({ type }) => new Vector(type));
  }

  get finishEstimateMs(): number {
    return this.part ? FINISH_ESTIMATE_MS : 0;
  }

  async write(batch: Batch, _partitions?: unknown, rank = 0): Promise<void> {
    const { limits, options } = this;
    const rowBytes = plainBytesOf(batch) / batch.rowCount;
    // A part is held whole until it is stored, and so is the one before it.
    const mostBytes = Math.min(limits.sizeBytes, options.memoryBytes / 4);
    for (let from = 0; from < batch.rowCount;) {
      const part = (this.part ??= {
        writer: new TableWriter({ ...options, codec: 'snappy', openFile: async () => this.openFile() }),
        ranks: [],
        rowCount: 0,
        sizeBytes: 0,
      });
      const room = Math.min(limits.rowCount - part.rowCount, (mostBytes - part.sizeBytes) / rowBytes);
      const count = Math.min(batch.rowCount - from, Math.ceil(room));
      await part.writer.write(count === batch.rowCount ? batch : this.someOf(batch, from, count));
      if (part.ranks.at(-1)?.[0] !== rank) part.ranks.push([rank, 0]);
      part.ranks.at(-1)![1] += count;
      part.rowCount += count;
      part.sizeBytes += count * rowBytes;
      from += count;
      if (count >= room || part.sizeBytes >= mostBytes) await this.endPart();
    }
  }

  async finish(): Promise<PartitionFile[]> {
    await this.endPart();
    await this.storing;
    return this.written;
  }

  async abort(): Promise<void> {
    await Promise.allSettled([this.storing, this.part?.writer.abort()]);
    await this.store.delete(this.keys);
  }

  private someOf({ columns }: Batch, from: number, rowCount: number): Batch {
    const rows = new Int32Array(rowCount).map((_, index) => from + index);
    columns.forEach((vector, index) => takeRows(vector, rows, rowCount, this.taken[index]!));
    return { rowCount, columns: this.taken, dirty: [] };
  }

  private async endPart(): Promise<void> {
    await this.storing;
    if (!this.part) return;
    const ranks = this.keepsRanks ? this.part.ranks : undefined;
    this.storing = this.part.writer.finish().then((files) => {
      if (ranks && files.length > 1) throw new Error('A part must be one file.');
      for (const { file, rowCount } of files) this.written.push({ ...file, rowCount, partition: '', ranks });
    });
    // It is awaited before the next part ends.
    this.storing.catch(() => {});
    this.part = undefined;
  }

  /** An ordinary object, since a loader cannot read an upload that is not complete. */
  private openFile(): Upload {
    const key = `${this.keyPrefix}-${this.keys.length}.part`;
    this.keys.push(key);
    const pieces: Uint8Array[] = [];
    return {
      write: async (chunks) => void pieces.push(Buffer.concat(chunks)),
      finish: async () => {
        const body = Buffer.concat(pieces.splice(0));
        await this.store.put(key, body);
        return { key, uploadId: '', sizeBytes: body.length };
      },
      abort: async () => void pieces.splice(0),
    };
  }
}
