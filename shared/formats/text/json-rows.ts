import type { Field } from '../../columns/types.js';
import { framedJson } from './cell-printers.js';
import { type RowPrinter, rowPrinter } from './text-rows.js';

/** Appends a row as one JSON object, with no line break in it or after it. */
export function jsonRowPrinter(fields: readonly Field[]): RowPrinter {
  return rowPrinter(
    fields.map(({ type }) => framedJson(type)),
    {
      leadOf: (column) => `${column ? ',' : '{'}${JSON.stringify(fields[column]!.name)}:`,
      nullText: 'null',
      end: '}',
    },
  );
}
