// The values that a query gives as text or bytes. Each writer appends one cell of the log, as a copy would have it.
import { COMMA, MINUS } from '../../../columns/ascii.js';
import { copyBytes, type TextBuffer } from '../../../columns/bytes.js';
import { corruptError } from '../../../net/errors.js';
import type { Column } from '../columns.js';
import { MAX_TIME_TEXT_BYTES, writeDuration } from '../decode-times.js';
import { DecimalReader } from './decimals.js';
import { JsonPrinter } from './json.js';
import { damaged } from './table-map.js';
import { argumentsOf, dataTypeOf, labelsOf } from './types.js';

export type TextWriter = (bytes: Buffer, view: DataView, start: number, end: number) => void;

/** By the bytes that a fraction of a second takes: how many microseconds its unit is. */
export const FRACTION_UNITS = Int32Array.of(0, 10_000, 100, 1);

/** The server's latin1 is Windows-1252, with the five gaps left as control characters. These stand for 0x80 to 0x9f. */
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';
const LATIN1_HIGH = Array.from({ length: 0x80 }, (_, low) =>
  Buffer.from(WINDOWS_1252[low] ?? String.fromCharCode(0x80 + low)),
);

export function textWriterOf(column: Column, out: TextBuffer): TextWriter {
  const [first = 0, second = 0] = argumentsOf(column);
  switch (column.family) {
    case 'decimal': {
      const reader = new DecimalReader(first, second);
      return (_, view, start) => out.append(reader.toText(view, start));
    }
    case 'json': {
      const printer = new JsonPrinter(out);
      return (bytes, _, start, end) => printer.print(bytes, start, end);
    }
    case 'time':
      return timeWriter(first, out);
    case 'enum':
      return enumWriter(labelsOf(column), out);
    case 'set':
      return setWriter(labelsOf(column), out);
    case 'address':
      return addressWriter(dataTypeOf(column), out);
    default:
      if (column.charset === 'latin1') return latin1Writer(out);
      return bytesWriter(dataTypeOf(column) === 'binary' ? first : 0, out);
  }
}

/** The log drops the zeros that end a BINARY. */
function bytesWriter(leastBytes: number, out: TextBuffer): TextWriter {
  return (_, view, start, end) => {
    const length = end - start;
    const to = out.reserve(length + leastBytes);
    copyBytes(view, start, length, out.view, out.length);
    out.length += length;
    for (let count = length; count < leastBytes; count++) to[out.length++] = 0;
  };
}

function latin1Writer(out: TextBuffer): TextWriter {
  return (bytes, _, start, end) => {
    const to = out.reserve(3 * (end - start));
    let { length } = out;
    for (let at = start; at < end; at++) {
      const byte = bytes[at]!;
      if (byte < 0x80) to[length++] = byte;
      else for (const part of LATIN1_HIGH[byte - 0x80]!) to[length++] = part;
    }
    out.length = length;
  };
}

/** A TIME and its fraction are one big-endian number, counted from the middle of its range. */
function timeWriter(decimals: number, out: TextBuffer): TextWriter {
  const fractionBytes = (decimals + 1) >> 1;
  const scale = 2 ** (8 * fractionBytes);
  return (bytes, _, start, end) => {
    const signed = bytes.readUIntBE(start, end - start) - 0x800000 * scale;
    const whole = Math.floor(Math.abs(signed) / scale);
    const microseconds = (Math.abs(signed) - whole * scale) * FRACTION_UNITS[fractionBytes]!;
    const [hours, minutes, seconds] = [whole >> 12, (whole >> 6) & 63, whole & 63];
    if (hours > 999 || minutes > 59 || seconds > 59 || microseconds >= 1e6)
      throw corruptError('a time is out of range');
    const to = out.reserve(MAX_TIME_TEXT_BYTES);
    if (signed < 0) to[out.length++] = MINUS;
    out.length = writeDuration(hours, minutes, seconds, microseconds, decimals, to, out.length);
  };
}

/** Labels count from 1. A value that was none of them is stored as 0, and reads as ''. */
function enumWriter(labels: readonly string[], out: TextBuffer): TextWriter {
  const texts = ['', ...labels].map((label) => Buffer.from(label));
  return (bytes, _, start, end) => {
    const text = texts[end - start === 1 ? bytes[start]! : bytes.readUInt16LE(start)];
    if (!text) throw damaged();
    out.appendBytes(text, 0, text.length);
  };
}

function setWriter(labels: readonly string[], out: TextBuffer): TextWriter {
  const texts = labels.map((label) => Buffer.from(label));
  return (bytes, _, start, end) => {
    const first = out.length;
    for (let bit = 0; bit < 8 * (end - start); bit++) {
      if (((bytes[start + (bit >> 3)]! >> (bit & 7)) & 1) === 0) continue;
      const text = texts[bit];
      if (!text) throw damaged();
      if (out.length > first) out.reserve(1)[out.length++] = COMMA;
      out.appendBytes(text, 0, text.length);
    }
  };
}

const HEX = Buffer.from('0123456789abcdef');

/** MariaDB's UUID, INET4 and INET6, which come without the zeros that end them. */
function addressWriter(dataType: string, out: TextBuffer): TextWriter {
  const whole = Buffer.alloc(dataType === 'inet4' ? 4 : 16);
  return (bytes, _, start, end) => {
    if (end - start > whole.length) throw damaged();
    for (let at = 0; at < whole.length; at++) whole[at] = start + at < end ? bytes[start + at]! : 0;
    if (dataType !== 'uuid') return out.append(dataType === 'inet4' ? whole.join('.') : inet6Text(whole));
    const to = out.reserve(2 * whole.length + 4);
    for (let at = 0; at < whole.length; at++) {
      if (at >= 4 && at <= 10 && at % 2 === 0) to[out.length++] = MINUS;
      to[out.length++] = HEX[whole[at]! >> 4]!;
      to[out.length++] = HEX[whole[at]! & 15]!;
    }
  };
}

/** The first of the longest runs of zeros becomes `::`, even if it is a single one. */
function inet6Text(address: Buffer): string {
  const groups = Array.from({ length: 8 }, (_, group) => address.readUInt16BE(2 * group).toString(16));
  let [gapStart, gapLength] = [0, 0];
  for (let group = 0, run = 0; group < groups.length; group++) {
    run = groups[group] === '0' ? run + 1 : 0;
    if (run > gapLength) [gapStart, gapLength] = [group + 1 - run, run];
  }
  if (gapStart === 0 && (gapLength === 6 || (gapLength === 5 && groups[5] === 'ffff')))
    groups.splice(6, 2, address.subarray(12).join('.'));
  if (gapLength === 0) return groups.join(':');
  return `${groups.slice(0, gapStart).join(':')}::${groups.slice(gapStart + gapLength).join(':')}`;
}
