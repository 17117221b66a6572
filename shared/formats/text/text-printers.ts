// Text that is copied four bytes at a time.
import { SPACE } from '../../columns/ascii.js';
import { COPY_BLOCK_BYTES, copyBlocks, viewOf, type TextBuffer } from '../../columns/bytes.js';
import type { CellPrinter } from './scalar-printers.js';

const BACKSLASH = 0x5c;
const EACH_BYTE = 0x01010101;
const HIGH_BITS = 0x80808080 | 0;

/** Fixed text that is appended often. */
export class Phrase {
  readonly length: number;
  private readonly view: DataView;

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    this.view = viewOf(Buffer.from(text + ' '.repeat(COPY_BLOCK_BYTES)));
  }

  appendTo(out: TextBuffer): void {
    appendBlocks(this.view, this.length + COPY_BLOCK_BYTES, 0, this.length, out);
  }
}

function appendBlocks(source: DataView, sourceBytes: number, start: number, length: number, out: TextBuffer) {
  out.reserve(length + COPY_BLOCK_BYTES);
  copyBlocks(source, sourceBytes, start, length, out.view, out.length);
  out.length += length;
}

/** Keeps the view of a column's bytes, which change only between batches. */
class LastView {
  private bytes: Buffer = Buffer.alloc(0);
  private view = viewOf(this.bytes);

  of(bytes: Buffer): DataView {
    if (bytes !== this.bytes) this.view = viewOf((this.bytes = bytes));
    return this.view;
  }
}

/** Prints a string or binary value as its own bytes. */
export function bytesPrinter(): CellPrinter {
  const views = new LastView();
  return ({ bytes, words }, row, out) => {
    const start = words[2 * row]!;
    appendBlocks(views.of(bytes), bytes.length, start, words[2 * row + 1]! - start, out);
  };
}

/** Prints a string with some characters replaced. Only a control character, `\` or `quote` can be. */
export function escapingPrinter(quote: string, escapes: ReadonlyMap<string, string>): CellPrinter {
  const phrases = new Array<Phrase | undefined>(256).fill(undefined);
  for (const [character, text] of escapes) phrases[character.charCodeAt(0)] = new Phrase(text);
  const quotes = quote.charCodeAt(0) * EACH_BYTE;
  const views = new LastView();

  return ({ bytes, words }, row, out) => {
    const source = views.of(bytes);
    const lastWordAt = bytes.length - 4;
    const end = words[2 * row + 1]!;
    for (let at = words[2 * row]!; at < end;) {
      out.reserve(end - at + 4);
      const { view } = out;
      const shift = out.length - at;
      let marks = 0;
      for (; marks === 0 && at < end && at <= lastWordAt; at += 4) {
        const word = source.getInt32(at, true);
        view.setInt32(at + shift, word, true);
        marks = below(word, SPACE) | below(word ^ quotes, 1) | below(word ^ (BACKSLASH * EACH_BYTE), 1);
      }
      // Back to the first byte that was marked.
      if (marks !== 0) at -= 1 + (Math.clz32(marks & -marks) >> 3);
      out.length = Math.min(at, end) + shift;
      if (at >= end) return;
      const byte = bytes[at++]!;
      const phrase = phrases[byte];
      if (phrase) phrase.appendTo(out);
      else view.setUint8(out.length++, byte);
    }
  };
}

/** Sets the high bit of a word's first byte that is below `limit`, and perhaps of later ones. */
function below(word: number, limit: number): number {
  return (word - limit * EACH_BYTE) & ~word & HIGH_BITS;
}
