import { compressionsAlgorithms } from '@platformatic/kafka';
import { loadCodec } from '../../formats/parquet/codecs.js';
import type { Compression } from './writer-keys.js';

// The client has no zstd before Node 22, and cannot read the snappy that Java's producer writes.

/** Java's producer cuts snappy into blocks, each after its length, under this mark and two version numbers. */
const SNAPPY_BLOCKS = Buffer.from('\x82SNAPPY\0', 'latin1');

export async function compress(compression: Compression, records: Buffer): Promise<Uint8Array[]> {
  if (compression === 'lz4') return [compressionsAlgorithms.lz4.compressSync(records)];
  return compression === 'none'
    ? [records]
    : (await loadCodec(compression)).compress([records], records.length);
}

/** May stop once it has more than `mostBytes`. */
export async function decompress(
  compression: Compression,
  packed: Buffer,
  mostBytes: number,
): Promise<Buffer> {
  if (compression === 'none') return packed;
  if (compression === 'lz4') return compressionsAlgorithms.lz4.decompressSync(packed);

  const codec = await loadCodec(compression);
  const unpack = (bytes: Buffer, roomBytes: number) => {
    const { buffer, byteOffset, length } = codec.decompress(bytes, roomBytes);
    return Buffer.from(buffer, byteOffset, length);
  };
  if (compression === 'zstd') {
    // A frame that was streamed does not say how large it is, and too little room cuts it short.
    for (let roomBytes = 8 * packed.length + 1024; ; roomBytes *= 4) {
      const records = unpack(packed, Math.min(roomBytes, mostBytes + 1));
      if (records.length < roomBytes) return records;
    }
  }
  if (!packed.subarray(0, SNAPPY_BLOCKS.length).equals(SNAPPY_BLOCKS))
    return unpack(packed, 4 * packed.length);

  const blocks: Buffer[] = [];
  for (let at = SNAPPY_BLOCKS.length + 8; at < packed.length;) {
    const end = at + 4 + packed.readUInt32BE(at);
    blocks.push(unpack(packed.subarray(at + 4, end), 0));
    at = end;
  }
  return Buffer.concat(blocks);
}
