import type { CompressionCodec } from 'hyparquet';
import { writeVarint } from '../../columns/bytes.js';
import type { Codec } from '../../contracts/job.js';

export interface PageCodec {
  readonly name: CompressionCodec;
  /**
   * Compresses the pieces as one page, into new memory. A huge value goes through in pieces, so that
   * nothing but its compressed form is ever held beside it.
   */
  compress(pieces: readonly Uint8Array[], sizeBytes: number): Uint8Array[];
  readonly decompress: (page: Uint8Array, sizeBytes: number) => Uint8Array;
  /** Only zstd has it. */
  readonly decompressPieces?: (pieces: Iterable<Uint8Array>, sizeBytes: number) => Iterable<Uint8Array>;
}

const LOADERS: Record<Codec, () => Promise<PageCodec>> = {
  snappy: loadSnappy,
  gzip: loadGzip,
  zstd: loadZstd,
  none: async () => ({
    name: 'UNCOMPRESSED',
    compress: (pieces) => pieces.map((piece) => Buffer.from(piece)),
    decompress: (page) => page,
  }),
};
const loaded: Partial<Record<Codec, Promise<PageCodec>>> = {};

export function loadCodec(codec: Codec): Promise<PageCodec> {
  return (loaded[codec] ??= LOADERS[codec]());
}

async function loadSnappy(): Promise<PageCodec> {
  const { compressSync, uncompressSync } = await import('snappy');
  // Without the copy, a result keeps its worst-case allocation, which the garbage collector cannot see.
  const options = { copyOutputData: true };
  return {
    name: 'SNAPPY',
    compress(pieces, sizeBytes) {
      const blocks = pieces.map((piece) => compressSync(piece, options));
      if (blocks.length === 1) return blocks;
      // A block is its length and then operations that only look back, so blocks join under one length.
      const length = new Uint8Array(5);
      return [
        length.subarray(0, writeVarint(length, 0, sizeBytes)),
        ...blocks.map((block) => block.subarray(block.findIndex((byte) => byte < 0x80) + 1)),
      ];
    },
    decompress: (page) => uncompressSync(page) as Buffer,
  };
}

async function loadGzip(): Promise<PageCodec> {
  const { constants, crc32, deflateRawSync, gunzipSync } = await import('node:zlib');
  const header = Uint8Array.of(0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff);
  return {
    name: 'GZIP',
    // One gzip member, framed here: some readers stop after a page's first member.
    compress(pieces, sizeBytes) {
      const blocks = pieces.map((piece, index) => {
        const finishFlush = index === pieces.length - 1 ? constants.Z_FINISH : constants.Z_SYNC_FLUSH;
        // The copy lets go of zlib's 16 KB chunk, of which a small page uses little.
        return Buffer.from(deflateRawSync(piece, { finishFlush }));
      });
      const trailer = Buffer.allocUnsafe(8);
      trailer.writeUInt32LE(pieces.reduce((sum, piece) => crc32(piece, sum), 0));
      trailer.writeUInt32LE(sizeBytes, 4);
      return [header, ...blocks, trailer];
    },
    decompress: (page, sizeBytes) => gunzipSync(page, { chunkSize: sizeBytes + constants.Z_MIN_CHUNK }),
  };
}

/** The library needs room for all that its input makes, and 4 bytes can make a block of 128 KiB. */
const ZSTD_STEP_BYTES = 1024;
const ZSTD_STEP_OUTPUT_BYTES = (ZSTD_STEP_BYTES / 4 + 2) * 128 * 1024;

/** The library's private way to its WebAssembly memory, for which its version is pinned. */
interface ZstdHeap {
  heapView(range: unknown): Uint8Array;
  heapToUint8Array(range: unknown): Uint8Array;
}

interface ZstdContexts {
  readonly _zstdClass: new () => { delete(): void };
}

async function loadZstd(): Promise<PageCodec> {
  const zstd = await (await import('@hpcc-js/wasm-zstd')).Zstd.load();
  const heap = (zstd as unknown as { _mainModule: ZstdHeap })._mainModule;
  // The library's version spreads every byte of a result into an array, which takes far longer than compressing.
  heap.heapToUint8Array = (range) => heap.heapView(range).slice();
  return {
    name: 'ZSTD',
    compress(pieces) {
      if (pieces.length === 1) return [zstd.compress(pieces[0]!)];
      zstd.reset();
      return [...pieces.map((piece) => zstd.compressChunk(piece)), zstd.compressEnd()];
    },
    decompress(page, sizeBytes) {
      zstd.reset();
      return zstd.decompressChunk(page, sizeBytes);
    },
    *decompressPieces(pieces, sizeBytes) {
      // With a context of its own, so that the codec can be used between two pieces.
      const context = new (zstd as unknown as ZstdContexts)._zstdClass();
      const own = Object.create(zstd, { _zstd: { value: context } }) as typeof zstd;
      try {
        for (const piece of pieces) {
          for (let at = 0; at < piece.length; at += ZSTD_STEP_BYTES) {
            yield own.decompressChunk(
              piece.subarray(at, at + ZSTD_STEP_BYTES),
              Math.min(sizeBytes, ZSTD_STEP_OUTPUT_BYTES),
            );
          }
        }
      } finally {
        context.delete();
      }
    },
  };
}
