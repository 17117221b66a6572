import type { Column } from '../columns.js';

/** The log's codes for types. */
export const TYPE = {
  ...{ tinyint: 1, smallint: 2, int: 3, float: 4, double: 5, bigint: 8, mediumint: 9, date: 10, year: 13 },
  ...{
    varchar: 15,
    bit: 16,
    timestamp: 17,
    datetime: 18,
    time: 19,
    json: 245,
    decimal: 246,
    enum: 247,
    set: 248,
  },
  ...{ blob: 252, char: 254, geometry: 255, compressedBlob: 140, compressedVarchar: 141, vector: 242 },
} as const;

const ESCAPED: Record<string, string> = { '0': '\0', n: '\n', r: '\r' };

export function dataTypeOf({ sourceType }: Column): string {
  return /^\w*/.exec(sourceType)![0];
}

/** The numbers in brackets after the type's name. */
export function argumentsOf({ sourceType }: Column): number[] {
  return /^\w+\(([\d,]+)\)/.exec(sourceType)?.[1]!.split(',').map(Number) ?? [];
}

/** Undefined for a type that is not decoded. */
export function loggedTypeOf(column: Column): number | undefined {
  const { family, sourceType } = column;
  const dataType = dataTypeOf(column);
  if (family === 'enum' || family === 'set' || family === 'geometry') return TYPE[family];
  // A comment marks a compressed column, or a time in the format from before MySQL 5.6.
  if (sourceType.includes('/*') || sourceType === 'year(2)' || dataType === 'vector') return undefined;
  if (family === 'address' || dataType === 'binary') return TYPE.char;
  if (dataType === 'varbinary') return TYPE.varchar;
  return /(blob|text)$/.test(dataType) ? TYPE.blob : (TYPE as Record<string, number>)[dataType];
}

/** Of an ENUM or a SET. */
export function labelsOf({ sourceType }: Column): string[] {
  return [...sourceType.matchAll(/'((?:[^'\\]|''|\\[^])*)'/g)].map(([, label]) =>
    label!.replace(/''|\\([^])/g, (_, escaped?: string) => (escaped ? (ESCAPED[escaped] ?? escaped) : "'")),
  );
}
