import { setImmediate as nextTurn } from 'node:timers/promises';
import { GrowingBuffer, writeVarint } from '../../../columns/bytes.js';
import type { SpillFile } from '../spill-file.js';
import { SpilledBytes } from './spilled-bytes.js';

const INPUT_BYTES = 256 * 1024;
const OUTPUT_BYTES = 1024 * 1024;
/** An operation's tag, and its length or offset. */
const MAX_HEAD_BYTES = 5;
const LITERAL_WITH_LONG_LENGTH = 63 << 2;

/**
 * The library takes only whole blocks. A block is a row of operations, each a literal or a copy of earlier output,
 * so a run of them is a block too, once the output that they reach back to is put before them as a literal.
 */
export async function unsnappyInPieces(
  input: SpilledBytes,
  output: SpillFile,
  decompress: (block: Buffer) => Uint8Array,
): Promise<void> {
  const first = output.sizeBytes;
  const [window, block] = [new GrowingBuffer(), new GrowingBuffer()];
  while (input.take(1)[0]! >= 0x80);
  while (input.length > 0) {
    const filledBytes = Math.min(INPUT_BYTES, input.length);
    input.peek(filledBytes, window.reserve(INPUT_BYTES + MAX_HEAD_BYTES).bytes);
    const safeBytes = filledBytes === input.length ? filledBytes : filledBytes - MAX_HEAD_BYTES;
    const { inputBytes, outputBytes, reachBytes } = measure(window.bytes, safeBytes);
    if (inputBytes > input.length || reachBytes > output.sizeBytes - first)
      throw new Error('a page is damaged');

    const { bytes } = block.reserve(2 * MAX_HEAD_BYTES + reachBytes + inputBytes);
    let at = writeVarint(bytes, 0, reachBytes + outputBytes);
    if (reachBytes > 0) {
      bytes[at] = LITERAL_WITH_LONG_LENGTH;
      at = bytes.writeUInt32LE(reachBytes - 1, at + 1);
      new SpilledBytes(output, output.sizeBytes - reachBytes, output.sizeBytes).peek(reachBytes, bytes, at);
      at += reachBytes;
    }
    input.peek(inputBytes, bytes, at);
    input.skip(inputBytes);
    output.append(decompress(bytes.subarray(0, at + inputBytes)).subarray(reachBytes));
    // The library's results are freed only between turns of the event loop.
    await nextTurn();
  }
}

/** Walks the operations that begin before `end`, until they make enough output. */
function measure(
  bytes: Buffer,
  end: number,
): { inputBytes: number; outputBytes: number; reachBytes: number } {
  let [at, outputBytes, reachBytes] = [0, 0, 0];
  while (at < end && outputBytes < OUTPUT_BYTES) {
    const tag = bytes[at++]!;
    const kind = tag & 3;
    let length = (tag >> 2) + 1;
    let offset = 0;
    if (kind === 0) {
      const lengthBytes = Math.max(0, length - 60);
      if (lengthBytes > 0) length = bytes.readUIntLE(at, lengthBytes) + 1;
      at += lengthBytes + length;
    } else if (kind === 1) {
      length = ((tag >> 2) & 7) + 4;
      offset = ((tag >> 5) << 8) | bytes[at++]!;
    } else {
      offset = kind === 2 ? bytes[at]! | (bytes[at + 1]! << 8) : bytes.readUInt32LE(at);
      at += kind === 2 ? 2 : 4;
    }
    if (offset - outputBytes > reachBytes) reachBytes = offset - outputBytes;
    outputBytes += length;
  }
  return { inputBytes: at, outputBytes, reachBytes };
}
