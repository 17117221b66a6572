/** The types that a lake column can have. Plain data, since plans and manifests store them. */
export type ColumnType =
  | { readonly kind: 'boolean' | 'tinyint' | 'smallint' | 'int' | 'bigint' }
  | { readonly kind: 'float' | 'double' | 'date' | 'binary' }
  /** The lake has no maps or structs. They are JSON in a string, which writers of JSON embed as it is. */
  | { readonly kind: 'string'; readonly isJson?: true; readonly bson?: BsonOrigin }
  | { readonly kind: 'decimal'; readonly precision: number; readonly scale: number }
  /** `utc` is true for an instant and false for a wall clock. */
  | { readonly kind: 'timestamp'; readonly utc: boolean }
  | { readonly kind: 'array'; readonly element: ColumnType };

/** What some text was in MongoDB, and becomes there again. `fields` is a JSON object of a document's other fields. */
export type BsonOrigin = 'objectid' | 'uuid' | 'decimal' | 'fields';

/** Every field may hold NULL: even a NOT NULL date can be zero, which arrives as NULL. */
export interface Field {
  readonly name: string;
  readonly type: ColumnType;
  /** Iceberg's field id, by which a file's column is found whatever its name is now. */
  readonly id?: number;
  /** The ids of an array's elements, outermost first. */
  readonly elementIds?: readonly number[];
}

export const MAX_DECIMAL_PRECISION = 38;

/** The type as Hive, Glue and Athena spell it. */
export function typeName(type: ColumnType): string {
  switch (type.kind) {
    case 'decimal':
      return `decimal(${type.precision},${type.scale})`;
    case 'array':
      return `array<${typeName(type.element)}>`;
    default:
      return type.kind;
  }
}

/** The name with what Hive leaves out, at any depth: mixing instants and wall clocks in a column shifts values. */
export function exactTypeName(type: ColumnType): string {
  if (type.kind === 'array') return `array<${exactTypeName(type.element)}>`;
  return type.kind === 'timestamp' && type.utc ? 'timestamp (UTC)' : typeName(type);
}

/** For a column with values of both types, which have one name. Text is JSON or the like only if all of it is. */
export function sharedType(a: ColumnType, b: ColumnType): ColumnType {
  if (a.kind === 'array' && b.kind === 'array')
    return { kind: 'array', element: sharedType(a.element, b.element) };
  const isMixed = a.kind === 'string' && b.kind === 'string' && (a.isJson !== b.isJson || a.bson !== b.bson);
  return isMixed ? { kind: 'string' } : a;
}

/** How many 32-bit words a value takes in a `Vector`. */
export function widthOf(type: ColumnType): 1 | 2 | 4 {
  switch (type.kind) {
    case 'boolean':
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'float':
    case 'date':
      return 1;
    case 'decimal':
      return type.precision <= 9 ? 1 : type.precision <= 18 ? 2 : 4;
    default:
      return 2;
  }
}
