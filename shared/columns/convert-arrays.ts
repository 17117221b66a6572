import { TextBuffer } from './bytes.js';
import { columnFunction, type ColumnFunction } from './column-function.js';
import { takeRows } from './take.js';
import type { ColumnType } from './types.js';
import { Vector } from './vector.js';

/** A JSON array with no array or object in it is these tokens between commas. */
const JSON_ELEMENT = /"(?:[^"\\]+|\\.)*"|[^\s,[\]]+/g;

export function arrayToArray(
  from: ColumnType,
  to: ColumnType,
  convertElements: ColumnFunction,
): ColumnFunction {
  const owned = new Vector(from).elements!;
  return columnFunction(to, ({ present, words, elements }, rowCount, output, reject) => {
    // Only elements that a row owns are sure to hold values.
    const picked: number[] = [];
    const owners: number[] = [];
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      output.words[2 * row] = picked.length;
      for (let element = words[2 * row]!; element < words[2 * row + 1]!; element++) {
        picked.push(element);
        owners.push(row);
      }
      output.words[2 * row + 1] = picked.length;
    }
    takeRows(elements!, Int32Array.from(picked), picked.length, owned);
    output.elements = convertElements(owned, picked.length, (element, reason) =>
      reject(owners[element]!, reason),
    );
  });
}

/** Splits JSON arrays into the texts of their elements. */
export function textToArrayOfText(): ColumnFunction {
  const text = new TextBuffer();
  const type: ColumnType = { kind: 'array', element: { kind: 'string' } };
  return columnFunction(type, ({ present, words, bytes }, rowCount, output, reject) => {
    const elements = output.elements!;
    let count = 0;
    elements.nullCount = text.length = 0;
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const values = parseFlatArray(bytes.toString('utf8', words[2 * row], words[2 * row + 1]));
      if (!values) reject(row, 'not a flat JSON array');
      output.words[2 * row] = count;
      for (const value of values ?? []) {
        elements.reserve(count + 1);
        elements.present[count] = value === null ? 0 : 1;
        elements.words[2 * count] = text.length;
        if (value === null) elements.nullCount++;
        else text.append(value);
        elements.words[2 * count++ + 1] = text.length;
      }
      output.words[2 * row + 1] = count;
    }
    elements.bytes = text.bytes;
  });
}

function parseFlatArray(json: string): (string | null)[] | undefined {
  let values: unknown;
  try {
    values = JSON.parse(json);
  } catch {
    return undefined;
  }
  // Half of a surrogate pair has no UTF-8.
  const isFlat = (value: unknown) =>
    typeof value === 'string' ? !/\p{Surrogate}/u.test(value) : value === null || typeof value !== 'object';
  if (!Array.isArray(values) || !values.every(isFlat)) return undefined;
  // `JSON.parse` rounds numbers, so theirs is the text as written.
  const tokens = json.match(JSON_ELEMENT);
  return values.map((value: unknown, index) =>
    value === null || typeof value === 'string' ? value : tokens![index]!,
  );
}
