import { BARE, type Cells, codeOf, CR, dropEscapes, ESCAPED, hasAt, LF, QUOTED } from './cells.js';
import type { Quoting } from './format.js';

export const UNCLOSED_QUOTE = 'a quote is never closed';
const TEXT_AFTER_QUOTE =
  'text follows a closing quote: double the quotes within a value, or set the escape or the delimiter';

/** Reads values that end at a delimiter and may be quoted, as CSV and key=value both have them. */
export class DelimitedValues {
  /** The last value that was read. */
  start = 0;
  end = 0;
  form = BARE;
  readonly delimiter: Buffer;
  private readonly quote: number;
  private readonly escape: number;
  /** 1 for each byte at which a bare value may end. */
  readonly stops = new Uint8Array(256);

  constructor(delimiter: string, { quote, escape }: Quoting, endsAtLineEnd: boolean) {
    this.delimiter = Buffer.from(delimiter);
    this.quote = codeOf(quote);
    this.escape = escape === quote ? -1 : codeOf(escape);
    for (const stop of [this.delimiter[0]!, this.escape, ...(endsAtLineEnd ? [LF, CR] : [])]) {
      if (stop >= 0) this.stops[stop] = 1;
    }
  }

  /** Returns where the value stops: at a delimiter, a line's end or `end`. */
  read(bytes: Buffer, start: number, end: number, cells: Cells): number {
    if (start < end && bytes[start] === this.quote) return this.readQuoted(bytes, start + 1, end, cells);
    this.start = start;
    this.form = BARE;
    return (this.end = this.passBare(bytes, start, end, cells));
  }

  unescape(bytes: Buffer, start: number, end: number, form: number): number {
    return dropEscapes(bytes, start, end, form & QUOTED ? this.quote : -1, this.escape);
  }

  private passBare(bytes: Buffer, start: number, end: number, cells: Cells): number {
    const { stops, delimiter } = this;
    for (let at = start; at < end; at++) {
      const byte = bytes[at]!;
      if (stops[byte] === 0) continue;
      if (byte === this.escape) {
        this.form |= ESCAPED;
        if (++at < end && bytes[at] === LF) cells.innerLines++;
      } else if (delimiter.length === 1 || byte !== delimiter[0] || hasAt(bytes, at, end, delimiter)) {
        return at;
      }
    }
    return end;
  }

  private readQuoted(bytes: Buffer, start: number, end: number, cells: Cells): number {
    const { quote, escape } = this;
    this.start = start;
    this.form = QUOTED;
    for (let at = start; at < end; at++) {
      const byte = bytes[at]!;
      if (byte === escape || (byte === quote && at + 1 < end && bytes[at + 1] === quote)) {
        this.form |= ESCAPED;
        at++;
      } else if (byte === quote) {
        this.end = at;
        const stop = this.passBare(bytes, at + 1, end, cells);
        if (stop > at + 1) cells.fault ??= TEXT_AFTER_QUOTE;
        return stop;
      }
      if (bytes[at] === LF) cells.innerLines++;
    }
    cells.fault = UNCLOSED_QUOTE;
    return (this.end = end);
  }
}
