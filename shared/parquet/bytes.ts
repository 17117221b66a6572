/** From this length on, a native copy is worth what it costs to call. */
export const NATIVE_COPY_BYTES = 128;

const EMPTY = Buffer.from(new ArrayBuffer(0));
const EMPTY_VIEW = viewOf(EMPTY);
const EMPTY_HALVES = new Uint16Array(0);
const EMPTY_WORDS = new Int32Array(0);

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Memory that grows on demand and is used again, seen as bytes and as 16- and 32-bit numbers. */
export class GrowingBuffer {
  bytes: Buffer = EMPTY;
  view = EMPTY_VIEW;
  halves: Uint16Array = EMPTY_HALVES;
  words: Int32Array = EMPTY_WORDS;

  /** Makes room for `sizeBytes` in all, keeping what it holds. New room is not zeroed. */
  reserve(sizeBytes: number): this {
    if (sizeBytes <= this.bytes.length) return this;
    const capacity = Math.ceil(Math.max(sizeBytes, this.bytes.length * 2) / 64) * 64;
    const bytes = Buffer.allocUnsafeSlow(capacity);
    bytes.set(this.bytes);
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.halves = new Uint16Array(bytes.buffer);
    this.words = new Int32Array(bytes.buffer);
    return this;
  }

  release(): void {
    this.bytes = EMPTY;
    this.view = EMPTY_VIEW;
    this.halves = EMPTY_HALVES;
    this.words = EMPTY_WORDS;
  }
}

export function copyBytes(
  source: DataView,
  start: number,
  length: number,
  target: DataView,
  at: number,
): void {
  if (length < 4) {
    for (let i = 0; i < length; i++) target.setUint8(at + i, source.getUint8(start + i));
  } else if (length < NATIVE_COPY_BYTES) {
    const last = length - 4;
    for (let i = 0; i < last; i += 4) target.setInt32(at + i, source.getInt32(start + i, true), true);
    target.setInt32(at + last, source.getInt32(start + last, true), true);
  } else {
    new Uint8Array(target.buffer, target.byteOffset + at, length).set(
      new Uint8Array(source.buffer, source.byteOffset + start, length),
    );
  }
}

/** Writes an unsigned LEB128 number, and returns where it ends. */
export function writeVarint(target: Uint8Array, at: number, value: number): number {
  for (; value > 0x7f; value >>>= 7) target[at++] = value | 0x80;
  target[at] = value;
  return at + 1;
}
