import type { CompressionCodec } from 'hyparquet';
import type { Codec } from '../../../contracts/job.js';
import { loadCodec, type PageCodec } from '../codecs.js';

export type Decompress = PageCodec['decompress'];

const written = (name: Codec) => async (): Promise<Decompress> => {
  const codec = await loadCodec(name);
  return (page, sizeBytes) => codec.decompress(page, sizeBytes);
};

const LOADERS: Partial<Record<CompressionCodec, () => Promise<Decompress>>> = {
  UNCOMPRESSED: written('none'),
  SNAPPY: written('snappy'),
  GZIP: written('gzip'),
  ZSTD: written('zstd'),
  LZ4: async () => (await import('hyparquet-compressors')).decompressLz4,
  LZ4_RAW: async () => (await import('hyparquet-compressors')).decompressLz4Raw,
  async BROTLI() {
    const { brotliDecompressSync } = await import('node:zlib');
    return (page, sizeBytes) => brotliDecompressSync(page, { maxOutputLength: sizeBytes });
  },
};

export function loadDecompressor(codec: CompressionCodec): Promise<Decompress> {
  const load = LOADERS[codec];
  if (load) return load();
  throw new Error(`it is compressed with ${codec}. sailfan reads snappy, gzip, zstd, brotli and LZ4`);
}
