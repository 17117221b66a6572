import { Readable } from 'node:stream';
import { stringify, type Stringifier } from 'csv-stringify';
import type { QuarantinedRow } from '../../shared/engine/maintenance/stored-rows.js';

/** A cell that a spreadsheet would take for a formula gets a `'` in front. NULL is empty, and text is quoted. */
export function dirtyCsv(rows: AsyncIterable<QuarantinedRow>): Readable {
  const csv = stringify({
    columns: ['source', 'key', 'column', 'reason', 'value', 'row'],
    header: true,
    bom: true,
    escape_formulas: true,
    quoted_string: true,
    cast: { string: defused, object: (cells) => defused(JSON.stringify(cells)) },
  });
  return Readable.from(rows).compose<Stringifier>(csv);
}

/** A spreadsheet may split at a semicolon or a tab, and pass over spaces and quotes, before it looks for a formula. */
function defused(text: string): string {
  return text.replace(/((?:^|[;\t\r\n])[ "]*)(?=[=+\-@])/g, "$1'");
}
