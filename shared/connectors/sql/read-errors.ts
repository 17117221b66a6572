import { SailfanError, SourceChangedError } from '../../base/errors.js';
import type { Reader } from '../../contracts/job.js';
import { MAX_ROW_BYTES } from '../../contracts/source.js';
import { hiddenBy, isAmong } from '../../job/names.js';

export function columnChangedError(table: string, column: string): SailfanError {
  return new SourceChangedError(
    `Column ${column} of ${table} has changed its type since the run was planned. Start a new run.`,
  );
}

/** `change` is a clause, such as "it was truncated". */
export function tableChangedError(table: string, change: string): SailfanError {
  return new SourceChangedError(
    `${table} cannot be copied whole: ${change} after the run was planned. Start a new run.`,
  );
}

/** The bounds of splits are in the old order, so they would now skip or repeat rows. */
export function keyChangedError(table: string, column: string): SailfanError {
  return tableChangedError(table, `its key column ${column} changed its type or collation`);
}

/** Names the row by what is known of its key, without the values that the job hides. */
export function rowTooLargeError(
  table: string,
  key: readonly { readonly column: string; readonly value: string | null }[],
  { rules, hiddenByOverrides = [] }: Reader,
): SailfanError {
  const hidden = [...hiddenBy(rules), ...hiddenByOverrides];
  const parts = key.map(
    ({ column, value }) => `${column} = ${isAmong(hidden, column) ? '(hidden)' : (value ?? 'NULL')}`,
  );
  return new SailfanError(
    `${parts.length > 0 ? `The row of ${table} with ${parts.join(', ')}` : `A row of ${table}`} is larger than ` +
      `the limit of ${MAX_ROW_BYTES / 2 ** 20} MiB. Leave it out with a "filter", or leave its large column out of "columns".`,
  );
}
