import { sumOf } from '../../base/collections.js';
import { writeVarint } from '../../columns/bytes.js';
import type { BoundStatistics } from './bounds.js';
import type { PageCodec } from './codecs.js';
import type { ColumnMetaData } from './metadata-types.js';
import type { PageMemory } from './page-memory.js';
import type { Leaf } from './schema.js';

/** `PLAIN_DICTIONARY` is the format's first name for dictionary encoding, which every reader knows. */
const ENCODINGS = { PLAIN: 0, PLAIN_DICTIONARY: 2, RLE: 3 };
/** Each kind's number, and the field of the header that holds its details. */
const DATA_PAGE = { type: 0, detailsField: 5 };
const DICTIONARY_PAGE = { type: 2, detailsField: 7 };
const MAX_HEADER_BYTES = 32;

/** The finished pages of one column in one row group. */
export class Chunk {
  readonly pieces: Uint8Array[] = [];
  sizeBytes = 0;
  private uncompressedBytes = 0;
  private dictionaryBytes = 0;
  private levelCount = 0;

  constructor(
    private readonly codec: PageCodec,
    private readonly memory: PageMemory,
  ) {}

  /** Comes before any data page. */
  addDictionaryPage(body: Uint8Array, entryCount: number): void {
    this.addPage([body], DICTIONARY_PAGE, [entryCount, ENCODINGS.PLAIN_DICTIONARY]);
    this.dictionaryBytes = this.sizeBytes;
  }

  /** `compressed` is a body of one piece, if the caller has compressed it already. It is copied. */
  addDataPage(body: readonly Uint8Array[], levelCount: number, compressed?: Uint8Array[]): void {
    const details = [levelCount, ENCODINGS[this.encoding], ENCODINGS.RLE, ENCODINGS.RLE];
    this.addPage(body, DATA_PAGE, details, compressed);
    this.levelCount += levelCount;
  }

  /** The footer's entry for this chunk, if it starts at `offset` in its file. */
  describe(leaf: Leaf, offset: number, valueCount: number, bounds: BoundStatistics): ColumnMetaData {
    return {
      type: leaf.element.type!,
      encodings: [this.encoding, 'RLE'],
      path_in_schema: leaf.path,
      codec: this.codec.name,
      num_values: BigInt(this.levelCount),
      total_uncompressed_size: BigInt(this.uncompressedBytes),
      total_compressed_size: BigInt(this.sizeBytes),
      data_page_offset: BigInt(offset + this.dictionaryBytes),
      dictionary_page_offset: this.dictionaryBytes > 0 ? BigInt(offset) : undefined,
      statistics: { null_count: BigInt(this.levelCount - valueCount), ...bounds },
    };
  }

  private get encoding(): 'PLAIN' | 'PLAIN_DICTIONARY' {
    return this.dictionaryBytes > 0 ? 'PLAIN_DICTIONARY' : 'PLAIN';
  }

  private addPage(
    body: readonly Uint8Array[],
    kind: typeof DATA_PAGE,
    details: readonly number[],
    compressed?: Uint8Array[],
  ): void {
    const bodyBytes = sumOf(body, (piece) => piece.length);
    compressed ??= this.codec.compress(body, bodyBytes);
    const compressedBytes = sumOf(compressed, (piece) => piece.length);
    const header = encodeHeader([kind.type, bodyBytes, compressedBytes], kind.detailsField, details);
    // A page in several pieces may be huge, and so stays where the codec put it.
    const kept = body.length > 1 ? compressed : compressed.flatMap((piece) => this.memory.keep(piece));
    this.pieces.push(header, ...kept);
    this.sizeBytes += header.length + compressedBytes;
    this.uncompressedBytes += header.length + bodyBytes;
  }
}

// In Thrift's compact protocol a field starts with how far its number is from the last one's, and its type.
const NEXT_INT32 = 0x15;
const STRUCT = 0x0c;
const STOP = 0;

/** A header is a few integers and then a struct of some more. A general Thrift writer costs 4% of a copy. */
function encodeHeader(
  fields: readonly number[],
  detailsField: number,
  details: readonly number[],
): Uint8Array {
  const header = Buffer.allocUnsafe(MAX_HEADER_BYTES);
  let at = writeIntegers(header, 0, fields);
  header[at++] = ((detailsField - fields.length) << 4) | STRUCT;
  at = writeIntegers(header, at, details);
  return header.fill(STOP, at, at + 2).subarray(0, at + 2);
}

function writeIntegers(target: Uint8Array, at: number, values: readonly number[]): number {
  for (const value of values) {
    target[at] = NEXT_INT32;
    at = writeVarint(target, at + 1, value * 2);
  }
  return at;
}
