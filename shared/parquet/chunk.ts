import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { sumOf } from '../collections.js';
import type { BoundStatistics } from './bounds.js';
import type { PageCodec } from './codecs.js';
import type { ColumnMetaData } from './metadata-types.js';
import type { Leaf } from './schema.js';

/** The format's first name for dictionary encoding, which every reader knows. */
type Encoding = 'PLAIN' | 'PLAIN_DICTIONARY';

const headerWriter = new ByteWriter(64);

/** The finished pages of one column in one row group. */
export class Chunk {
  readonly pieces: Uint8Array[] = [];
  sizeBytes = 0;
  private uncompressedBytes = 0;
  private dictionaryBytes = 0;
  private levelCount = 0;

  constructor(private readonly codec: PageCodec) {}

  /** Comes before any data page. */
  addDictionaryPage(body: Uint8Array, entryCount: number): void {
    this.addPage([body], {
      type: 'DICTIONARY_PAGE',
      dictionary_page_header: { num_values: entryCount, encoding: 'PLAIN_DICTIONARY' },
    });
    this.dictionaryBytes = this.sizeBytes;
  }

  addDataPage(body: readonly Uint8Array[], levelCount: number): void {
    this.addPage(body, {
      type: 'DATA_PAGE',
      data_page_header: {
        num_values: levelCount,
        encoding: this.encoding,
        definition_level_encoding: 'RLE',
        repetition_level_encoding: 'RLE',
      },
    });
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

  private get encoding(): Encoding {
    return this.dictionaryBytes > 0 ? 'PLAIN_DICTIONARY' : 'PLAIN';
  }

  private addPage(body: readonly Uint8Array[], header: Omit<PageHeader, `${string}_page_size`>): void {
    const bodyBytes = sumOf(body, (piece) => piece.length);
    const compressed = this.codec.compress(body, bodyBytes);
    const compressedBytes = sumOf(compressed, (piece) => piece.length);
    headerWriter.index = 0;
    writePageHeader(headerWriter, {
      uncompressed_page_size: bodyBytes,
      compressed_page_size: compressedBytes,
      ...header,
    });
    this.pieces.push(Buffer.from(headerWriter.getBytes()), ...compressed);
    this.sizeBytes += headerWriter.index + compressedBytes;
    this.uncompressedBytes += headerWriter.index + bodyBytes;
  }
}

type PageHeader = Parameters<typeof writePageHeader>[1];
