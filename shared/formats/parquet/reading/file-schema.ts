import { parquetSchema, type FileMetaData, type SchemaElement, type SchemaTree } from 'hyparquet';
import type { ColumnType } from '../../../columns/types.js';
import { leafTypeOf } from './leaf-types.js';

interface Levels {
  /** From this definition level on, it is not NULL. A list or map has an entry from the next one on. */
  readonly definition: number;
  /** The repetition level that starts another entry of it, or for a leaf of the innermost list around it. */
  readonly repetition: number;
}

export interface LeafNode extends Levels {
  readonly kind: 'leaf';
  readonly element: SchemaElement;
  /** Its place among a row group's column chunks. */
  readonly chunk: number;
}

/** A column of a file, or a part of one. */
export type Node =
  | LeafNode
  | (Levels & { readonly kind: 'list' | 'map'; readonly children: readonly Node[] })
  | (Levels & {
      readonly kind: 'struct';
      readonly children: readonly Node[];
      readonly members: readonly Member[];
    });

export interface Member {
  readonly name: string;
  readonly id?: number;
  /** Its place among the struct's children. Absent if the file lacks it, so that it is NULL. */
  readonly child?: number;
}

export interface FileColumn {
  readonly name: string;
  readonly id?: number;
  readonly node: Node;
  /** Undefined if sailfan cannot read it. */
  readonly type: ColumnType | undefined;
}

/** Columns that their writer had no type for hold only NULL, and are left out. */
export function columnsOf(metadata: FileMetaData): FileColumn[] {
  let chunk = 0;

  function fieldOf(tree: SchemaTree, outer: Levels): Node {
    const { repetition_type } = tree.element;
    const definition = outer.definition + (repetition_type === 'OPTIONAL' ? 1 : 0);
    if (repetition_type !== 'REPEATED') return valueOf(tree, { definition, repetition: outer.repetition });
    return { kind: 'list', ...listLevels(outer), children: [valueOf(tree, entryLevels(outer))] };
  }

  function valueOf({ element, children }: SchemaTree, { definition, repetition }: Levels): Node {
    const levels = { definition, repetition };
    if (element.type) return { kind: 'leaf', ...levels, element, chunk: chunk++ };
    const annotation = element.logical_type?.type ?? element.converted_type ?? '';
    const [entry] = children;
    if (!/^(LIST|MAP)/.test(annotation) || entry?.element.repetition_type !== 'REPEATED') {
      // A variant looks like a struct, but its parts mean nothing to a reader that cannot decode them.
      const members = (annotation === 'VARIANT' ? [] : children).map(
        ({ element: { name, field_id: id } }, child) => ({ name, id, child }),
      );
      return {
        kind: 'struct',
        ...levels,
        members,
        children: children.map((child) => fieldOf(child, levels)),
      };
    }
    const isMap = annotation !== 'LIST' && entry.children.length === 2;
    const parts =
      isMap || isWrapper(entry, element.name)
        ? entry.children.map((child) => fieldOf(child, entryLevels(levels)))
        : [valueOf(entry, entryLevels(levels))];
    return { kind: isMap ? 'map' : 'list', ...listLevels(levels), children: parts };
  }

  return parquetSchema(metadata).children.flatMap((tree) => {
    const node = fieldOf(tree, { definition: 0, repetition: 0 });
    if (tree.element.logical_type?.type === 'NULL') return [];
    return {
      name: tree.element.name,
      id: tree.element.field_id,
      node,
      type: isReadable(node) ? typeOf(node) : undefined,
    };
  });
}

const listLevels = ({ definition, repetition }: Levels) => ({ definition, repetition: repetition + 1 });
const entryLevels = ({ definition, repetition }: Levels) =>
  listLevels({ definition: definition + 1, repetition });

/** Older writers leave out the group around a list's element. These are the format's rules for telling. */
function isWrapper({ element, children }: SchemaTree, listName: string): boolean {
  return (
    children.length === 1 &&
    children[0]!.element.repetition_type !== 'REPEATED' &&
    !['array', `${listName}_tuple`].includes(element.name)
  );
}

export function leavesOf(node: Node): LeafNode[] {
  return node.kind === 'leaf' ? [node] : node.children.flatMap(leavesOf);
}

function isReadable(node: Node): boolean {
  if (node.kind === 'leaf') return leafTypeOf(node.element) !== undefined;
  return (node.kind !== 'struct' || node.members.length > 0) && node.children.every(isReadable);
}

function typeOf(node: Node): ColumnType {
  if (node.kind === 'leaf') return leafTypeOf(node.element)!.type;
  const isArray = node.kind === 'list' && node.children[0]!.kind === 'leaf';
  return isArray ? { kind: 'array', element: typeOf(node.children[0]!) } : { kind: 'string', isJson: true };
}
