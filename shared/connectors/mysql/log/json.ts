// MySQL logs JSON in its stored, binary form. This prints it as the server does.
import { QUOTE } from '../../../columns/ascii.js';
import { type TextBuffer, viewOf } from '../../../columns/bytes.js';
import { corruptError } from '../../../net/errors.js';
import { decimalBytes, DecimalReader } from './decimals.js';
import { TYPE } from './types.js';

const [SMALL_OBJECT, LARGE_OBJECT, LARGE_ARRAY, LITERAL] = [0, 1, 3, 4];
const [INT16, UINT16, INT32, UINT32, INT64, UINT64, DOUBLE, STRING, OPAQUE] = [5, 6, 7, 8, 9, 10, 11, 12, 15];
const [OPAQUE_TIMESTAMP, OPAQUE_TIME, OPAQUE_DATETIME, OPAQUE_STRING] = [7, 11, 12, 253];
const LITERALS = ['null', 'true', 'false'];
const MOST_DEPTH = 200;
const BACKSLASH = 0x5c;
const ESCAPES = Array.from({ length: BACKSLASH + 1 }, (_, byte) =>
  JSON.stringify(String.fromCharCode(byte)).slice(1, -1),
);

const malformed = () => corruptError('a JSON value is malformed');

export class JsonPrinter {
  private bytes: Buffer = Buffer.alloc(0);
  /** No byte is read twice. Counting them stops damaged offsets from making a huge text. */
  private unreadBytes = 0;

  constructor(private readonly out: TextBuffer) {}

  print(bytes: Buffer, start: number, end: number): void {
    if (start === end) return this.write('null');
    this.bytes = bytes;
    this.unreadBytes = end - start;
    this.value(bytes[start]!, start + 1, end, 0);
  }

  /** For short ASCII, where a loop beats a native call. */
  private write(text: string): void {
    const { out } = this;
    const bytes = out.reserve(text.length);
    for (let at = 0; at < text.length; at++) bytes[out.length++] = text.charCodeAt(at);
  }

  private claim(at: number, sizeBytes: number, end: number): number {
    if (at + sizeBytes > end || (this.unreadBytes -= sizeBytes) < 0) throw malformed();
    return at;
  }

  private value(type: number, at: number, end: number, depth: number): void {
    const { bytes } = this;
    if (type <= LARGE_ARRAY) return this.container(type, at, end, depth);
    switch (type) {
      case LITERAL: {
        const literal = LITERALS[bytes[this.claim(at, 1, end)]!];
        if (!literal) throw malformed();
        return this.write(literal);
      }
      case INT16:
      case INT32:
      case UINT16:
      case UINT32: {
        const size = type <= UINT16 ? 2 : 4;
        this.claim(at, size, end);
        return this.write(
          `${type === INT16 || type === INT32 ? bytes.readIntLE(at, size) : bytes.readUIntLE(at, size)}`,
        );
      }
      case INT64:
        return this.write(`${bytes.readBigInt64LE(this.claim(at, 8, end))}`);
      case UINT64:
        return this.write(`${bytes.readBigUInt64LE(this.claim(at, 8, end))}`);
      case DOUBLE:
        return this.write(doubleText(bytes.readDoubleLE(this.claim(at, 8, end))));
      case STRING:
      case OPAQUE: {
        const kind = type === STRING ? OPAQUE_STRING : bytes[this.claim(at++, 1, end)]!;
        let length = 0;
        for (let factor = 1, byte = 0x80; byte & 0x80; factor *= 0x80) {
          if (factor > 2 ** 28) throw malformed();
          byte = bytes[this.claim(at++, 1, end)]!;
          length += (byte & 0x7f) * factor;
        }
        if (kind === OPAQUE_STRING) return this.string(at, length, end);
        return this.out.append(opaqueText(kind, bytes.subarray(this.claim(at, length, end), at + length)));
      }
      default:
        throw malformed();
    }
  }

  /** A count, a size, the keys' offsets and lengths, the values' types and offsets, and then keys and values. */
  private container(type: number, start: number, outerEnd: number, depth: number): void {
    const { bytes } = this;
    const isObject = type === SMALL_OBJECT || type === LARGE_OBJECT;
    const width = type === LARGE_OBJECT || type === LARGE_ARRAY ? 4 : 2;
    const count = bytes.readUIntLE(this.claim(start, 2 * width, outerEnd), width);
    const end = start + bytes.readUIntLE(start + width, width);
    if (end > outerEnd || depth > MOST_DEPTH) throw malformed();
    let key = start + 2 * width;
    let entry = key + (isObject ? count * (width + 2) : 0);
    this.claim(key, entry - key + count * (width + 1), end);
    this.write(isObject ? '{' : '[');
    for (let index = 0; index < count; index++, key += width + 2, entry += width + 1) {
      if (index > 0) this.write(', ');
      if (isObject) {
        this.string(start + bytes.readUIntLE(key, width), bytes.readUInt16LE(key + width), end);
        this.write(': ');
      }
      const inner = bytes[entry]!;
      // A value that fits stands in place of its offset.
      const isInline = inner >= LITERAL && inner <= (width === 4 ? UINT32 : UINT16);
      if (isInline) this.unreadBytes += width;
      this.value(inner, isInline ? entry + 1 : start + bytes.readUIntLE(entry + 1, width), end, depth + 1);
    }
    this.write(isObject ? '}' : ']');
  }

  private string(start: number, length: number, end: number): void {
    const { bytes, out } = this;
    const last = this.claim(start, length, end) + length;
    let to = out.reserve(length + 2);
    let written = out.length;
    to[written++] = QUOTE;
    for (let at = start; at < last; at++) {
      const byte = bytes[at]!;
      if (byte >= 0x20 && byte !== QUOTE && byte !== BACKSLASH) {
        to[written++] = byte;
        continue;
      }
      out.length = written;
      this.write(ESCAPES[byte]!);
      to = out.reserve(last - at);
      written = out.length;
    }
    to[written++] = QUOTE;
    out.length = written;
  }
}

/** The shortest digits, with an exponent only for the very large and the very small. */
function doubleText(value: number): string {
  if (!Number.isFinite(value)) throw malformed();
  const size = Math.abs(value);
  const sign = value < 0 || Object.is(value, -0) ? '-' : '';
  if (size < 1e15 && Number.isInteger(size)) return `${sign}${size}.0`;
  if (size >= 1e-6 && !Number.isInteger(size)) return `${value}`;
  const [digits, exponent] = size.toExponential().split('e') as [string, string];
  if (size >= 1 || size < 1e-15) return `${sign}${digits}e${Number(exponent)}`;
  return `${sign}0.${'0'.repeat(-Number(exponent) - 1)}${digits.replace('.', '')}`;
}

/** A value of an SQL type that JSON lacks. */
function opaqueText(type: number, data: Buffer): string {
  if (type === TYPE.decimal) {
    if (data.length < 2 || data.length !== 2 + decimalBytes(data[0]!, data[1]!)) throw malformed();
    return new DecimalReader(data[0]!, data[1]!).toText(viewOf(data), 2);
  }
  if (![TYPE.date, OPAQUE_TIME, OPAQUE_DATETIME, OPAQUE_TIMESTAMP].includes(type))
    return `"base64:type${type}:${data.toString('base64').replace(/.{76}(?=.)/g, '$&\\n')}"`;
  if (data.length !== 8) throw malformed();
  const packed = data.readBigInt64LE();
  const size = packed < 0n ? -packed : packed;
  const bits = (from: number, count: number) => Number(BigInt.asUintN(count, size >> BigInt(from)));
  const pad = (value: number, digits = 2) => String(value).padStart(digits, '0');
  const clock = (hourBits: number) =>
    `${pad(bits(36, hourBits))}:${pad(bits(30, 6))}:${pad(bits(24, 6))}.${pad(bits(0, 24), 6)}`;
  if (type === OPAQUE_TIME) return `"${packed < 0n ? '-' : ''}${clock(10)}"`;
  const date = `${pad(Math.floor(bits(46, 17) / 13), 4)}-${pad(bits(46, 17) % 13)}-${pad(bits(41, 5))}`;
  return type === TYPE.date ? `"${date}"` : `"${date} ${clock(5)}"`;
}
