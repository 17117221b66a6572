// The frame of an event, and the two ways in which servers compress them.
import { crc32, inflateSync } from 'node:zlib';
import { TextBuffer } from '../../../columns/bytes.js';
import { MAX_ROW_BYTES } from '../../../contracts/source.js';
import type { PageCodec } from '../../../formats/parquet/codecs.js';
import { corruptError } from '../../../net/errors.js';
import { PacketReader, withinBounds } from '../packets.js';
import { damaged } from './table-map.js';

/** An event starts with its time, and has its type, size, end in the file and flags at these offsets. */
export const [TYPE_AT, SIZE_AT, POSITION_AT, FLAGS_AT, BODY_AT] = [4, 9, 13, 17, 19];
export const CHECKSUM_BYTES = 4;
/** Of a larger event only the start is kept, which tells the tables to copy again. */
export const MOST_EVENT_BYTES = MAX_ROW_BYTES;
export const KEPT_START_BYTES = 64 * 1024;

/** Events that lie in one buffer. An event that ends before its size says was too large to keep. */
export interface Events {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly starts: ArrayLike<number>;
  readonly ends: ArrayLike<number>;
  readonly count: number;
}

/** Below this, a loop beats the cost of a native call. */
const NATIVE_CRC_BYTES = 1024;
/** Eight tables of 256, for eight bytes at a time. */
const CRC_TABLES = new Int32Array(8 * 256);
for (let entry = 0; entry < CRC_TABLES.length; entry++) {
  let crc = entry & 0xff;
  for (let bit = 0; bit < 8 * (1 + (entry >> 8)); bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  CRC_TABLES[entry] = crc;
}

/** `end` is where the checksum starts. */
export function hasRightChecksum(bytes: Buffer, view: DataView, start: number, end: number): boolean {
  if (end - start >= NATIVE_CRC_BYTES)
    return (
      crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start)) === view.getUint32(end, true)
    );
  let crc = -1;
  let at = start;
  const tables = CRC_TABLES;
  for (; at < end - 7; at = (at + 8) | 0) {
    const low = crc ^ view.getInt32(at, true);
    const high = view.getInt32((at + 4) | 0, true);
    crc =
      tables[0x700 | (low & 0xff)]! ^
      tables[0x600 | ((low >> 8) & 0xff)]! ^
      tables[0x500 | ((low >> 16) & 0xff)]! ^
      tables[0x400 | (low >>> 24)]! ^
      tables[0x300 | (high & 0xff)]! ^
      tables[0x200 | ((high >> 8) & 0xff)]! ^
      tables[0x100 | ((high >> 16) & 0xff)]! ^
      tables[high >>> 24]!;
  }
  for (; at < end; at++) crc = (crc >>> 8) ^ tables[(crc ^ bytes[at]!) & 0xff]!;
  return ~crc === view.getInt32(end, true);
}

/** The event that describes a file says so in the last byte before its own checksum. */
export function promisesChecksums(format: Buffer): boolean {
  const end = format.length - CHECKSUM_BYTES;
  // If damage has cleared that byte, the checksum still fits a 1.
  return (
    format[end - 1] !== 0 ||
    crc32(Buffer.of(1), crc32(format.subarray(0, end - 1))) === format.readUInt32LE(end)
  );
}

export const wrongChecksum = (): Error => corruptError('an event of the binary log fails its checksum');

/** The rows or the statement of one of MariaDB's compressed events. Undefined if they are too large. */
export function inflate(packed: Buffer): Buffer | undefined {
  const lengthBytes = packed[0]! & 7;
  if (!(packed.length > lengthBytes && lengthBytes >= 1 && lengthBytes <= 4)) throw damaged();
  const sizeBytes = packed.readUIntBE(1, lengthBytes);
  if (sizeBytes > MOST_EVENT_BYTES) return undefined;
  try {
    const whole = inflateSync(packed.subarray(1 + lengthBytes), { maxOutputLength: sizeBytes });
    if (whole.length === sizeBytes) return whole;
  } catch {
    // zlib's own words would not say what is damaged.
  }
  throw damaged();
}

const [END_OF_FIELDS, COMPRESSION_FIELD, SIZE_FIELD] = [0, 2, 3];
const ZSTD = 0;

/** The events inside one of MySQL's compressed transactions, a few at a time. They have no checksums. */
export function* unpackTransaction(body: Buffer, zstd: PageCodec): Generator<Events> {
  const reader = new PacketReader(body);
  const fields = new Map<number, number>();
  withinBounds(() => {
    for (let field; (field = reader.length()) !== END_OF_FIELDS;)
      fields.set(field, new PacketReader(reader.counted()).length());
  });
  const packed = body.subarray(reader.at);
  const isPacked = fields.get(COMPRESSION_FIELD) === ZSTD;
  let dueBytes = isPacked ? fields.get(SIZE_FIELD) : packed.length;
  if (!dueBytes) throw damaged();

  const buffer = new TextBuffer();
  let toDrop = 0;
  for (const piece of isPacked ? unzstd(packed, dueBytes, zstd) : [packed]) {
    if ((dueBytes -= piece.length) < 0) throw damaged();
    const dropped = Math.min(toDrop, piece.length);
    toDrop -= dropped;
    buffer.reserve(piece.length).set(piece.subarray(dropped), buffer.length);
    buffer.length += piece.length - dropped;
    const { bytes, view, length } = buffer;
    const [starts, ends]: [number[], number[]] = [[], []];
    let at = 0;
    while (at + BODY_AT <= length) {
      const size = view.getUint32(at + SIZE_AT, true);
      const kept = size > MOST_EVENT_BYTES ? KEPT_START_BYTES : size;
      if (size < BODY_AT) throw damaged();
      if (at + kept > length) break;
      starts.push(at);
      ends.push(at + kept);
      toDrop = Math.max(0, at + size - length);
      at = Math.min(at + size, length);
    }
    yield { bytes, view, starts, ends, count: starts.length };
    if (at > 0) bytes.copyWithin(0, at, length);
    buffer.length -= at;
  }
  if (dueBytes + toDrop + buffer.length > 0) throw damaged();
}

function* unzstd(packed: Buffer, sizeBytes: number, zstd: PageCodec): Generator<Uint8Array> {
  try {
    yield* zstd.decompressPieces!([packed], sizeBytes);
  } catch {
    throw damaged();
  }
}
