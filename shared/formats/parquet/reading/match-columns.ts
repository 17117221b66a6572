import { STRING } from '../../../columns/convert.js';
import type { Field } from '../../../columns/types.js';
import type { FileColumn, Node } from './file-schema.js';

/** A column to read. It is found by its `id` if it has one and the file has ids, and else by name. */
export interface WantedField extends Field {
  /** Its names in a file that has no ids, in place of `name`, as Iceberg's name mapping gives them. */
  readonly mappedNames?: readonly string[];
  /** Its values are UUIDs, which some writers store as 16 bytes with no mark. */
  readonly isUuid?: boolean;
}

/** Each field's column, or undefined where the file lacks it. */
export function matchColumns(
  columns: readonly FileColumn[],
  fields: readonly WantedField[],
): (FileColumn | undefined)[] {
  const byId = new Map(columns.flatMap((column) => (column.id === undefined ? [] : [[column.id, column]])));
  const exact = new Map(columns.map((column) => [column.name, column]));
  const folded = new Map(columns.map((column) => [column.name.toLowerCase(), column]));
  const named = (name: string) => exact.get(name) ?? folded.get(name.toLowerCase());
  return fields.map(({ id, name, mappedNames = [name], isUuid }) => {
    const column = id !== undefined && byId.size > 0 ? byId.get(id) : mappedNames.map(named).find(Boolean);
    return column && isUuid ? { ...column, node: markedAsUuid(column.node), type: STRING } : column;
  });
}

function markedAsUuid(node: Node): Node {
  if (node.kind !== 'leaf') return { ...node, children: node.children.map(markedAsUuid) };
  const { element } = node;
  const isBare =
    element.type === 'FIXED_LEN_BYTE_ARRAY' && element.type_length === 16 && !element.logical_type;
  return isBare ? { ...node, element: { ...element, logical_type: { type: 'UUID' } } } : node;
}
