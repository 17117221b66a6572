import { GrowingBuffer } from '../../../columns/bytes.js';
import type { SpilledBytes } from './spilled-bytes.js';

const LENGTH_BYTES = 4;
/** Each use of a value costs a read, which only long values repay. */
export const MIN_SPILLED_ENTRY_BYTES = 64;

/** A dictionary of byte arrays that is kept on disk. */
export class SpilledDictionary {
  readonly longestBytes: number = 0;
  /** Where each entry's length stands, and last where the entries end. */
  private readonly starts: Uint32Array;
  private readonly window = new GrowingBuffer();

  constructor(
    private readonly page: SpilledBytes,
    readonly count: number,
  ) {
    const starts = (this.starts = new Uint32Array(count + 1));
    const { bytes } = this.window.reserve(LENGTH_BYTES);
    for (let id = 0; id < count; id++) {
      page.peek(LENGTH_BYTES, bytes, 0, starts[id]);
      const sizeBytes = LENGTH_BYTES + bytes.readUInt32LE(0);
      if (starts[id]! + sizeBytes > page.length) throw new Error('a page is cut short');
      starts[id + 1] = starts[id]! + sizeBytes;
      this.longestBytes = Math.max(this.longestBytes, sizeBytes);
    }
  }

  /** The values of `ids` in the plain encoding, valid until the next call. */
  plainOf(ids: Int32Array): Buffer {
    const { starts, window } = this;
    let at = 0;
    for (const id of ids) {
      const sizeBytes = starts[id + 1]! - starts[id]!;
      this.page.peek(sizeBytes, window.reserve(at + sizeBytes).bytes, at, starts[id]);
      at += sizeBytes;
    }
    return window.bytes.subarray(0, at);
  }
}
