import { InvalidJobError } from '../../base/errors.js';
import { familyOf } from '../../columns/convert.js';
import type { Field } from '../../columns/types.js';
import type { TableRequest } from '../../contracts/destination.js';
import type { SinkTable } from '../../contracts/sink.js';
import { findColumn } from '../../job/names.js';

/**
 * How to tell which of the rows that share a key is the last: by the `order` column, then by the rows' ranks if the
 * source gives them, then by their places if it gives rows in order. Columns are places in the table's fields.
 */
export interface DuplicateRule {
  readonly key: readonly number[];
  readonly order?: number;
  readonly rowOrder?: 'ranked' | 'sequence';
}

/** Undefined if the sink does not keep one row for each key, or if no two rows can share one. */
export function planDuplicates(
  { draft: { fields, isChangeLog }, keyColumns, sourceCount, rowOrder, versionColumn }: TableRequest,
  { label, keepsLast, conversions }: SinkTable,
): DuplicateRule | undefined {
  if (!keepsLast) return undefined;
  const { key, orderBy } = keepsLast;
  const canOrder = (field: Field) => {
    const converted = conversions[fields.indexOf(field)]!.type ?? field.type;
    return converted === 'decimal' || ['exact', 'date', 'timestamp'].includes(familyOf(converted));
  };
  const stated = orderBy === undefined ? undefined : findColumn(fields, orderBy, `the rows for ${label}`);
  if (stated && !canOrder(stated)) {
    throw new InvalidJobError(
      `"order_by" needs a column that is written as an integer, a decimal, a date or a time, and "${stated.name}" is not.`,
    );
  }
  const isInKey = (name: string) => key.some((column) => fields[column]!.name === name);
  if (!isChangeLog && sourceCount === 1 && keyColumns.length > 0 && keyColumns.every(isInKey))
    return undefined;
  const order = stated ?? fields.find((field) => field.name === versionColumn && canOrder(field));
  return { key, order: order && fields.indexOf(order), rowOrder };
}
