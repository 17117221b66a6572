import { takeRows } from '../../../columns/take.js';
import { typeName, type ColumnType } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import { leavesOf, type FileColumn, type LeafNode, type Node } from './file-schema.js';
import { MAX_BATCH_ROWS, type LeafReader, type OnFault } from './leaf-reader.js';
import { leafTypeOf } from './leaf-types.js';
import { canReadAs } from './leaf-values.js';
import type { WantedField } from './match-columns.js';
import { NestedLeaf } from './nested-leaf.js';
import { arrayAssembler, jsonAssembler } from './nested-rows.js';

/** One column of one row group. */
export interface ColumnReader {
  /** How many rows `take` can give now. */
  rowsReady(): number;
  /** For when none is ready. It writes over the rows given before, and leaves none ready only at the chunk's end. */
  load(): Promise<unknown>;
  take(count: number, onFault: OnFault): Vector;
}

/** How a field is made from a file's leaves, each read as its `type`. */
export interface ColumnPlan {
  readonly leaves: readonly { readonly node: LeafNode; readonly type: ColumnType }[];
  open(readers: readonly LeafReader[]): ColumnReader;
}

/** Throws if the file's type cannot stand for the field's. */
export function planColumn(
  { name, type, whenAbsent }: WantedField,
  stored: FileColumn | undefined,
): ColumnPlan {
  if (!stored) return { leaves: [], open: () => constantReader(whenAbsent ?? nullRow(type)) };
  if (!stored.type)
    throw new Error(`its column ${name} has a type that sailfan cannot read. Leave it out with "columns"`);
  const { node } = stored;
  if (node.kind !== 'leaf' && type.kind === 'string') {
    return {
      leaves: leavesOf(node).map((leaf) => ({ node: leaf, type: leafTypeOf(leaf.element)!.type })),
      open: (readers) => nestedReader(readers, (leaves) => jsonAssembler(node, leaves, type)),
    };
  }
  const leaf = innermost(node, type);
  if (!leaf) {
    throw new Error(`its column ${name} is ${typeName(stored.type)}, and the table's is ${typeName(type)}`);
  }
  return {
    leaves: [leaf],
    open: (readers) =>
      node.kind === 'leaf'
        ? flatReader(readers[0]!)
        : nestedReader(readers, ([only]) => arrayAssembler(node, only!, type)),
  };
}

/** The values inside as many lists as the type has arrays, if they can be read as its elements. */
function innermost(node: Node, type: ColumnType): ColumnPlan['leaves'][number] | undefined {
  if (node.kind === 'list' && type.kind === 'array') return innermost(node.children[0]!, type.element);
  return node.kind === 'leaf' && canReadAs(leafTypeOf(node.element)!.type, type) ? { node, type } : undefined;
}

function flatReader(leaf: LeafReader): ColumnReader {
  return {
    rowsReady: () => leaf.levelsReady,
    load: () => leaf.nextPage(),
    take: (count, onFault) => leaf.read(count, onFault, false),
  };
}

function nestedReader(
  readers: readonly LeafReader[],
  createAssembler: (leaves: NestedLeaf[]) => ColumnReader['take'],
): ColumnReader {
  const leaves = readers.map((reader) => new NestedLeaf(reader));
  const assemble = createAssembler(leaves);
  return {
    rowsReady: () => Math.min(...leaves.map((leaf) => leaf.rowsReady)),
    async load() {
      for (const leaf of leaves) if (leaf.rowsReady === 0) await leaf.load();
    },
    take(count, onFault) {
      for (const leaf of leaves) leaf.rowsReady -= count;
      return assemble(count, onFault);
    },
  };
}

function nullRow(type: ColumnType): Vector {
  const vector = new Vector(type);
  vector.reserve(1);
  vector.nullCount = 1;
  return vector;
}

const FIRST_ROWS = new Int32Array(MAX_BATCH_ROWS);

function constantReader(value: Vector): ColumnReader {
  const vector = new Vector(value.type);
  return {
    rowsReady: () => MAX_BATCH_ROWS,
    load: async () => {},
    take(count) {
      takeRows(value, FIRST_ROWS, count, vector);
      return vector;
    },
  };
}
