import { corruptError } from '../../net/errors.js';

// A document is its size, its elements and a zero. An element is a tag, a name that ends in a zero, and a value.

export const DOUBLE = 0x01;
export const TEXT = 0x02;
export const DOCUMENT = 0x03;
export const ARRAY = 0x04;
export const BINARY = 0x05;
export const UNDEFINED = 0x06;
export const OBJECT_ID = 0x07;
export const BOOLEAN = 0x08;
export const DATE = 0x09;
export const NULL = 0x0a;
export const REGEX = 0x0b;
const POINTER = 0x0c;
export const CODE = 0x0d;
export const SYMBOL = 0x0e;
const CODE_WITH_SCOPE = 0x0f;
export const INT32 = 0x10;
export const TIMESTAMP = 0x11;
export const INT64 = 0x12;
export const DECIMAL = 0x13;
const MAX_KEY = 0x7f;
const MIN_KEY = 0xff;

export const UUID_SUBTYPE = 4;

export function int32At(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
}

export function afterZero(bytes: Uint8Array, at: number): number {
  while (bytes[at]) at++;
  return at + 1;
}

export function endOfValue(bytes: Uint8Array, tag: number, at: number): number {
  switch (tag) {
    case INT32:
      return at + 4;
    case DOUBLE:
    case DATE:
    case TIMESTAMP:
    case INT64:
      return at + 8;
    case TEXT:
    case CODE:
    case SYMBOL:
      return at + 4 + (int32At(bytes, at) >>> 0);
    case DOCUMENT:
    case ARRAY:
    case CODE_WITH_SCOPE:
      return at + (int32At(bytes, at) >>> 0);
    case BINARY:
      return at + 5 + (int32At(bytes, at) >>> 0);
    case OBJECT_ID:
      return at + 12;
    case BOOLEAN:
      return at + 1;
    case DECIMAL:
      return at + 16;
    case NULL:
    case UNDEFINED:
    case MIN_KEY:
    case MAX_KEY:
      return at;
    case REGEX:
      return afterZero(bytes, afterZero(bytes, at));
    case POINTER:
      return at + 16 + (int32At(bytes, at) >>> 0);
    default:
      throw corruptError('a value has an unknown type');
  }
}

/** Visits the elements of the document or array at `start`. The name lies between `nameAt` and the value. */
export function eachElement(
  bytes: Uint8Array,
  start: number,
  visit: (tag: number, nameAt: number, valueAt: number) => void,
): void {
  for (let at = start + 4; bytes[at] !== 0;) {
    const tag = bytes[at]!;
    const valueAt = afterZero(bytes, at + 1);
    const end = endOfValue(bytes, tag, valueAt);
    visit(tag, at + 1, valueAt);
    at = end;
  }
}
