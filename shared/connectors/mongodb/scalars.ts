import { Decimal128 } from 'mongodb';
import { STRING } from '../../columns/convert.js';
import { MAX_DECIMAL_PRECISION } from '../../columns/types.js';
import { oneRow, Vector } from '../../columns/vector.js';
import { fitsPrecision, multiplyAdd, negate } from '../../columns/wide.js';
import { int32At } from './bson.js';
import { INSTANT } from './column-types.js';
import * as bson from './bson.js';

export const DECIMAL_DIGITS = 34;
export const DECIMAL_BIAS = 6176;

const OLD_BINARY_SUBTYPE = 2;
/** A count of milliseconds whose upper word is within this fits 64 bits as microseconds. */
const MAX_DATE_HIGH_WORD = 2_147_482;
const HEX_DIGITS = Buffer.from('0123456789abcdef');

const BOOLEAN = oneRow({ kind: 'boolean' });
const INT = oneRow({ kind: 'int' });
const LONG = oneRow({ kind: 'bigint' });
const DOUBLE = oneRow({ kind: 'double' });
const DATE = oneRow(INSTANT);
const TEXT = oneRow(STRING);
const BYTES = oneRow({ kind: 'binary' });
const DECIMALS = Array.from({ length: MAX_DECIMAL_PRECISION + 1 }, (_, scale) =>
  oneRow({ kind: 'decimal', precision: MAX_DECIMAL_PRECISION, scale }),
);
const HEX = Buffer.alloc(24);

/** Text as the one row of a vector, valid until the next call here. */
export function textAt(bytes: Buffer, start: number, end: number, vector = TEXT): Vector {
  vector.bytes = bytes;
  vector.words[0] = start;
  vector.words[1] = end;
  return vector;
}

export function textOf(text: string): Vector {
  return textAt(Buffer.from(text), 0, Buffer.byteLength(text));
}

function wordsAt(bytes: Buffer, at: number, count: number, vector: Vector): Vector {
  for (let word = 0; word < vector.width; word++)
    vector.words[word] = word < count ? int32At(bytes, at + 4 * word) : 0;
  return vector;
}

/** A value as the one row of a vector, valid until the next call. Undefined if no type holds it. */
export function scalarAt(bytes: Buffer, tag: number, at: number): Vector | undefined {
  switch (tag) {
    case bson.TEXT:
    case bson.CODE:
    case bson.SYMBOL:
      return textAt(bytes, at + 4, at + 3 + int32At(bytes, at));
    case bson.INT32:
      return wordsAt(bytes, at, 1, INT);
    case bson.INT64:
      return wordsAt(bytes, at, 2, LONG);
    case bson.DOUBLE:
      return wordsAt(bytes, at, 2, DOUBLE);
    case bson.TIMESTAMP:
      return wordsAt(bytes, at, 2, DECIMALS[0]!);
    case bson.BOOLEAN:
      BOOLEAN.words[0] = bytes[at] === 0 ? 0 : 1;
      return BOOLEAN;
    case bson.DATE:
      if (Math.abs(int32At(bytes, at + 4)) > MAX_DATE_HIGH_WORD) return undefined;
      multiplyAdd(wordsAt(bytes, at, 2, DATE).words, 0, 2, 1000, 0);
      return DATE;
    case bson.DECIMAL:
      return decimalAt(bytes, at);
    case bson.OBJECT_ID:
      for (let index = 0; index < 12; index++) {
        HEX[2 * index] = HEX_DIGITS[bytes[at + index]! >> 4]!;
        HEX[2 * index + 1] = HEX_DIGITS[bytes[at + index]! & 15]!;
      }
      return textAt(HEX, 0, 24);
    case bson.BINARY:
      // The old subtype repeats its size.
      return textAt(
        bytes,
        at + (bytes[at + 4] === OLD_BINARY_SUBTYPE ? 9 : 5),
        at + 5 + int32At(bytes, at),
        BYTES,
      );
    case bson.REGEX: {
      const [pattern, flags] = bytes.toString('utf8', at, bson.endOfValue(bytes, tag, at)).split('\0');
      return textOf(`/${pattern}/${flags}`);
    }
    default:
      return undefined;
  }
}

/** The highest word has the sign, 14 bits of exponent, and the top 17 bits of the digits. */
function decimalAt(bytes: Buffer, at: number): Vector {
  const top = int32At(bytes, at + 12);
  const vector = DECIMALS[DECIMAL_BIAS - ((top >> 17) & 0x3fff)];
  if (vector) {
    const { words } = wordsAt(bytes, at, 3, vector);
    words[3] = top & 0x1ffff;
    if (fitsPrecision(words, 0, 4, DECIMAL_DIGITS)) {
      if (top < 0) negate(words, 0, 4);
      return vector;
    }
  }
  return textOf(new Decimal128(bytes.subarray(at, at + 16)).toString());
}
