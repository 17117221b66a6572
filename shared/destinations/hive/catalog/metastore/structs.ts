import thrift, { type TProtocol } from 'thrift';

const { Type } = thrift.Thrift;
type Type = thrift.Thrift.Type;

/** The fields that sailfan looks at, by their Thrift ids. */
export interface StructShape {
  readonly [id: number]: readonly [name: string, shape: Shape];
}

/** A `map` is of strings, and `[shape]` is a list. */
export type Shape = 'string' | 'bool' | 'i16' | 'i32' | 'map' | readonly [Shape] | StructShape;

/**
 * Holds a struct's other fields as they came. An update replaces a whole table or partition, so whatever a
 * newer metastore or another program has set must go back with it.
 */
const OTHER_FIELDS = Symbol('other fields');

type Struct = Record<string, unknown> & { [OTHER_FIELDS]?: Map<number, { type: Type; bytes: Buffer }> };

const SCALAR_TYPES = { string: Type.STRING, bool: Type.BOOL, i16: Type.I16, i32: Type.I32, map: Type.MAP };

const isList = (shape: Shape): shape is readonly [Shape] => Array.isArray(shape);

function typeOf(shape: Shape): Type {
  if (typeof shape === 'string') return SCALAR_TYPES[shape];
  return isList(shape) ? Type.LIST : Type.STRUCT;
}

export function writeValue(output: TProtocol, shape: Shape, value: unknown): void {
  if (shape === 'string') output.writeString(value as string);
  else if (shape === 'bool') output.writeBool(value as boolean);
  else if (shape === 'i16') output.writeI16(value as number);
  else if (shape === 'i32') output.writeI32(value as number);
  else if (shape === 'map') {
    const entries = Object.entries(value as Record<string, string>);
    output.writeMapBegin(Type.STRING, Type.STRING, entries.length);
    for (const text of entries.flat()) output.writeString(text);
  } else if (isList(shape)) {
    const items = value as unknown[];
    output.writeListBegin(typeOf(shape[0]), items.length);
    for (const item of items) writeValue(output, shape[0], item);
  } else writeStruct(output, shape, value as Struct);
}

function writeStruct(output: TProtocol, shape: StructShape, struct: Struct): void {
  for (const [id, [name, fieldShape]] of Object.entries(shape) as [string, StructShape[number]][]) {
    if (struct[name] === undefined) continue;
    output.writeFieldBegin(name, typeOf(fieldShape), Number(id));
    writeValue(output, fieldShape, struct[name]);
  }
  for (const [id, { type, bytes }] of struct[OTHER_FIELDS] ?? []) {
    output.writeFieldBegin('', type, id);
    output.getTransport().write(bytes);
  }
  output.writeFieldStop();
}

export function readValue(input: TProtocol, shape: Shape): unknown {
  if (shape === 'string') return input.readString();
  if (shape === 'bool') return input.readBool();
  if (shape === 'i16') return input.readI16();
  if (shape === 'i32') return input.readI32();
  if (shape === 'map') {
    const length = input.readMapBegin().size;
    return Object.fromEntries(Array.from({ length }, () => [input.readString(), input.readString()]));
  }
  if (!isList(shape)) return readStruct(input, shape);
  return Array.from({ length: input.readListBegin().size }, () => readValue(input, shape[0]));
}

function readStruct(input: TProtocol, shape: StructShape): Struct {
  const struct: Struct = {};
  for (;;) {
    const { ftype: type, fid: id } = input.readFieldBegin();
    if (type === Type.STOP) return struct;
    const field = shape[id];
    if (field) struct[field[0]] = readValue(input, field[1]);
    else (struct[OTHER_FIELDS] ??= new Map()).set(id, { type, bytes: takeBytes(input, type) });
  }
}

function takeBytes(input: TProtocol, type: Type): Buffer {
  const transport = input.getTransport() as unknown as { borrow(): { buf: Buffer; readIndex: number } };
  const { buf, readIndex } = transport.borrow();
  input.skip(type);
  return buf.subarray(readIndex, transport.borrow().readIndex);
}
