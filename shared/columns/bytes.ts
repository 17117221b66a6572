/** From this length on, a native copy is worth what it costs to call. */
const NATIVE_COPY_BYTES = 256;
/** How much `copyBlocks` moves at a time, and so the most that it writes too much. */
export const COPY_BLOCK_BYTES = 16;

const EMPTY = Buffer.from(new ArrayBuffer(0));
const EMPTY_VIEW = viewOf(EMPTY);
const EMPTY_HALVES = new Uint16Array(0);
const EMPTY_WORDS = new Int32Array(0);

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** New memory for at least `neededBytes`, which starts with the first `keptBytes` of `bytes`. The rest is not zeroed. */
export function enlarge(
  bytes: Buffer,
  keptBytes: number,
  neededBytes: number,
  factor = 2,
): Buffer<ArrayBuffer> {
  const larger = Buffer.allocUnsafeSlow(Math.ceil(Math.max(neededBytes, bytes.length * factor) / 64) * 64);
  bytes.copy(larger, 0, 0, keptBytes);
  return larger;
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
    const bytes = enlarge(this.bytes, this.bytes.length, sizeBytes);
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

/** A buffer to append to. Its content is the first `length` of `bytes`. */
export class TextBuffer {
  bytes: Buffer = EMPTY;
  view = EMPTY_VIEW;
  length = 0;

  /** Returns `bytes`, with room for `count` more after `length`. */
  reserve(count: number): Buffer {
    if (this.length + count > this.bytes.length) this.grow(count);
    return this.bytes;
  }

  private grow(count: number): void {
    this.bytes = enlarge(this.bytes, this.length, this.length + count);
    this.view = viewOf(this.bytes);
  }

  append(text: string): void {
    this.length += this.reserve(Buffer.byteLength(text)).write(text, this.length);
  }

  appendBytes(from: Uint8Array, start: number, end: number): void {
    const bytes = this.reserve(end - start);
    let { length } = this;
    for (let at = start; at < end; at++) bytes[length++] = from[at]!;
    this.length = length;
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

/**
 * `copyBytes` for a target in which what follows is written later. Whole blocks make for few turns of the
 * loop, and so few mispredicted branches. `sourceBytes` is the view's length, which is slow to ask for.
 */
export function copyBlocks(
  source: DataView,
  sourceBytes: number,
  start: number,
  length: number,
  target: DataView,
  at: number,
): void {
  const end = (start + length) | 0;
  if (length >= NATIVE_COPY_BYTES || end > sourceBytes - COPY_BLOCK_BYTES) {
    return copyBytes(source, start, length, target, at);
  }
  do {
    // V8 checks a view anew after each store, so the loads come first.
    const a = source.getInt32(start, true);
    const b = source.getInt32((start + 4) | 0, true);
    const c = source.getInt32((start + 8) | 0, true);
    const d = source.getInt32((start + 12) | 0, true);
    target.setInt32(at, a, true);
    target.setInt32((at + 4) | 0, b, true);
    target.setInt32((at + 8) | 0, c, true);
    target.setInt32((at + 12) | 0, d, true);
    at = (at + COPY_BLOCK_BYTES) | 0;
  } while ((start = (start + COPY_BLOCK_BYTES) | 0) < end);
}

/** Writes an unsigned LEB128 number, and returns where it ends. */
export function writeVarint(target: Uint8Array, at: number, value: number): number {
  for (; value > 0x7f; value >>>= 7) target[at++] = value | 0x80;
  target[at] = value;
  return at + 1;
}
