import { TextBuffer } from './bytes.js';
import type { ColumnType } from './types.js';
import { Vector } from './vector.js';

export type Reject = (row: number, reason: string) => void;

/**
 * Makes one column from another. The result shares all that it can with the input, and is valid until the
 * next call. A rejected cell holds rubbish that is safe to read, since its row is about to be dropped.
 */
export type ColumnFunction = (input: Vector, rowCount: number, reject: Reject) => Vector;

/** Fills one cell of `output`, or returns the reason why it cannot. */
export type CellFunction = (input: Vector, row: number, output: Vector) => string | undefined;

export function chain(...functions: readonly (ColumnFunction | undefined)[]): ColumnFunction | undefined {
  const [first, ...rest] = functions.filter((each) => each !== undefined);
  const next = rest.length > 0 && chain(...rest);
  if (!first || !next) return first;
  return (input, rowCount, reject) => next(first(input, rowCount, reject), rowCount, reject);
}

/** A function whose result has the input's NULLs and words of its own, which `fill` writes. */
export function columnFunction(
  type: ColumnType,
  fill: (input: Vector, rowCount: number, output: Vector, reject: Reject) => void,
): ColumnFunction {
  const output = new Vector(type);
  return (input, rowCount, reject) => {
    const wordCount = input.present.length * output.width;
    if (output.words.length < wordCount) output.words = new Int32Array(wordCount);
    output.present = input.present;
    output.nullCount = input.nullCount;
    fill(input, rowCount, output, reject);
    return output;
  };
}

export function cellFunction(type: ColumnType, convert: CellFunction): ColumnFunction {
  return columnFunction(type, (input, rowCount, output, reject) => {
    const { present } = input;
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const reason = convert(input, row, output);
      if (reason !== undefined) reject(row, reason);
    }
  });
}

/** A function that makes strings. `write` appends one value to `text`. */
export function textFunction(write: (input: Vector, row: number, text: TextBuffer) => void): ColumnFunction {
  const text = new TextBuffer();
  return columnFunction({ kind: 'string' }, (input, rowCount, output) => {
    const { present } = input;
    const { words } = output;
    text.length = 0;
    for (let row = 0; row < rowCount; row++) {
      words[2 * row] = text.length;
      if (present[row] !== 0) write(input, row, text);
      words[2 * row + 1] = text.length;
    }
    output.bytes = text.bytes;
  });
}

/** A function that leaves strings as they are, and rejects those for which `check` gives a reason. */
export function checkFunction(
  check: (bytes: Buffer, start: number, end: number) => string | undefined,
): ColumnFunction {
  return (input, rowCount, reject) => {
    const { present, words, bytes } = input;
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const reason = check(bytes, words[2 * row]!, words[2 * row + 1]!);
      if (reason !== undefined) reject(row, reason);
    }
    return input;
  };
}

/** A function to a type that stores the same values in the same way. */
export function relabelFunction(type: ColumnType): ColumnFunction {
  const output = new Vector(type);
  return (input) => share(input, output);
}

export function share(input: Vector, output: Vector): Vector {
  output.present = input.present;
  output.nullCount = input.nullCount;
  output.words = input.words;
  output.bytes = input.bytes;
  output.elements = input.elements;
  return output;
}
