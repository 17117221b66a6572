import { chain, type ColumnFunction, share, textFunction } from './column-function.js';
import { textToArrayOfText } from './convert-arrays.js';
import { cellText } from './text.js';
import type { ColumnType } from './types.js';
import { Vector } from './vector.js';

export function holdsText(type: ColumnType): boolean {
  return (type.kind === 'array' ? type.element : type).kind === 'string';
}

/**
 * Follows a conversion to a type that holds text. It fills in the rows whose values, such as `infinity`, the source could
 * give only as text. `cells` has those of the current batch.
 */
export function fillTexts(
  type: ColumnType,
  cells: ReadonlyMap<number, { readonly text?: string }>,
): ColumnFunction {
  const filled = new Vector(type);
  const fill = chain(
    textFunction((input, row, text) => text.append(cells.get(row)?.text ?? cellText(input, row)!)),
    type.kind === 'array' ? textToArrayOfText() : undefined,
  )!;
  return (input, rowCount, reject) => {
    if (cells.size === 0) return input;
    share(input, filled).present = input.present.slice();
    for (const row of cells.keys()) filled.present[row] = 1;
    filled.nullCount -= cells.size;
    return fill(filled, rowCount, reject);
  };
}
