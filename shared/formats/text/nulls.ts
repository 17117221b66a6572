import type { RecordFormat } from './format.js';

/** PostgreSQL's text format and MySQL's INTO OUTFILE write NULL so. */
const DUMP_NULL = '\\N';

/** Which fields outside quotes are NULL. */
export interface NullRule {
  readonly isEmptyNull: boolean;
  readonly text?: string;
  /** Why a field with that text is dirty, where it may as well be a value. */
  readonly doubt?: string;
}

export function nullRuleOf(format: RecordFormat): NullRule {
  if (format.kind !== 'csv')
    return { isEmptyNull: false, text: format.kind === 'kv' ? format.nullText : undefined };
  const { nullText, escape, quote, delimiter } = format;
  if (nullText !== undefined) return { isEmptyNull: false, text: nullText };
  // A dump with no quotes has only the empty field for an empty string.
  if (escape === '\\') return { isEmptyNull: quote !== undefined && delimiter !== '\t', text: DUMP_NULL };
  if (delimiter !== '\t') return { isEmptyNull: true };
  return {
    isEmptyNull: true,
    text: DUMP_NULL,
    doubt:
      'may be the NULL of a database dump: if so set "csv_escape" to "\\\\" and "csv_quote" to "", and if it is ' +
      'text set "csv_with_null_string" to ""',
  };
}
