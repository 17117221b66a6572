import type { MissingKey } from '../../columns/batch.js';

export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
export const TAB = 0x09;

/** How a cell was written. */
export const ABSENT = 0;
export const BARE = 1;
export const QUOTED = 2;
/** A flag on either: its text holds escapes, or doubled quotes. */
export const ESCAPED = 4;

/** A cell is its start, its end, and how it was written. */
export const CELL_WORDS = 3;

/** Where the cells of some rows lie in the bytes that were scanned, row after row. */
export class Cells {
  words = new Int32Array(0);
  /** Where the row that is being scanned begins in `words`. */
  rowAt = 0;
  /** Why that row is malformed. It never holds a value. */
  fault: string | undefined;
  /** The line ends within that row. */
  innerLines = 0;
  readonly rowWords: number;

  constructor(columnCount: number) {
    this.rowWords = columnCount * CELL_WORDS;
  }

  /** Makes room for a row, with every cell absent. */
  open(row: number): void {
    const { rowWords } = this;
    const rowAt = (this.rowAt = row * rowWords);
    if (rowAt + rowWords > this.words.length) {
      const larger = new Int32Array(2 * (rowAt + rowWords));
      larger.set(this.words);
      this.words = larger;
    }
    const { words } = this;
    for (let at = rowAt + 2; at < rowAt + rowWords; at += CELL_WORDS) words[at] = ABSENT;
    this.fault = undefined;
    this.innerLines = 0;
  }

  set(column: number, start: number, end: number, form: number): void {
    const { words } = this;
    const at = this.rowAt + column * CELL_WORDS;
    words[at] = start;
    words[at + 1] = end;
    words[at + 2] = form;
  }

  has(column: number): boolean {
    return this.words[this.rowAt + column * CELL_WORDS + 2] !== ABSENT;
  }
}

/** Finds the cells of one format's records, and changes no byte while it does. */
export interface Scanner {
  /** Whether `scan` finds its record's end. If not, it is given one line. */
  readonly spansLines: boolean;
  /** The columns whose key no record has had so far, in a format that has keys. */
  missingKeys?(): MissingKey[];
  /** Fills the open row of `cells`, or its fault, and returns where the record ends. */
  scan(bytes: Buffer, start: number, end: number, cells: Cells): number;
  /** Rewrites an `ESCAPED` cell in place. Returns its new end, or -1 if it is no valid text. */
  unescape(bytes: Buffer, start: number, end: number, form: number): number;
}

/** The code of a character that a format may lack, which is then one that no byte has. */
export function codeOf(character: string | undefined): number {
  return character === undefined ? -1 : character.charCodeAt(0);
}

export function hasAt(bytes: Uint8Array, at: number, end: number, wanted: Uint8Array): boolean {
  const { length } = wanted;
  if (at + length > end) return false;
  for (let index = 0; index < length; index++) if (bytes[at + index] !== wanted[index]) return false;
  return true;
}

export function isBlank(bytes: Uint8Array, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] !== SPACE && bytes[at] !== TAB) return false;
  return true;
}

/** The control characters that PostgreSQL and MySQL write, or read, as an escape and a letter. */
const CONTROL_ESCAPES = new Map(
  Object.entries({ 0: 0x00, b: 0x08, t: TAB, n: LF, v: 0x0b, f: 0x0c, r: CR, Z: 0x1a }).map(
    ([letter, byte]) => [codeOf(letter), byte],
  ),
);

/** Drops each escape and each of two quotes, in place. */
export function dropEscapes(
  bytes: Buffer,
  start: number,
  end: number,
  quote: number,
  escape: number,
): number {
  let out = start;
  for (let at = start; at < end; at++) {
    let byte = bytes[at]!;
    if (byte === escape && at + 1 < end) byte = CONTROL_ESCAPES.get(bytes[++at]!) ?? bytes[at]!;
    else if (byte === quote) at++;
    bytes[out++] = byte;
  }
  return out;
}
