import type { SpillFile } from '../spill-file.js';

/** A stretch of a spill file, which is read from its start. */
export class SpilledBytes {
  constructor(
    private readonly file: SpillFile,
    private start: number,
    private readonly end: number,
  ) {}

  get length(): number {
    return this.end - this.start;
  }

  /** Copies `sizeBytes`, from `offset` bytes ahead, to `target` at `at`, and does not move on. */
  peek(sizeBytes: number, target: Uint8Array, at = 0, offset = 0): void {
    if (!(sizeBytes >= 0 && offset + sizeBytes <= this.length)) throw new Error('a page is cut short');
    for (let done = 0; done < sizeBytes;)
      done += this.file.read(this.start + offset + done, sizeBytes - done, target, at + done);
  }

  skip(sizeBytes: number): void {
    this.start += sizeBytes;
  }

  take(sizeBytes: number): Buffer {
    const bytes = Buffer.allocUnsafe(Math.min(sizeBytes, this.length));
    this.peek(sizeBytes, bytes);
    this.skip(sizeBytes);
    return bytes;
  }

  *pieces(pieceBytes: number): Generator<Buffer> {
    while (this.length > 0) yield this.take(Math.min(pieceBytes, this.length));
  }
}
