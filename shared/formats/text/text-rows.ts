import type { Batch } from '../../columns/batch.js';
import type { TextBuffer } from '../../columns/bytes.js';
import type { Framed } from './cell-printers.js';
import { Phrase } from './text-printers.js';

export type RowPrinter = (batch: Batch, row: number, out: TextBuffer) => void;

export interface RowLayout {
  /** What comes before a column's cell, NULL or not. */
  readonly leadOf: (column: number) => string;
  readonly nullText: string;
  readonly end: string;
}

/** Appends a row of text. All that is fixed between two values is joined beforehand, and copied at once. */
export function rowPrinter(cells: readonly Framed[], { leadOf, nullText, end }: RowLayout): RowPrinter {
  const printers = cells.map(({ print }) => print);
  const closings = (column: number) => [cells[column - 1]?.after ?? '', ''];
  // Four for each column: after a value or after a NULL, for a NULL or for a value.
  const gaps = cells.flatMap(({ before = '' }, column) =>
    closings(column).flatMap((closing) =>
      [nullText, before].map((opening) => new Phrase(closing + leadOf(column) + opening)),
    ),
  );
  const ends = closings(cells.length).map((closing) => new Phrase(closing + end));

  return ({ columns }, row, out) => {
    let wasNull = 0;
    for (let column = 0; column < printers.length; column++) {
      const vector = columns[column]!;
      const isNull = vector.present[row] === 0 ? 1 : 0;
      gaps[4 * column + 2 * wasNull + 1 - isNull]!.appendTo(out);
      if (isNull === 0) printers[column]!(vector, row, out);
      wasNull = isNull;
    }
    ends[wasNull]!.appendTo(out);
  };
}
