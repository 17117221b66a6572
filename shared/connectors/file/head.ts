import { InvalidJobError } from '../../base/errors.js';
import { formatBytes } from '../../base/wording.js';
import { CR, hasAt, LF } from '../../formats/text/cells.js';
import { afterLineEnd } from '../../formats/text/csv.js';
import type { RecordFormat } from '../../formats/text/format.js';
import { findHeader } from './header.js';
import { MAX_RECORD_BYTES, type FileSettings } from './spec.js';
import { BYTE_ORDER_MARK, FIRST_BLOCK_BYTES, type FileReader, type FileText } from './text.js';

/** What the start of a file tells about the rest. */
export interface Head {
  /** The job's, with this file's delimiter. */
  readonly format: RecordFormat;
  /** The names in its header, if it has one. An empty one stands over no column. */
  readonly names?: readonly string[];
  /** Where it has none, the fields of the last line that the job skips. */
  readonly skippedNames?: readonly string[];
  /** Where its rows begin, and how many lines come before them. */
  readonly offset: number;
  readonly line: number;
  /** A guess, from its first lines. */
  readonly bytesPerLine: number;
}

/** Each file is looked at alone, since one folder may hold files that were saved in different ways. */
export async function readHead(reader: FileReader, settings: FileSettings): Promise<Head> {
  const { format, skipLines } = settings;
  const { location } = reader.file;
  const text = reader.text(0);
  const bytes = await firstBytes(text, format).finally(() => text.close());
  const isWhole = text.isLast;

  const lineStarts = [hasAt(bytes, 0, bytes.length, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.length : 0];
  for (let at = lineStarts[0]!; at < bytes.length && lineStarts.length <= skipLines + 1000; at++) {
    // A CR at the end may be half of a line's end.
    const isLineEnd = bytes[at] === LF || (bytes[at] === CR && at + 1 < bytes.length);
    if (isLineEnd) lineStarts.push((at = afterLineEnd(bytes, at) - 1) + 1);
  }
  if (lineStarts.length <= skipLines && !isWhole) {
    throw new InvalidJobError(
      `The lines to skip in ${location} are longer than ${formatBytes(bytes.length)}. Check "skip_lines".`,
    );
  }
  const startOf = (line: number) => lineStarts[line] ?? bytes.length;
  const header =
    format.kind === 'csv'
      ? findHeader(
          { location, bytes, isWhole, start: startOf(skipLines), skipped: lineStarts[skipLines - 1] },
          format,
          settings,
        )
      : { format, offset: startOf(skipLines) };
  return {
    ...header,
    line: lineStarts.findLastIndex((start) => start <= header.offset),
    bytesPerLine: lineStarts.length > 1 ? lineStarts.at(-1)! / (lineStarts.length - 1) : bytes.length + 1,
  };
}

/** A block, or more for a CSV whose header is longer than that. */
async function firstBytes(text: FileText, { kind }: RecordFormat): Promise<Buffer> {
  for (let sizeBytes = FIRST_BLOCK_BYTES; ; sizeBytes *= 4) {
    await text.fill(sizeBytes);
    const bytes = text.bytes.subarray(0, sizeBytes);
    const hasLine = [LF, CR].some((byte) => bytes.subarray(0, -2).includes(byte));
    if (hasLine || kind !== 'csv' || text.isLast || sizeBytes > MAX_RECORD_BYTES) return bytes;
  }
}
