import { widthOf, type ColumnType, type Field } from '../../columns/types.js';
import type { SchemaElement } from './metadata-types.js';

/** What a column's pages hold, once its arrays are taken apart. */
export interface Leaf {
  readonly type: ColumnType;
  /** How many arrays lie around the values. */
  readonly depth: number;
  readonly element: SchemaElement;
  readonly path: string[];
  /** Words a value, as in a `Vector`. */
  readonly width: 1 | 2 | 4;
  /** Whether the words are ranges of bytes. */
  readonly isBytes: boolean;
  /** Longer bounds of text and binary are shortened. */
  readonly maxBoundBytes: number;
}

/** Enough for a UUID or a SHA-256 in hex. */
export const MAX_BOUND_BYTES = 64;

export function holdsBytes({ kind }: ColumnType): boolean {
  return kind === 'string' || kind === 'binary';
}

export function leafOf(field: Field, maxBoundBytes = MAX_BOUND_BYTES): Leaf {
  const elements = elementsOf(field);
  let { type } = field;
  let depth = 0;
  for (; type.kind === 'array'; depth++) type = type.element;
  return {
    type,
    depth,
    element: elements.at(-1)!,
    path: elements.map((element) => element.name),
    width: widthOf(type),
    isBytes: holdsBytes(type),
    maxBoundBytes,
  };
}

/** Each array adds two definition levels (not NULL, not empty), and the value one. */
export function maxDefinitionOf(depth: number): number {
  return depth * 2 + 1;
}

export function schemaOf(fields: readonly Field[]): SchemaElement[] {
  return [{ name: 'schema', num_children: fields.length }, ...fields.flatMap(elementsOf)];
}

function elementsOf({ name, type, id, elementIds = [] }: Field): SchemaElement[] {
  // Iceberg has no integer narrower than int.
  const isWidened = id !== undefined && (type.kind === 'tinyint' || type.kind === 'smallint');
  const annotations = annotationsOf(isWidened ? { kind: 'int' } : type);
  const element: SchemaElement = { name, repetition_type: 'OPTIONAL', field_id: id, ...annotations };
  if (type.kind !== 'array') return [element];
  const list: SchemaElement = { name: 'list', repetition_type: 'REPEATED', num_children: 1 };
  const inner = { name: 'element', type: type.element, id: elementIds[0], elementIds: elementIds.slice(1) };
  return [element, list, ...elementsOf(inner)];
}

function annotationsOf(type: ColumnType): Partial<SchemaElement> {
  switch (type.kind) {
    case 'boolean':
      return { type: 'BOOLEAN' };
    // These two have no logical type: hyparquet-writer gives INTEGER's width the wrong Thrift type.
    case 'tinyint':
      return { type: 'INT32', converted_type: 'INT_8' };
    case 'smallint':
      return { type: 'INT32', converted_type: 'INT_16' };
    case 'int':
      return { type: 'INT32' };
    case 'bigint':
      return { type: 'INT64' };
    case 'float':
      return { type: 'FLOAT' };
    case 'double':
      return { type: 'DOUBLE' };
    case 'date':
      return { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } };
    case 'timestamp':
      return {
        type: 'INT64',
        converted_type: 'TIMESTAMP_MICROS',
        logical_type: { type: 'TIMESTAMP', unit: 'MICROS', isAdjustedToUTC: type.utc },
      };
    case 'string':
      return { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } };
    case 'binary':
      return { type: 'BYTE_ARRAY' };
    case 'decimal': {
      const { precision, scale } = type;
      const width = widthOf(type);
      return {
        type: width === 1 ? 'INT32' : width === 2 ? 'INT64' : 'FIXED_LEN_BYTE_ARRAY',
        type_length: width === 4 ? Math.ceil((precision * Math.log2(10) + 1) / 8) : undefined,
        converted_type: 'DECIMAL',
        logical_type: { type: 'DECIMAL', precision, scale },
        precision,
        scale,
      };
    }
    case 'array':
      return { converted_type: 'LIST', logical_type: { type: 'LIST' }, num_children: 1 };
  }
}
