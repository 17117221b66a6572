import type { TextCursor } from './text-cursor.js';
import { typeName, widthOf, type ColumnType } from './types.js';
import {
  compare,
  DIGITS_PER_CHUNK,
  divide,
  isNegative,
  isZero,
  multiplyAdd,
  negate,
  readBigInt,
  resize,
  SMALL_POWERS_OF_TEN,
  writeBigInt,
  WORD,
} from './wide.js';

export const INTEGER_BITS = { tinyint: 8, smallint: 16, int: 32, bigint: 64 };

/** The values of a type that holds whole numbers of some unit, which is 10 to the power of `-scale`. */
export interface ExactRange {
  readonly scale: number;
  readonly min: bigint;
  readonly max: bigint;
}

/** Undefined for any type but a boolean, an integer or a decimal. */
export function exactRangeOf(type: ColumnType): ExactRange | undefined {
  switch (type.kind) {
    case 'boolean':
      return { scale: 0, min: 0n, max: 1n };
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint': {
      const half = 1n << BigInt(INTEGER_BITS[type.kind] - 1);
      return { scale: 0, min: -half, max: half - 1n };
    }
    case 'decimal': {
      const max = 10n ** BigInt(type.precision) - 1n;
      return { scale: type.scale, min: -max, max };
    }
    default:
      return undefined;
  }
}

export const outOfRange = (type: ColumnType): string => `out of range for ${typeName(type)}`;
export const wouldRound = (type: ColumnType): string => `${typeName(type)} would round it`;

/** A type to store exact numbers in, prepared once for a column. */
export class ExactTarget {
  readonly width: number;
  readonly scale: number;
  /** The least and the greatest value, in four words each. */
  readonly bounds = new Int32Array(8);
  readonly outOfRange: string;
  readonly wouldRound: string;

  constructor(type: ColumnType, range = exactRangeOf(type)!) {
    this.width = widthOf(type);
    this.scale = range.scale;
    writeBigInt(this.bounds, 0, 4, range.min);
    writeBigInt(this.bounds, 4, 4, range.max);
    this.outOfRange = outOfRange(type);
    this.wouldRound = wouldRound(type);
  }
}

/** A number on its way between two types: `magnitude` over 10 to the power of `scale`. One is reused for all cells. */
export class ExactNumber {
  isNegative = false;
  scale = 0;
  /** Its digits overflowed the magnitude, so no type can hold it. */
  isTooLong = false;
  private readonly magnitude = new Int32Array(4);

  /** The magnitude: exact below 2^53, and Infinity from 2^64. */
  get roughMagnitude(): number {
    const { magnitude } = this;
    if (this.isTooLong || magnitude[2] !== 0 || magnitude[3] !== 0) return Infinity;
    return (magnitude[1]! >>> 0) * WORD + (magnitude[0]! >>> 0);
  }

  load(words: Int32Array, at: number, width: number, scale: number): this {
    resize(words, at, width, this.magnitude, 0, 4);
    this.isNegative = isNegative(words, at, width);
    if (this.isNegative) negate(this.magnitude, 0, 4);
    this.scale = scale;
    this.isTooLong = false;
    return this;
  }

  loadSafeInteger(unscaled: number, scale: number): this {
    const { magnitude } = this;
    magnitude[0] = unscaled;
    magnitude[1] = Math.floor(unscaled / WORD);
    return this.load(magnitude, 0, 2, scale);
  }

  /** Reads text such as `-12.50` or `1e3`, and returns whether that is all it holds. */
  parse(text: TextCursor): boolean {
    this.loadSafeInteger(0, 0);
    this.isNegative = text.takeSign() < 0;
    let hasDigits = false;
    let isFraction = false;
    // Digits gather in `chunk`. Zeros are only counted until another digit follows, so trailing ones cannot overflow.
    let chunk = 0;
    let chunkDigits = 0;
    let zeros = 0;
    for (;;) {
      const digit = text.takeDigit();
      if (digit < 0) {
        if (isFraction || !text.take('.')) break;
        isFraction = true;
        continue;
      }
      hasDigits = true;
      if (isFraction) this.scale++;
      if (digit === 0) {
        zeros++;
      } else if (chunkDigits + zeros < DIGITS_PER_CHUNK) {
        chunk = chunk * SMALL_POWERS_OF_TEN[zeros + 1]! + digit;
        chunkDigits += zeros + 1;
        zeros = 0;
      } else {
        this.appendDigits(chunkDigits, chunk);
        this.appendZeros(zeros);
        chunk = digit;
        chunkDigits = 1;
        zeros = 0;
      }
    }
    this.appendDigits(chunkDigits, chunk);
    this.scale -= zeros;

    if (text.take('e') || text.take('E')) {
      const sign = text.takeSign() || 1;
      const exponent = text.takeNumber(1, 6);
      if (exponent < 0) return false;
      this.scale -= sign * exponent;
    }
    return hasDigits && text.isDone;
  }

  /** Drops the zeros that end its fraction. */
  trimFraction(): void {
    for (let digits = DIGITS_PER_CHUNK; digits >= 1; digits = (digits / 3) | 0) {
      while (this.scale >= digits) {
        const remainder = divide(this.magnitude, 0, 4, SMALL_POWERS_OF_TEN[digits]!);
        if (remainder !== 0) {
          this.appendDigits(digits, remainder);
          break;
        }
        this.scale -= digits;
      }
    }
  }

  /** Stores the number, or returns the reason why it does not fit. Either way it must be loaded again before reuse. */
  store(target: ExactTarget, words: Int32Array, row: number): string | undefined {
    const { magnitude } = this;
    let excess = this.scale - target.scale;
    if (this.isTooLong) return excess > 0 ? target.wouldRound : target.outOfRange;
    for (; excess > 0 && !isZero(magnitude, 0, 4); excess -= DIGITS_PER_CHUNK) {
      const divisor = SMALL_POWERS_OF_TEN[Math.min(excess, DIGITS_PER_CHUNK)]!;
      if (divide(magnitude, 0, 4, divisor) !== 0) return target.wouldRound;
    }
    this.appendZeros(target.scale - this.scale);
    if (this.isTooLong) return target.outOfRange;

    if (this.isNegative) negate(magnitude, 0, 4);
    const side = this.isNegative ? -1 : 1;
    if (compare(magnitude, 0, target.bounds, this.isNegative ? 0 : 4, 4) === side) return target.outOfRange;
    resize(magnitude, 0, 4, words, row * target.width, target.width);
    return undefined;
  }

  /** With its sign. It is slow, so it is for literals and rare values. */
  get unscaled(): bigint {
    const size = readBigInt(this.magnitude, 0, 4);
    return this.isNegative ? -size : size;
  }

  /** The same text for equal numbers, whatever their scales. As slow as `unscaled`. */
  toScientific(): string {
    const digits = String(this.unscaled);
    const significant = digits.replace(/0+$/, '');
    return digits === '0' ? '0' : `${significant}e${digits.length - significant.length - this.scale}`;
  }

  private appendDigits(count: number, digits: number): void {
    const overflow = multiplyAdd(this.magnitude, 0, 4, SMALL_POWERS_OF_TEN[count]!, digits);
    if (overflow !== 0 || isNegative(this.magnitude, 0, 4)) this.isTooLong = true;
  }

  private appendZeros(count: number): void {
    for (
      let left = count;
      left > 0 && !this.isTooLong && !isZero(this.magnitude, 0, 4);
      left -= DIGITS_PER_CHUNK
    ) {
      this.appendDigits(Math.min(left, DIGITS_PER_CHUNK), 0);
    }
  }
}
