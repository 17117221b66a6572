// Commands in Redis's own protocol. The client library takes 2 µs to encode and track each one.
import type { Batch } from '../../columns/batch.js';
import { copyBytes, TextBuffer } from '../../columns/bytes.js';
import type { Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { compare } from '../../columns/wide.js';
import { type CellPrinter, cellPrinter } from '../../formats/text/cell-printers.js';
import { writeWhole } from '../../formats/text/scalar-printers.js';
import { Phrase } from '../../formats/text/text-printers.js';
import type { RedisSettings } from './keys.js';

const NAMES = { string: 'MSET', set: 'SADD', hash: 'HSET', mhash: 'HSET', sorted_set: 'ZADD' } as const;
/** Keeps each command short, since the server answers nobody else while it runs one. */
const MOST_ARGUMENTS = 500;
const LIST = 0x2a;
const ARGUMENT = 0x24;
const CRLF = 0x0d0a;
const MOST_HEAD_BYTES = 16;

/** Appends the commands that write some rows of a batch, and returns how many they are. */
export type CommandPrinter = (batch: Batch, from: number, to: number, out: TextBuffer) => number;

export function commandPrinter(fields: readonly Field[], settings: RedisSettings): CommandPrinter {
  const { dataType, ttlSeconds, emptyKey } = settings;
  const printers = fields.map(({ type }, column) =>
    argumentPrinter(cellPrinter(type), column === 0 ? (emptyKey ?? '') : ''),
  );
  const isString = dataType === 'string';
  const isSetWithTtl = isString && ttlSeconds !== undefined;
  const name = new Phrase(encode(isSetWithTtl ? 'SET' : NAMES[dataType]));
  const expire = new Phrase(`*3\r\n${encode('EXPIRE')}`);
  const ttl = new Phrase((isString ? encode('EX') : '') + encode(`${ttlSeconds}`));
  // One MSET takes rows with any keys. The other commands take adjacent rows that share a key.
  const firstColumn = isString ? 0 : 1;
  const argumentsEach = fields.length - firstColumn;
  const otherArguments = 1 + firstColumn + (isSetWithTtl ? 2 : 0);
  const mostRows = isSetWithTtl ? 1 : Math.ceil(MOST_ARGUMENTS / argumentsEach);

  return ({ columns }, from, to, out) => {
    const keys = columns[0]!;
    let count = 0;
    for (let first = from, end; first < to; first = end, count++) {
      const limit = Math.min(to, first + mostRows);
      for (end = first + 1; end < limit && (isString || isSameKey(keys, first, end));) end++;
      appendHead(LIST, otherArguments + argumentsEach * (end - first), out);
      name.appendTo(out);
      if (!isString) printers[0]!(keys, first, out);
      for (let row = first; row < end; row++) {
        for (let column = firstColumn; column < printers.length; column++)
          printers[column]!(columns[column]!, row, out);
      }
      if (ttlSeconds === undefined) continue;
      if (!isString) {
        expire.appendTo(out);
        printers[0]!(keys, first, out);
        count++;
      }
      ttl.appendTo(out);
    }
    return count;
  };
}

export function encodeCommand(words: readonly string[]): Buffer {
  return Buffer.from(`*${words.length}\r\n${words.map(encode).join('')}`);
}

function encode(argument: string): string {
  return `$${Buffer.byteLength(argument)}\r\n${argument}\r\n`;
}

function appendHead(mark: number, count: number, out: TextBuffer): void {
  out.reserve(MOST_HEAD_BYTES)[out.length] = mark;
  const end = writeWhole(count, out.view, out.length + 1);
  out.view.setUint16(end, CRLF);
  out.length = end + 2;
}

function argumentPrinter(print: CellPrinter, inPlaceOfEmpty: string): CellPrinter {
  const text = new TextBuffer();
  const empty = new Phrase(encode(inPlaceOfEmpty));
  return (vector, row, out) => {
    text.length = 0;
    print(vector, row, text);
    const { view, length } = text;
    if (length === 0) return empty.appendTo(out);
    appendHead(ARGUMENT, length, out);
    out.reserve(length + 2);
    copyBytes(view, 0, length, out.view, out.length);
    out.view.setUint16(out.length + length, CRLF);
    out.length += length + 2;
  };
}

/** It may miss that two keys are the same, which only costs a command. */
function isSameKey({ type, words, width, bytes }: Vector, row: number, other: number): boolean {
  if (compare(words, row * width, words, other * width, width) === 0) return true;
  if (type.kind !== 'string' && type.kind !== 'binary') return false;
  const start = words[2 * row]!;
  const otherStart = words[2 * other]!;
  let left = words[2 * row + 1]! - start;
  if (left !== words[2 * other + 1]! - otherStart) return false;
  // Keys mostly differ at their ends.
  while (left > 0 && bytes[start + left - 1] === bytes[otherStart + left - 1]) left--;
  return left === 0;
}
