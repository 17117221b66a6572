import { SPACE } from './ascii.js';

const ZERO = 0x30;

/** Reads a value's text from its bytes, with no string made. Spaces around it, as `CHAR` pads, are passed over. */
export class TextCursor {
  private bytes: Uint8Array = Buffer.alloc(0);
  private at = 0;
  private end = 0;

  open(bytes: Uint8Array, start: number, end: number): this {
    while (start < end && bytes[start] === SPACE) start++;
    while (start < end && bytes[end - 1] === SPACE) end--;
    this.bytes = bytes;
    this.at = start;
    this.end = end;
    return this;
  }

  openText(text: string): this {
    const bytes = Buffer.from(text);
    return this.open(bytes, 0, bytes.length);
  }

  get isDone(): boolean {
    return this.at === this.end;
  }

  /** Takes the next character if it is this one. */
  take(character: string): boolean {
    if (this.at === this.end || this.bytes[this.at] !== character.charCodeAt(0)) return false;
    this.at++;
    return true;
  }

  /** Takes a sign, and returns 1, -1, or 0 if there is none. */
  takeSign(): number {
    return this.take('-') ? -1 : this.take('+') ? 1 : 0;
  }

  /** Takes a digit, or returns -1. */
  takeDigit(): number {
    if (this.at === this.end) return -1;
    const digit = this.bytes[this.at]! - ZERO;
    if (digit < 0 || digit > 9) return -1;
    this.at++;
    return digit;
  }

  /** Takes a number of `fewest` to `most` digits, or returns -1. */
  takeNumber(fewest: number, most: number): number {
    let value = 0;
    for (let count = 0; count < most; count++) {
      const digit = this.takeDigit();
      if (digit < 0) return count < fewest ? -1 : value;
      value = value * 10 + digit;
    }
    return value;
  }

  /** Takes all that is left if `isWord` holds. */
  takeLastWord(word: string): boolean {
    if (!this.isWord(word)) return false;
    this.at = this.end;
    return true;
  }

  /** Whether all that is left is this lower-case word, in any letter case. */
  isWord(word: string): boolean {
    if (this.end - this.at !== word.length) return false;
    for (let index = 0; index < word.length; index++) {
      const byte = this.bytes[this.at + index]!;
      if ((byte > 0x40 ? byte | 0x20 : byte) !== word.charCodeAt(index)) return false;
    }
    return true;
  }
}
