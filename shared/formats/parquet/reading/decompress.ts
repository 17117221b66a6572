import { pipeline } from 'node:stream/promises';
import type { Transform } from 'node:stream';
import type { CompressionCodec } from 'hyparquet';
import { loadCodec, type PageCodec } from '../codecs.js';
import type { SpillFile } from '../spill-file.js';
import { unsnappyInPieces } from './snappy-pieces.js';
import type { SpilledBytes } from './spilled-bytes.js';

const PIECE_BYTES = 256 * 1024;

export interface Decompressor {
  readonly whole: PageCodec['decompress'];
  /** Appends a large page to a file, and holds little of it at a time. */
  readonly toFile: (page: SpilledBytes, sizeBytes: number, file: SpillFile) => Promise<void> | void;
}

function streamed(createStream: (options: { chunkSize: number }) => Transform): Decompressor['toFile'] {
  return (page, sizeBytes, file) =>
    pipeline(
      page.pieces(PIECE_BYTES),
      createStream({ chunkSize: PIECE_BYTES }),
      async (pieces: AsyncIterable<Buffer>) => {
        const end = file.sizeBytes + sizeBytes;
        for await (const piece of pieces) {
          if (file.sizeBytes + piece.length > end) throw new Error('a page is damaged');
          file.append(piece);
        }
      },
    );
}

/** The library for LZ4 takes only whole pages, so one is in memory while it is spilled. */
function wholeOnly(whole: Decompressor['whole']): Decompressor {
  return { whole, toFile: (page, sizeBytes, file) => file.append(whole(page.take(page.length), sizeBytes)) };
}

const LOADERS: Partial<Record<CompressionCodec, () => Promise<Decompressor>>> = {
  UNCOMPRESSED: async () => ({
    whole: (page) => page,
    toFile(page, _, file) {
      for (const piece of page.pieces(PIECE_BYTES)) file.append(piece);
    },
  }),
  async SNAPPY() {
    const { decompress } = await loadCodec('snappy');
    return {
      whole: decompress,
      toFile: (page, sizeBytes, file) =>
        unsnappyInPieces(page, file, (block) => decompress(block, sizeBytes)),
    };
  },
  GZIP: async () => ({
    whole: (await loadCodec('gzip')).decompress,
    toFile: streamed((await import('node:zlib')).createGunzip),
  }),
  async ZSTD() {
    const { decompress, decompressPieces } = await loadCodec('zstd');
    return {
      whole: decompress,
      toFile(page, sizeBytes, file) {
        for (const piece of decompressPieces!(page.pieces(PIECE_BYTES), sizeBytes)) file.append(piece);
      },
    };
  },
  LZ4: async () => wholeOnly((await import('hyparquet-compressors')).decompressLz4),
  LZ4_RAW: async () => wholeOnly((await import('hyparquet-compressors')).decompressLz4Raw),
  async BROTLI() {
    const { brotliDecompressSync, createBrotliDecompress } = await import('node:zlib');
    return {
      whole: (page, sizeBytes) => brotliDecompressSync(page, { maxOutputLength: sizeBytes }),
      toFile: streamed(createBrotliDecompress),
    };
  },
};

export function loadDecompressor(codec: CompressionCodec): Promise<Decompressor> {
  const load = LOADERS[codec];
  if (load) return load();
  throw new Error(`it is compressed with ${codec}. sailfan reads snappy, gzip, zstd, brotli and LZ4`);
}
