import { sumOf } from '../../base/collections.js';
import type { PageCodec } from './codecs.js';
import type { Leaf } from './schema.js';
import {
  compressValues,
  encodeByteStrings,
  encodePairs,
  MAX_INPUT_BYTES,
  type ValueEncoder,
} from './snappy-values.js';

/** How much larger than the library's a page may be, for the time that it saves. */
const MAX_GROWTH = 1.04;
/** Smaller pages say too little about the next. */
const MIN_PAGE_BYTES = 16 * 1024;
const PAGES_PER_TRIAL = 32;

/**
 * Compresses one column's plain pages. Under Snappy, a page now and then goes through both the library and a
 * quicker encoder, and those that follow take the quicker one if it did as well.
 */
export class PlainCompressor {
  private readonly encode?: ValueEncoder;
  private pagesUntilTrial = 0;
  /** The most that the quicker encoder may leave of a page, as a share. It is 0 after a lost trial. */
  private maxShare = 0;

  constructor(
    { isBytes, width }: Leaf,
    private readonly codec: PageCodec,
  ) {
    if (codec.name !== 'SNAPPY') return;
    if (isBytes) this.encode = encodeByteStrings;
    else if (width === 2) this.encode = encodePairs;
  }

  /** Undefined for a page that is left to the codec. The result is valid until any column's next page. */
  compress(page: Uint8Array, levelBytes: number): Uint8Array[] | undefined {
    const sizeBytes = page.length;
    if (!this.encode || sizeBytes < MIN_PAGE_BYTES || sizeBytes > MAX_INPUT_BYTES) return undefined;
    const isTrialDue = --this.pagesUntilTrial < 0;
    if (!isTrialDue && this.maxShare === 0) return undefined;
    const quick = compressValues(page, levelBytes, this.encode);
    if (!isTrialDue && quick.length <= sizeBytes * this.maxShare) return [quick];

    const thorough = this.codec.compress([page], sizeBytes);
    const maxBytes = sumOf(thorough, (piece) => piece.length) * MAX_GROWTH;
    this.maxShare = quick.length <= maxBytes ? maxBytes / sizeBytes : 0;
    this.pagesUntilTrial = PAGES_PER_TRIAL;
    return thorough;
  }
}
