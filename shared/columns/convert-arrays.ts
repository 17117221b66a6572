import { TextBuffer } from './bytes.js';
import { columnFunction, share, type ColumnFunction } from './column-function.js';
import { takeRows } from './take.js';
import type { ColumnType } from './types.js';
import { Vector } from './vector.js';

const BARE_SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null/y;
const [QUOTE, COMMA, OPEN, CLOSE, BACKSLASH, FIRST_OF_NULL] = Buffer.from('",[]\\n');

export function arrayToArray(
  from: ColumnType,
  to: ColumnType,
  convertElements: ColumnFunction,
): ColumnFunction {
  const [gathered, shared] = [new Vector(from).elements!, new Vector(from).elements!];
  return columnFunction(to, ({ present, words, elements }, rowCount, output, reject) => {
    const ranges = output.words;
    let count = 0;
    let isInPlace = true;
    for (let row = 0; row < rowCount; row++) {
      ranges[2 * row] = count;
      if (present[row] !== 0) {
        isInPlace &&= words[2 * row] === count;
        count += words[2 * row + 1]! - words[2 * row]!;
      }
      ranges[2 * row + 1] = count;
    }
    // Only elements that a row owns are sure to hold values. Mostly they are all there is, and need no copy.
    if (isInPlace) {
      share(elements!, shared).nullCount = 0;
      for (let element = 0; element < count; element++) shared.nullCount += 1 - shared.present[element]!;
    } else {
      const picked = new Int32Array(count);
      for (let row = 0, at = 0; row < rowCount; row++) {
        for (let element = words[2 * row]!; at < ranges[2 * row + 1]!;) picked[at++] = element++;
      }
      takeRows(elements!, picked, count, gathered);
    }
    output.elements = convertElements(isInPlace ? shared : gathered, count, (element, reason) =>
      reject(ownerOf(element, ranges, rowCount), reason),
    );
  });
}

/** The first row whose range ends after the element. */
function ownerOf(element: number, ranges: Int32Array, rowCount: number): number {
  let [low, high] = [0, rowCount - 1];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ranges[2 * middle + 1]! > element) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Splits JSON arrays into the texts of their elements. A number keeps its text, which `JSON.parse` would round. */
export function textToArrayOfText(): ColumnFunction {
  const text = new TextBuffer();
  const type: ColumnType = { kind: 'array', element: { kind: 'string' } };
  return columnFunction(type, ({ present, words, bytes }, rowCount, output, reject) => {
    const elements = output.elements!;
    let count = 0;
    text.length = 0;
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) continue;
      const end = splitArray(bytes.subarray(words[2 * row], words[2 * row + 1]), elements, count, text);
      if (end < 0) reject(row, 'not a flat JSON array');
      output.words[2 * row] = count;
      output.words[2 * row + 1] = count = Math.max(count, end);
    }
    elements.nullCount = 0;
    for (let element = 0; element < count; element++) elements.nullCount += 1 - elements.present[element]!;
    elements.bytes = text.bytes;
  });
}

/** Adds an array's elements from row `count` on. Returns the new count, or -1 if it is no flat array. */
function splitArray(json: Buffer, elements: Vector, count: number, text: TextBuffer): number {
  // A list may have millions of elements, so room is made once, and nothing is allocated for each.
  let most = count + 1;
  for (let at = 0; at < json.length; at++) if (json[at] === COMMA) most++;
  elements.reserve(most);
  text.reserve(json.length);
  const characters = json.toString('latin1');

  let at = passSpace(json, 0);
  if (json[at] !== OPEN) return -1;
  at = passSpace(json, at + 1);
  for (let hasMore = json[at] !== CLOSE; hasMore; count++) {
    elements.present[count] = json[at] === FIRST_OF_NULL ? 0 : 1;
    elements.words[2 * count] = text.length;
    let end = -1;
    BARE_SCALAR.lastIndex = at;
    if (json[at] === QUOTE) end = appendString(json, at, text);
    else if (BARE_SCALAR.test(characters)) text.appendBytes(json, at, (end = BARE_SCALAR.lastIndex));
    if (end < 0) return -1;
    elements.words[2 * count + 1] = text.length;
    at = passSpace(json, end);
    if ((hasMore = json[at] === COMMA)) at = passSpace(json, at + 1);
  }
  return json[at] === CLOSE && passSpace(json, at + 1) === json.length ? count : -1;
}

function passSpace(json: Buffer, at: number): number {
  while (
    at < json.length &&
    (json[at] === 0x20 || json[at] === 0x0a || json[at] === 0x09 || json[at] === 0x0d)
  )
    at++;
  return at;
}

/** Returns where the string ends, or -1 if it is no valid text. */
function appendString(json: Buffer, start: number, text: TextBuffer): number {
  let isPlain = true;
  let at = start + 1;
  for (; at < json.length && json[at] !== QUOTE; at++) {
    isPlain &&= json[at] !== BACKSLASH && json[at]! >= 0x20;
    if (json[at] === BACKSLASH) at++;
  }
  if (at >= json.length) return -1;
  if (isPlain) {
    text.appendBytes(json, start + 1, at);
    return at + 1;
  }
  try {
    const value = JSON.parse(json.toString('utf8', start, at + 1)) as string;
    text.append(value);
    // Half of a surrogate pair has no UTF-8.
    return /\p{Surrogate}/u.test(value) ? -1 : at + 1;
  } catch {
    return -1;
  }
}
