import { type ColumnType, MAX_DECIMAL_PRECISION, widthOf } from '../../columns/types.js';

/** How the values of a type that is neither an array nor nullable travel in the Native format. */
export interface Scalar {
  readonly type: ColumnType;
  /** The type that is sent. */
  readonly wire: string;
  /** 0 for a String. */
  readonly sizeBytes: number;
  /** Where `wire` is not the column's type: the server's casts to it, and back if there is one. */
  readonly toWire?: (value: string) => string;
  readonly fromWire?: (value: string) => string;
}

/** A column's type, taken apart. */
export interface Shape {
  readonly isArray: boolean;
  /** For an array this is about its elements. */
  readonly isNullable: boolean;
  /** It is wrapped in something that only the server's storage knows, such as LowCardinality. */
  readonly isWrapped: boolean;
  readonly scalarName: string;
  readonly scalar: Scalar;
}

const STRING: ColumnType = { kind: 'string' };
const INSTANT: ColumnType = { kind: 'timestamp', utc: true };
const AS_TEXT: Scalar = {
  type: STRING,
  wire: 'String',
  sizeBytes: 0,
  toWire: (value) => `toString(${value})`,
};

const PLAIN = new Map<string, readonly [sizeBytes: number, type: ColumnType]>([
  ['Int8', [1, { kind: 'tinyint' }]],
  ['Int16', [2, { kind: 'smallint' }]],
  ['Int32', [4, { kind: 'int' }]],
  ['Int64', [8, { kind: 'bigint' }]],
  ['UInt8', [1, { kind: 'smallint' }]],
  ['UInt16', [2, { kind: 'int' }]],
  ['UInt32', [4, { kind: 'bigint' }]],
  ['UInt64', [8, { kind: 'decimal', precision: 20, scale: 0 }]],
  ['Float32', [4, { kind: 'float' }]],
  ['Float64', [8, { kind: 'double' }]],
  ['Date', [2, { kind: 'date' }]],
  ['DateTime', [4, INSTANT]],
  ['String', [0, STRING]],
]);

/** Types whose text holds their whole value. */
const HAS_TEXT =
  /^(Enum(8|16)|UUID|IPv[46]|U?Int(128|256)|Decimal|Array|Tuple|Map|Point|Ring|(Multi)?Polygon)\b/;

/** A zone only changes how an instant is printed. */
export function withoutZone(typeName: string): string {
  return typeName.replace(/\bDateTime\('[^']*'\)/, 'DateTime');
}

function scalarOf(name: string): Scalar | undefined {
  const wire = name.startsWith('DateTime(') ? 'DateTime' : name;
  const plain = PLAIN.get(wire);
  if (plain) return { wire, sizeBytes: plain[0], type: plain[1] };

  const [size = 0, scale = 0] = name.match(/\d+(?=[,)])/g)?.map(Number) ?? [];
  if (name.startsWith('FixedString(')) return { wire, sizeBytes: size, type: STRING };
  if (name.startsWith('Decimal(') && size <= MAX_DECIMAL_PRECISION) {
    const type: ColumnType = { kind: 'decimal', precision: size, scale };
    return { wire, sizeBytes: 4 * widthOf(type), type };
  }
  if (name === 'Bool') return castScalar({ kind: 'boolean' }, 'UInt8', 'toUInt8(?)', 'toBool(?)');
  if (name === 'Date32') {
    return castScalar({ kind: 'date' }, 'Int32', 'toInt32(?)', "addDays(toDate32('1970-01-01'), ?)");
  }
  if (name.startsWith('DateTime64(')) {
    const instant = castScalar(INSTANT, 'Int64', 'toUnixTimestamp64Micro(?)', 'fromUnixTimestamp64Micro(?)');
    return size <= 6 ? instant : { ...AS_TEXT, toWire: (value) => `toString(${value}, 'UTC')` };
  }
  return HAS_TEXT.test(name) ? AS_TEXT : undefined;
}

/** Old servers also look up the label of a NULL's placeholder number, and fail if it is not in the Enum. */
function nullableEnumOf(name: string): Scalar {
  const label = (value: string) =>
    `toString(CAST(ifNull(toInt16(${value}), ${lastEnumValueOf(name)}) AS ${name}))`;
  return { ...AS_TEXT, toWire: (value) => `if(isNull(${value}), NULL, ${label(value)})` };
}

/** The number of an Enum's last label, or 0 for a type that is not an Enum. */
export function lastEnumValueOf(typeName: string): number {
  return Number(/^Enum.* = (-?\d+)\)$/s.exec(typeName)?.[1] ?? 0);
}

function castScalar(type: ColumnType, wire: string, toWire: string, fromWire: string): Scalar {
  const fill = (sql: string) => (value: string) => sql.replace('?', () => value);
  return { type, wire, sizeBytes: PLAIN.get(wire)![0], toWire: fill(toWire), fromWire: fill(fromWire) };
}

/** Undefined for a type that sailfan does not know. */
export function shapeOf(typeName: string): Shape | undefined {
  let name = typeName;
  const unwrap = (opening: RegExp) => {
    const [found] = opening.exec(name) ?? [];
    if (found) name = name.slice(found.length, -1);
    return found !== undefined;
  };
  const isAggregated = unwrap(/^SimpleAggregateFunction\(\w+, /);
  const isArray = unwrap(/^Array\((?!Array|Tuple|Map)/);
  const isWrapped = unwrap(/^LowCardinality\(/) || isAggregated;
  const isNullable = unwrap(/^Nullable\(/);
  const scalar = isNullable && name.startsWith('Enum') ? nullableEnumOf(name) : scalarOf(name);
  return scalar && { isArray, isNullable, isWrapped, scalarName: name, scalar };
}

export function columnTypeOf({ isArray, scalar }: Shape): ColumnType {
  return isArray ? { kind: 'array', element: scalar.type } : scalar.type;
}

export function wireTypeOf({ isArray, isNullable, scalar }: Shape): string {
  const element = isNullable ? `Nullable(${scalar.wire})` : scalar.wire;
  return isArray ? `Array(${element})` : element;
}

/** SQL that applies `cast` to a column's value, or to each of its elements. */
export function castEach({ isArray }: Shape, column: string, cast: Scalar['toWire']): string {
  if (!cast) return column;
  return isArray ? `arrayMap(_element -> ${cast('_element')}, ${column})` : cast(column);
}

/** The same shape for bytes that need not be text. */
export function asBinary(shape: Shape): Shape {
  if (!/^(Fixed)?String/.test(shape.scalarName)) return shape;
  return { ...shape, scalar: { ...shape.scalar, type: { kind: 'binary' } } };
}
