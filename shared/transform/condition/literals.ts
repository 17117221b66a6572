import { TextBuffer } from '../../columns/bytes.js';
import { MICROSECONDS_PER_DAY } from '../../columns/calendar.js';
import { parseTimestamp } from '../../columns/convert-times.js';
import { familyOf } from '../../columns/convert.js';
import { ExactNumber, exactRangeOf } from '../../columns/exact-number.js';
import { readFloat, writeFloat } from '../../columns/floats.js';
import { TextCursor } from '../../columns/text-cursor.js';
import type { ColumnType } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import { compare, readBigInt, writeBigInt } from '../../columns/wide.js';
import type { Literal } from './condition.js';

/** Past this many places, every number of 38 digits is too large or too small for every column. */
const MAX_SHIFT = 80;

/** Literals in the form of a column's own values, so that the two compare word by word. */
export interface StoredLiterals {
  readonly vector: Vector;
  /**
   * How a cell that equals the stored value stands to the literal itself. It is 0 unless the type lacks
   * that value: 2.5 is stored in an integer as 2, and a cell of 2 is less (-1).
   */
  readonly ties: readonly number[];
}

/** -1, 0 or 1 as the left cell is below, equal to or above the right. */
export type Order = (left: Vector, leftRow: number, right: Vector, rightRow: number) => number;

/** Calls `refuse` with what the type needs if a literal is not that. */
export function storeLiterals(
  type: ColumnType,
  literals: readonly NonNullable<Literal>[],
  refuse: (needed: string) => never,
): StoredLiterals {
  const vector = new Vector(type);
  vector.reserve(literals.length);
  const bytes = new TextBuffer();
  const number = new ExactNumber();
  const cursor = new TextCursor();
  const family = familyOf(type);

  const ties = literals.map(({ kind, text }, row) => {
    if (family === 'array') refuse('IS NULL or IS NOT NULL');
    if (family === 'string' || family === 'binary') {
      if (kind !== 'text') refuse(`'text' in single quotes`);
      vector.words[2 * row] = bytes.length;
      bytes.append(text);
      vector.words[2 * row + 1] = bytes.length;
      return 0;
    }
    cursor.openText(text);
    if (family === 'date' || family === 'timestamp') {
      const words = new Int32Array(2);
      if (parseTimestamp(cursor, words, 0))
        refuse(`a time such as '2027-01-03' or '2027-01-03 05:00:00.123456'`);
      const unit = BigInt(family === 'date' ? MICROSECONDS_PER_DAY : 1);
      return storeFraction(vector, row, readBigInt(words, 0, 2), unit);
    }
    if (family === 'boolean' && (cursor.isWord('true') || cursor.isWord('false'))) {
      return storeFraction(vector, row, BigInt(cursor.isWord('true')), 1n);
    }
    if (!number.parse(cursor) || number.isTooLong) {
      refuse(family === 'boolean' ? 'TRUE or FALSE' : 'a number of at most 38 digits');
    }
    if (family === 'float') {
      writeFloat(vector, row, Number(text));
      return 0;
    }
    const shift = exactRangeOf(type)!.scale - number.scale;
    const power = 10n ** BigInt(Math.min(Math.abs(shift), MAX_SHIFT));
    return storeFraction(vector, row, number.unscaled * (shift > 0 ? power : 1n), shift > 0 ? 1n : power);
  });
  vector.bytes = bytes.bytes;
  return { vector, ties };
}

/** Stores the nearest whole number toward zero that the vector's words hold, and returns the tie. */
function storeFraction(
  { words, width }: Vector,
  row: number,
  numerator: bigint,
  denominator: bigint,
): number {
  const half = 1n << BigInt(32 * width - 1);
  const whole = numerator / denominator;
  const stored = whole < -half ? -half : whole >= half ? half - 1n : whole;
  writeBigInt(words, row * width, width, stored);
  return Math.sign(Number(stored * denominator - numerator));
}

export function orderOf(type: ColumnType): Order {
  const family = familyOf(type);
  return family === 'string' || family === 'binary'
    ? orderBytes
    : family === 'float'
      ? orderFloats
      : orderWords;
}

const orderWords: Order = ({ words, width }, leftRow, right, rightRow) =>
  compare(words, leftRow * width, right.words, rightRow * width, width);

/** NaN is above every number, as in PostgreSQL. No literal is NaN. */
const orderFloats: Order = (left, leftRow, right, rightRow) => {
  const value = readFloat(left, leftRow);
  const other = readFloat(right, rightRow);
  return value < other ? -1 : value === other ? 0 : 1;
};

const orderBytes: Order = (left, leftRow, right, rightRow) => {
  const leftEnd = left.words[2 * leftRow + 1]!;
  const rightEnd = right.words[2 * rightRow + 1]!;
  let leftAt = left.words[2 * leftRow]!;
  let rightAt = right.words[2 * rightRow]!;
  while (leftAt < leftEnd && rightAt < rightEnd) {
    const difference = left.bytes[leftAt++]! - right.bytes[rightAt++]!;
    if (difference !== 0) return difference < 0 ? -1 : 1;
  }
  return leftAt < leftEnd ? 1 : rightAt < rightEnd ? -1 : 0;
};
