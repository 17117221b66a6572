import { MAX_ROW_BYTES } from '../../contracts/source.js';
import { corruptError } from '../../net/errors.js';
import type { RawRows } from '../sql/result-buffer.js';

// A message is a letter, a 32-bit length that counts itself, and a body. Each row is one CopyData message.
const HEAD_BYTES = 5;
const COPY_DATA = 0x64;
const FIELD_COUNT_BYTES = 2;
const TRAILER = 0xffff;
/** The signature, no flags and no extension. It shares a message with the first row. */
const FILE_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
/** CopyOutResponse, CopyDone, CommandComplete, ReadyForQuery, and what the server may send at any time. */
const OTHER_MESSAGES = 'HcCZENSA';
/** Enough of a row to hold its key, which comes first. */
const ROW_FRONT_BYTES = 32 * 1024;

export interface FramerOptions {
  readonly columnCount: number;
  /** Takes each message that is not a row. */
  readonly onMessage: (message: Buffer) => void;
  /** Takes the last message, and any bytes after it. */
  readonly onEnd: (rest: Buffer) => void;
  /** Makes the error for a row that is too large, from its first cells. */
  readonly tooLarge: (front: Buffer) => Error;
}

/** Finds the rows in the answer to a binary COPY. Each is given without its count of fields. */
export class CopyFramer {
  private expected: 'header' | 'rows' | 'completion' | 'ready' | 'nothing' = 'header';
  private rowCount = 0;

  constructor(private readonly options: FramerOptions) {}

  /** True once the server has completed the command, with the count of rows that arrived. */
  frame(rows: RawRows): boolean {
    for (;;) {
      if (this.expected === 'rows') this.takePlainRows(rows);
      const { bytes, scanned, filled } = rows;
      if (rows.isFull || filled - scanned < HEAD_BYTES || this.expected === 'nothing') return false;
      const letter = String.fromCharCode(bytes[scanned]!);
      const start = scanned + HEAD_BYTES;
      const end = scanned + 1 + bytes.readUInt32BE(scanned + 1);
      const isTooLarge = end - start > MAX_ROW_BYTES;
      if (end < start || (letter !== 'd' && (isTooLarge || !OTHER_MESSAGES.includes(letter)))) {
        throw corruptError('a message has an unknown type or length');
      }
      if (filled < (isTooLarge ? start + ROW_FRONT_BYTES : end)) return false;

      if (letter === 'Z') {
        if (this.expected !== 'ready') throw corruptError('it ends before its last row');
        this.options.onEnd(bytes.subarray(scanned, filled));
        return true;
      }
      if (letter === 'd') this.takeData(rows, start, end, isTooLarge);
      else this.takeOther(letter, bytes.subarray(scanned, end));
      rows.scanned = end;
    }
  }

  /** The loop that nearly every row takes. It stops at anything else. */
  private takePlainRows(rows: RawRows): void {
    const { view, filled, maxCount, maxBytes } = rows;
    const { columnCount } = this.options;
    let { scanned, count, sizeBytes } = rows;
    while (scanned + HEAD_BYTES + FIELD_COUNT_BYTES <= filled && count < maxCount && sizeBytes < maxBytes) {
      const length = view.getInt32((scanned + 1) | 0);
      if (length < 4 + FIELD_COUNT_BYTES || length > MAX_ROW_BYTES || length >= filled - scanned) break;
      if (view.getUint8(scanned) !== COPY_DATA || view.getUint16((scanned + HEAD_BYTES) | 0) !== columnCount)
        break;
      rows.starts[count] = scanned + HEAD_BYTES + FIELD_COUNT_BYTES;
      rows.ends[count++] = scanned = (scanned + 1 + length) | 0;
      sizeBytes = (sizeBytes + length - 4 - FIELD_COUNT_BYTES) | 0;
    }
    this.rowCount += count - rows.count;
    rows.addAll(count, sizeBytes, scanned);
  }

  private takeData(rows: RawRows, start: number, end: number, isTooLarge: boolean): void {
    const { bytes } = rows;
    if (this.expected === 'header' && FILE_HEADER.equals(bytes.subarray(start, start + FILE_HEADER.length))) {
      start += FILE_HEADER.length;
      this.expected = 'rows';
    }
    const first = start + FIELD_COUNT_BYTES;
    const fieldCount = this.expected === 'rows' && first <= end ? bytes.readUInt16BE(start) : undefined;
    if (fieldCount === TRAILER && first === end) {
      this.expected = 'completion';
      return;
    }
    if (fieldCount !== this.options.columnCount) throw corruptError('a row has the wrong number of columns');
    if (isTooLarge) throw this.options.tooLarge(bytes.subarray(first, rows.filled));
    rows.add(first, end);
    this.rowCount++;
  }

  private takeOther(letter: string, message: Buffer): void {
    if (letter === 'C' && this.expected !== 'ready') {
      const tag = message.toString('latin1', HEAD_BYTES);
      if (this.expected !== 'completion' || tag !== `COPY ${this.rowCount}\0`) {
        throw corruptError('it holds another number of rows than the server sent');
      }
      this.expected = 'ready';
    }
    // The driver reports the error.
    if (letter === 'E') this.expected = 'nothing';
    try {
      this.options.onMessage(message);
    } catch {
      throw corruptError('a message cannot be parsed');
    }
  }
}
