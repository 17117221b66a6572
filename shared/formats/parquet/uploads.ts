import pMap from 'p-map';
import type { StagedFile, Upload } from '../../contracts/store.js';
import type { RowGroup } from './metadata-types.js';

/** How many files may be opening, and how many finishing, while one is written. Each is a round trip to S3. */
export const CONCURRENT_FILES = 8;

export interface WrittenFile {
  readonly partition: string;
  readonly file: StagedFile;
  readonly rowCount: number;
  /**
   * The footer's, with one chunk for each field. Bounds are numbers, bigints (as all decimals are, unscaled) or bytes.
   * They take memory, so they are kept only if the fields have ids.
   */
  readonly rowGroups: readonly RowGroup[];
}

/** A writer's uploads. They open ahead of their turn and finish behind it, so that the encoder seldom waits. */
export class Uploads {
  private readonly opened: Promise<Upload>[] = [];
  private readonly openedAhead = new Map<string, Promise<Upload>>();
  private readonly finishing: { done: Promise<WrittenFile>; sizeBytes: number }[] = [];
  private finishingBytes = 0;
  private readonly written: WrittenFile[] = [];

  constructor(
    private readonly openFile: (partition: string) => Promise<Upload>,
    private readonly maxFinishingBytes: number,
  ) {}

  /** Only for a partition that is sure to be opened. */
  openAhead(partition: string): void {
    if (!this.openedAhead.has(partition)) this.openedAhead.set(partition, heldForLater(this.open(partition)));
  }

  open(partition: string): Promise<Upload> {
    const early = this.openedAhead.get(partition);
    this.openedAhead.delete(partition);
    if (early) return early;
    const upload = this.openFile(partition);
    this.opened.push(upload);
    return upload;
  }

  /** Waits only while too many files, or too many bytes that may be unsent, are finishing. */
  async finish(upload: Upload, contents: Omit<WrittenFile, 'file'>, sizeBytes: number): Promise<void> {
    const done = heldForLater(upload.finish().then((file) => ({ ...contents, file })));
    this.finishing.push({ done, sizeBytes });
    this.finishingBytes += sizeBytes;
    while (this.finishing.length > CONCURRENT_FILES || this.finishingBytes > this.maxFinishingBytes) {
      await this.awaitOldest();
    }
  }

  async finishAll(): Promise<WrittenFile[]> {
    while (this.finishing.length > 0) await this.awaitOldest();
    return this.written;
  }

  /** Discards every upload, finished or not. */
  async abortAll(): Promise<void> {
    await Promise.allSettled(this.finishing.splice(0).map(({ done }) => done));
    const failures: unknown[] = [];
    await pMap(
      await Promise.allSettled(this.opened.splice(0)),
      async (opened) => {
        if (opened.status === 'fulfilled') await opened.value.abort().catch((error) => failures.push(error));
      },
      { concurrency: CONCURRENT_FILES },
    );
    if (failures.length > 0) throw failures[0];
  }

  private async awaitOldest(): Promise<void> {
    const { done, sizeBytes } = this.finishing.shift()!;
    this.finishingBytes -= sizeBytes;
    this.written.push(await done);
  }
}

/** Keeps a rejection that will be awaited later from ending the process now. */
function heldForLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
