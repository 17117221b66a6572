import type { Encoding, SchemaElement } from 'hyparquet';
import { viewOf } from '../../../columns/bytes.js';
import type { Vector } from '../../../columns/vector.js';
import { readDeltaLengths, readDeltas, readDeltaStrings } from './delta.js';
import { HybridReader } from './hybrid-reader.js';

/** A page is held whole, and a bit's place in it must fit 31 bits. */
export const MAX_PAGE_BYTES = 2 ** 28 - 8;

/** Decodes `count` values as the file stores them, into a vector of the element's `physicalTypeOf`. */
export function readValues(
  body: Buffer,
  encoding: Encoding,
  count: number,
  element: SchemaElement,
  into: Vector,
): void {
  into.reserve(count);
  into.present.fill(1, 0, count);
  if (count === 0) return;
  switch (encoding) {
    case 'PLAIN':
      return readPlain(body, count, element, into);
    case 'RLE':
      return new HybridReader(body.subarray(4), 1).read(into.words, count, 2);
    case 'DELTA_BINARY_PACKED':
      return void readDeltas(body, count, into.words, into.width);
    case 'DELTA_LENGTH_BYTE_ARRAY':
      return readDeltaLengths(body, count, into);
    case 'DELTA_BYTE_ARRAY':
      return readDeltaStrings(body, count, into, MAX_PAGE_BYTES);
    case 'BYTE_STREAM_SPLIT':
      return readPlain(joinStreams(body, count), count, element, into);
    default:
      throw new Error(`its column ${element.name} has an encoding that sailfan lacks, ${encoding}`);
  }
}

/** What one value takes in the plain encoding, or 0 for a byte array, which has a length of its own. */
export function fixedBytesOf({ type, type_length }: SchemaElement): number {
  if (type === 'FIXED_LEN_BYTE_ARRAY') return type_length!;
  return { BOOLEAN: 1 / 8, INT32: 4, FLOAT: 4, INT64: 8, DOUBLE: 8, INT96: 12, BYTE_ARRAY: 0 }[type!];
}

function readPlain(body: Buffer, count: number, element: SchemaElement, into: Vector): void {
  const { type } = element;
  const { words } = into;
  if (type === 'BYTE_ARRAY') return readByteArrays(body, count, into);
  const valueBytes = fixedBytesOf(element);
  const sizeBytes = count * valueBytes;
  if (sizeBytes > body.length) throw new Error('a page is cut short');
  if (type === 'BOOLEAN') {
    for (let index = 0; index < count; index++) words[index] = (body[index >>> 3]! >>> (index & 7)) & 1;
  } else if (type !== 'INT96' && type !== 'FIXED_LEN_BYTE_ARRAY') {
    new Uint8Array(words.buffer).set(body.subarray(0, sizeBytes));
  } else {
    into.bytes = body;
    for (let index = 0, at = 0; index < count; index++) {
      words[2 * index] = at;
      words[2 * index + 1] = at += valueBytes;
    }
  }
}

function readByteArrays(body: Buffer, count: number, into: Vector): void {
  const { words } = into;
  const view = viewOf(body);
  let at = 0;
  let signs = 0;
  for (let word = 0; word < 2 * count; word += 2) {
    const length = view.getInt32(at, true);
    signs |= length;
    words[word] = at = (at + 4) | 0;
    words[word + 1] = at = (at + length) | 0;
  }
  if ((signs | at) < 0 || at > body.length) throw new Error('a page is cut short');
  into.bytes = body;
}

/** The page has every value's first byte, then every value's second, and so on. */
function joinStreams(body: Buffer, count: number): Buffer {
  const valueBytes = Math.floor(body.length / count);
  const joined = Buffer.allocUnsafe(count * valueBytes);
  for (let stream = 0, from = 0; stream < valueBytes; stream++) {
    for (let at = stream; at < joined.length; at += valueBytes) joined[at] = body[from++]!;
  }
  return joined;
}
