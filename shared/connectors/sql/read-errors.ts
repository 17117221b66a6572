import { SailfanError, SourceChangedError } from '../../base/errors.js';
import type { ColumnRules } from '../../contracts/job.js';
import { MAX_ROW_BYTES } from '../../contracts/source.js';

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

/** Names the row by what is known of its key, without the values that `rules` hide. */
export function rowTooLargeError(
  table: string,
  key: readonly { readonly column: string; readonly value: string | null }[],
  rules: ColumnRules,
): SailfanError {
  const hidden = [...rules.exclude, ...rules.mask.map(({ column }) => column)].map((name) =>
    name.toLowerCase(),
  );
  const parts = key.map(
    ({ column, value }) =>
      `${column} = ${hidden.includes(column.toLowerCase()) ? '(hidden)' : (value ?? 'NULL')}`,
  );
  return new SailfanError(
    `${parts.length > 0 ? `The row of ${table} with ${parts.join(', ')}` : `A row of ${table}`} is larger than ` +
      `the limit of ${MAX_ROW_BYTES / 2 ** 20} MiB. Leave it out with a "filter", or leave its large column out of "columns".`,
  );
}
