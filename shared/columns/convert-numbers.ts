import { cellFunction, columnFunction, relabelFunction, type ColumnFunction } from './column-function.js';
import { ExactNumber, exactRangeOf, ExactTarget, outOfRange, wouldRound } from './exact-number.js';
import { floatText, readFloat, writeFloat } from './floats.js';
import { TextCursor } from './text-cursor.js';
import { widthOf, type ColumnType } from './types.js';
import type { Vector } from './vector.js';
import { resize } from './wide.js';

const NOT_A_NUMBER = 'not a number';
const TRUE_WORDS = ['true', 't', 'yes', 'y', '1'];
const FALSE_WORDS = ['false', 'f', 'no', 'n', '0'];
const NON_FINITE_WORDS = ['nan', 'inf', 'infinity'];

/** All that a double holds exactly, so that dividing by one rounds only once. */
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/** Any number of at most 6 digits comes back from a float, and of at most 15 from a double. */
const safeMagnitudeOf = (width: number) => (width === 1 ? 1e6 : 1e15);

const number = new ExactNumber();
const cursor = new TextCursor();

function openCell({ bytes, words }: Vector, row: number): TextCursor {
  return cursor.open(bytes, words[2 * row]!, words[2 * row + 1]!);
}

export function exactToExact(from: ColumnType, to: ColumnType): ColumnFunction {
  const source = exactRangeOf(from)!;
  const range = exactRangeOf(to)!;
  if (source.scale === range.scale && source.min >= range.min && source.max <= range.max) {
    return widthOf(from) === widthOf(to) ? relabelFunction(to) : columnFunction(to, widen);
  }
  const target = new ExactTarget(to);
  return cellFunction(to, ({ words, width }, row, output) =>
    number.load(words, row * width, width, source.scale).store(target, output.words, row),
  );
}

function widen({ words, width }: Vector, rowCount: number, output: Vector): void {
  const wider = output.words;
  if (width === 1 && output.width === 2) {
    for (let row = 0; row < rowCount; row++) wider[2 * row + 1] = (wider[2 * row] = words[row]!) >> 31;
  } else {
    for (let row = 0; row < rowCount; row++)
      resize(words, row * width, width, wider, row * output.width, output.width);
  }
}

export function textToExact(to: ColumnType): ColumnFunction {
  const target = new ExactTarget(to);
  return cellFunction(to, (input, row, output) =>
    number.parse(openCell(input, row)) ? number.store(target, output.words, row) : NOT_A_NUMBER,
  );
}

export function textToBoolean(to: ColumnType): ColumnFunction {
  const isWord = (word: string) => cursor.isWord(word);
  return cellFunction(to, (input, row, output) => {
    openCell(input, row);
    const isTrue = TRUE_WORDS.some(isWord);
    output.words[row] = isTrue ? 1 : 0;
    return isTrue || FALSE_WORDS.some(isWord) ? undefined : 'not true or false';
  });
}

/** The number that a float stands for: itself if it is whole, and else its shortest text. */
function meaningOf(value: number, width: number): string {
  return Number.isInteger(value) ? String(BigInt(value)) : floatText(value, width);
}

export function floatToExact(to: ColumnType): ColumnFunction {
  const target = new ExactTarget(to);
  const scale = Math.min(target.scale, 9);
  const unit = POWERS_OF_TEN[scale]!;
  return cellFunction(to, (input, row, output) => {
    const value = readFloat(input, row);
    if (!Number.isFinite(value)) return 'not a finite number';
    const unscaled = Math.round(value * unit);
    if (Number.isSafeInteger(value)) number.loadSafeInteger(value, 0);
    else if (input.width === 2 && Math.abs(unscaled) < safeMagnitudeOf(2) && unscaled / unit === value) {
      number.loadSafeInteger(unscaled, scale);
    } else number.parse(cursor.openText(meaningOf(value, input.width)));
    return number.store(target, output.words, row);
  });
}

export function floatToFloat(to: ColumnType): ColumnFunction {
  const reasons = floatReasons(to);
  return cellFunction(to, (input, row, output) => {
    const value = readFloat(input, row);
    writeFloat(output, row, value);
    const stored = readFloat(output, row);
    if (stored === value || Number.isNaN(value)) return undefined;
    return Number.isFinite(stored) ? reasons.wouldRound : reasons.outOfRange;
  });
}

export function exactToFloat(from: ColumnType, to: ColumnType): ColumnFunction {
  const { scale } = exactRangeOf(from)!;
  const store = floatStore(to, { takesShortestText: false });
  return cellFunction(to, ({ words, width }, row, output) => {
    // A large scale pads a short number with zeros, which would send it the slow way.
    if (number.load(words, row * width, width, scale).roughMagnitude >= safeMagnitudeOf(output.width))
      number.trimFraction();
    return store(output, row);
  });
}

export function textToFloat(to: ColumnType): ColumnFunction {
  // Text such as 1e300 is how a float is written, though no float is exactly that whole number.
  const store = floatStore(to, { takesShortestText: true });
  return cellFunction(to, (input, row, output) => {
    if (number.parse(openCell(input, row))) return store(output, row);
    const sign = openCell(input, row).takeSign() || 1;
    const word = NON_FINITE_WORDS.find((each) => cursor.isWord(each));
    writeFloat(output, row, word === 'nan' ? NaN : sign * Infinity);
    return word === undefined ? NOT_A_NUMBER : undefined;
  });
}

function floatReasons(type: ColumnType) {
  return { wouldRound: wouldRound(type), outOfRange: outOfRange(type) };
}

/** Stores `number` as the nearest float, if that float stands for the same number. */
function floatStore(type: ColumnType, { takesShortestText }: { takesShortestText: boolean }) {
  const width = widthOf(type);
  const safeMagnitude = safeMagnitudeOf(width);
  const reasons = floatReasons(type);
  const isSame = (text: string, wanted: string) =>
    number.parse(cursor.openText(text)) && !number.isTooLong && number.toScientific() === wanted;

  return (output: Vector, row: number): string | undefined => {
    const { scale, roughMagnitude } = number;
    if (Math.abs(scale) < POWERS_OF_TEN.length) {
      const magnitude = scale < 0 ? roughMagnitude * POWERS_OF_TEN[-scale]! : roughMagnitude;
      if (magnitude < safeMagnitude) {
        const size = scale > 0 ? magnitude / POWERS_OF_TEN[scale]! : magnitude;
        writeFloat(output, row, number.isNegative ? -size : size);
        return undefined;
      }
    }
    if (number.isTooLong) return reasons.wouldRound;
    const wanted = number.toScientific();
    writeFloat(output, row, Number(wanted));
    const stored = readFloat(output, row);
    if (!Number.isFinite(stored)) return reasons.outOfRange;
    // Programs also print a float with more digits than it needs, as in 0.10000000000000001.
    const asLong = () => stored.toExponential(Math.max(0, wanted.replace('-', '').indexOf('e') - 1));
    const isKept =
      (takesShortestText && (isSame(floatText(stored, width), wanted) || isSame(asLong(), wanted))) ||
      isSame(meaningOf(stored, width), wanted);
    return isKept ? undefined : reasons.wouldRound;
  };
}
