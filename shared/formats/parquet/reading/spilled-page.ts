import type { Encoding, SchemaElement } from 'hyparquet';
import { GrowingBuffer } from '../../../columns/bytes.js';
import { bitWidthOf } from '../hybrid.js';
import { readDeltas } from './delta.js';
import { fixedBytesOf } from './encodings.js';
import type { LeafNode } from './file-schema.js';
import { HybridReader } from './hybrid-reader.js';
import type { SpilledBytes } from './spilled-bytes.js';

const MAX_STEP_LEVELS = 4096;
const LENGTH_BYTES = 4;
/** Room for values that are longer than the page's average. */
const MARGIN = 1.25;

/** Pages in other encodings take a few bytes for each value, or can only be decoded whole. */
export function canSpill({ type }: SchemaElement, encoding: Encoding): boolean {
  return (encoding === 'PLAIN' && type !== 'BOOLEAN') || encoding === 'DELTA_LENGTH_BYTE_ARRAY';
}

/** Gives the values of a page on disk as a row of small pages in the plain encoding. */
export class SpilledPage {
  private readonly window = new GrowingBuffer();
  private readonly definitionReader?: HybridReader;
  /** The levels of the present step, of which those from `at` to `end` are still to come. */
  private readonly definitions: Int32Array;
  private at = 0;
  private end = 0;
  /** 0 for byte arrays. */
  private readonly fixedBytes: number;
  /** Of the values still to come, where the page keeps lengths apart from bytes. */
  private lengths?: Int32Array;
  private readonly readBytes: number;

  constructor(
    private readonly values: SpilledBytes,
    private readonly node: LeafNode,
    encoding: Encoding,
    defines: Buffer | undefined,
    public levelsLeft: number,
    valueCount: number,
    windowBytes: number,
  ) {
    this.definitionReader = defines && new HybridReader(defines, bitWidthOf(node.definition));
    this.fixedBytes = fixedBytesOf(node.element);
    if (encoding !== 'PLAIN') {
      // A length takes at most 4 bytes and its share of a block's header, and the last block may be padded.
      const head = Buffer.allocUnsafe(Math.min(values.length, 5 * valueCount + 2 ** 16));
      values.peek(head.length, head);
      this.lengths = new Int32Array(valueCount);
      values.skip(head.length - readDeltas(head, valueCount, this.lengths, 1).length);
    }
    // With a power of two for a step, the columns' small pages end at the same rows, and batches stay large.
    const levelBytes = (MARGIN * Math.max(1, values.length)) / levelsLeft;
    const step = Math.min(MAX_STEP_LEVELS, 2 ** Math.max(0, Math.floor(Math.log2(windowBytes / levelBytes))));
    this.definitions = new Int32Array(step);
    this.readBytes = Math.min(windowBytes, Math.ceil(step * levelBytes) + LENGTH_BYTES);
  }

  /** The body is valid until the next call. */
  next(): { levelCount: number; valueCount: number; body: Buffer } {
    const { values, window, definitions, lengths, node } = this;
    if (this.at === this.end) this.beginStep();
    // The bytes lie behind room for the lengths that go between them.
    const start = lengths ? LENGTH_BYTES * definitions.length : 0;
    const fill = (sizeBytes: number) => {
      if (sizeBytes > values.length) throw new Error('a page is cut short');
      values.peek(sizeBytes, window.reserve(start + sizeBytes + LENGTH_BYTES).bytes, start);
      return sizeBytes;
    };
    let filledBytes = fill(Math.min(values.length, this.readBytes));
    const first = this.at;
    let [takenBytes, valueCount] = [0, 0];
    for (; this.at < this.end; this.at++) {
      if (definitions[this.at] !== node.definition) continue;
      const sizeBytes = lengths
        ? lengths[valueCount]! >>> 0
        : this.fixedBytes || LENGTH_BYTES + window.view.getUint32(takenBytes, true);
      if (takenBytes + sizeBytes > filledBytes) {
        if (valueCount > 0) break;
        filledBytes = fill(sizeBytes);
      }
      if (lengths) {
        const to = takenBytes + LENGTH_BYTES * valueCount;
        window.view.setInt32(to, sizeBytes, true);
        window.bytes.copyWithin(to + LENGTH_BYTES, start + takenBytes, start + takenBytes + sizeBytes);
      }
      takenBytes += sizeBytes;
      valueCount++;
    }
    values.skip(takenBytes);
    this.lengths = lengths?.subarray(valueCount);
    this.levelsLeft -= this.at - first;
    const body = window.bytes.subarray(0, takenBytes + (lengths ? LENGTH_BYTES * valueCount : 0));
    return { levelCount: this.at - first, valueCount, body };
  }

  private beginStep(): void {
    const { definitions, node } = this;
    [this.at, this.end] = [0, Math.min(definitions.length, this.levelsLeft)];
    this.definitionReader?.read(definitions, this.end, node.definition + 1);
  }
}
