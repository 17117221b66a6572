import { MAX_DECIMAL_PRECISION, type ColumnType } from '../../columns/types.js';

/** The built-in types that have a rule of their own. Their ids are the same on every server. */
export const OID = {
  bool: 16,
  bytea: 17,
  name: 19,
  int8: 20,
  int2: 21,
  int4: 23,
  text: 25,
  oid: 26,
  tid: 27,
  json: 114,
  float4: 700,
  float8: 701,
  money: 790,
  bpchar: 1042,
  varchar: 1043,
  date: 1082,
  time: 1083,
  timestamp: 1114,
  timestamptz: 1184,
  interval: 1186,
  numericArray: 1231,
  timetz: 1266,
  numeric: 1700,
  uuid: 2950,
  jsonb: 3802,
} as const;

/** A type with its modifier, such as a numeric's digits, or -1 for none. */
export type TypeRef = { readonly id: number; readonly modifier: number };

/** What the catalog says of one type. */
export interface TypeInfo {
  /** As a cast spells it, with no modifier. */
  readonly name: string;
  readonly isEnum: boolean;
  /** Whether its cast to text is a function of its own, which may differ from how it prints: `inet`'s adds `/32`. */
  readonly hasOwnCast: boolean;
  /** What a domain stands for. */
  readonly base: TypeRef | null;
  readonly elementId: number | null;
}

export interface TypeCatalog {
  readonly types: Readonly<Record<number, TypeInfo>>;
  /** The digits after the point in `money`, which the server's currency decides. */
  readonly moneyScale: number;
}

/** How a source type reaches the lake. */
export interface Mapping {
  readonly type: ColumnType;
  /** What the server casts it to first, so that it arrives in the binary form of `type`. */
  readonly cast?: string;
  /** Whether the cast must start from the value as the server prints it. */
  readonly isPrinted?: boolean;
  /** Set where the result is not what people would take for granted. */
  readonly note?: string;
}

const STRING: ColumnType = { kind: 'string' };
const AS_TEXT: Mapping = { type: STRING, cast: 'text' };

const PLAIN_RULES: Readonly<Record<number, Mapping>> = {
  [OID.bool]: { type: { kind: 'boolean' } },
  [OID.int2]: { type: { kind: 'smallint' } },
  [OID.int4]: { type: { kind: 'int' } },
  [OID.int8]: { type: { kind: 'bigint' } },
  [OID.oid]: { type: { kind: 'bigint' }, cast: 'bigint' },
  [OID.float4]: { type: { kind: 'float' } },
  [OID.float8]: { type: { kind: 'double' } },
  [OID.date]: { type: { kind: 'date' } },
  [OID.timestamp]: { type: { kind: 'timestamp', utc: false } },
  [OID.timestamptz]: { type: { kind: 'timestamp', utc: true } },
  [OID.bytea]: { type: { kind: 'binary' } },
  [OID.text]: { type: STRING },
  [OID.varchar]: { type: STRING },
  [OID.bpchar]: { type: STRING },
  [OID.name]: { type: STRING },
  [OID.json]: { type: STRING },
  [OID.jsonb]: AS_TEXT,
  [OID.uuid]: AS_TEXT,
  [OID.time]: AS_TEXT,
  [OID.timetz]: AS_TEXT,
  [OID.interval]: AS_TEXT,
};

/** `money` is a 64-bit count of the currency's smallest unit. */
const MONEY_DIGITS = 19;

/** The type beneath any domains, which is the one that the server names in a result. */
export function baseOf(type: TypeRef, catalog: TypeCatalog): TypeRef {
  const { base } = catalog.types[type.id]!;
  return base ? baseOf(base, catalog) : type;
}

export function mappingOf(declared: TypeRef, catalog: TypeCatalog): Mapping {
  const base = baseOf(declared, catalog);
  const { elementId } = catalog.types[base.id]!;
  if (elementId === null) return scalarMappingOf(base, catalog);
  const element = scalarMappingOf(baseOf({ id: elementId, modifier: base.modifier }, catalog), catalog);
  return {
    type: { kind: 'array', element: element.type },
    cast: element.cast && `${element.cast}[]`,
    isPrinted: element.isPrinted,
    note: element.note,
  };
}

function scalarMappingOf({ id, modifier }: TypeRef, { types, moneyScale }: TypeCatalog): Mapping {
  if (id === OID.numeric) return numericMappingOf(modifier);
  if (id === OID.money) {
    return {
      type: { kind: 'decimal', precision: MONEY_DIGITS, scale: moneyScale },
      cast: `numeric(${MONEY_DIGITS},${moneyScale})`,
    };
  }
  if (types[id]!.isEnum) return AS_TEXT;
  return PLAIN_RULES[id] ?? { ...AS_TEXT, isPrinted: types[id]!.hasOwnCast, note: 'has no type in the lake' };
}

/** The modifier is 4 more than the precision over a signed scale of 11 bits. */
export function numericDigitsOf(modifier: number): { precision: number; scale: number } {
  return { precision: (modifier - 4) >> 16, scale: (((modifier - 4) & 0x7ff) ^ 1024) - 1024 };
}

function numericMappingOf(modifier: number): Mapping {
  if (modifier < 0) return { ...AS_TEXT, note: 'has no fixed number of digits' };
  const { precision: declaredPrecision, scale: declaredScale } = numericDigitsOf(modifier);
  // Parquet allows no scale below 0 or above the precision.
  const scale = Math.max(0, declaredScale);
  const precision = Math.max(scale, declaredPrecision + scale - declaredScale);
  return precision > MAX_DECIMAL_PRECISION
    ? { ...AS_TEXT, note: `has more than ${MAX_DECIMAL_PRECISION} digits` }
    : { type: { kind: 'decimal', precision, scale } };
}
