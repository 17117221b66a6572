import type { Field } from '../../../columns/types.js';
import type { Vector } from '../../../columns/vector.js';
import type { FileColumn, Node } from './file-schema.js';

/** How a column is found: by its `id` if it has one and the file has ids, and else by name. */
interface Wanted extends Pick<Field, 'name' | 'id'> {
  /** Its names in a file that has no ids, in place of `name`, as Iceberg's name mapping gives them. */
  readonly mappedNames?: readonly string[];
  readonly shape?: Shape;
}

/** What a table's schema says of a column, and an older file may not. */
export type Shape =
  /** Some writers store these as 16 bytes with no mark. */
  | { readonly kind: 'uuid' | 'other' }
  | { readonly kind: 'struct'; readonly members: readonly Wanted[] }
  /** A list's element, or a map's key and value. */
  | { readonly kind: 'collection'; readonly parts: readonly Shape[] };

export interface WantedField extends Field, Wanted {
  /** One row, whose value every row has if the file lacks the column. By default they are NULL. */
  readonly whenAbsent?: Vector;
}

/** Each field's column, or undefined where the file lacks it. */
export function matchColumns(
  columns: readonly FileColumn[],
  fields: readonly WantedField[],
): (FileColumn | undefined)[] {
  const find = finderOf(columns);
  return fields.map((field) => {
    const column = find(field);
    return column && { ...column, node: shaped(column.node, field.shape) };
  });
}

export function finderOf<T extends Pick<Field, 'name' | 'id'>>(
  stored: readonly T[],
): (wanted: Wanted) => T | undefined {
  const byId = new Map(stored.flatMap((each) => (each.id === undefined ? [] : [[each.id, each]])));
  const exact = new Map(stored.map((each) => [each.name, each]));
  const folded = new Map(stored.map((each) => [each.name.toLowerCase(), each]));
  const named = (name: string) => exact.get(name) ?? folded.get(name.toLowerCase());
  return ({ id, name, mappedNames = [name] }) =>
    id !== undefined && byId.size > 0 ? byId.get(id) : mappedNames.map(named).find(Boolean);
}

function shaped(node: Node, shape: Shape | undefined): Node {
  if (node.kind === 'leaf') {
    const { element } = node;
    const isBareUuid = shape?.kind === 'uuid' && element.type_length === 16 && !element.logical_type;
    return isBareUuid ? { ...node, element: { ...element, logical_type: { type: 'UUID' } } } : node;
  }
  if (node.kind === 'struct' && shape?.kind === 'struct') {
    const find = finderOf(node.members);
    const members = shape.members.map((wanted) => ({ ...wanted, child: find(wanted)?.child }));
    const shapes = new Map(members.map((member) => [member.child, member.shape]));
    return {
      ...node,
      members,
      children: node.children.map((child, place) => shaped(child, shapes.get(place))),
    };
  }
  if (shape?.kind !== 'collection') return node;
  return { ...node, children: node.children.map((child, place) => shaped(child, shape.parts[place])) };
}
