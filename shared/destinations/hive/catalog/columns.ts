import { typeName, type Field } from '../../../columns/types.js';
import type { CatalogColumn } from '../../../contracts/catalog.js';
import { isReadableAs } from '../schema.js';

export function columnOf(field: Field): CatalogColumn {
  return { name: field.name.toLowerCase(), type: typeName(field.type) };
}

/**
 * A table's columns once it takes `fields`: the present ones in their order, then the new ones. A type
 * that can hold a field's values stays, since other programs' files may need its width.
 */
export function mergeColumns(present: readonly CatalogColumn[], fields: readonly Field[]): CatalogColumn[] {
  const merged = new Map(present.map((column) => [column.name, column]));
  for (const column of fields.map(columnOf)) {
    const declared = merged.get(column.name);
    if (!declared || !isReadableAs(column.type, declared.type)) merged.set(column.name, column);
  }
  return [...merged.values()];
}
