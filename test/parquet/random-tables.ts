import fc from 'fast-check';
import type { ColumnType, Field } from '../../shared/columns/types.js';
import type { Value } from '../columns/vectors.js';

const PLAIN_KINDS = 'boolean tinyint smallint int bigint float double date string binary'.split(
  ' ',
) as 'int'[];

const LAST_MICROSECOND = 253_402_300_799_999_999n;

const scalarTypes: fc.Arbitrary<ColumnType> = fc.oneof(
  { weight: 10, arbitrary: fc.constantFrom(...PLAIN_KINDS).map((kind) => ({ kind })) },
  { weight: 1, arbitrary: fc.boolean().map((utc) => ({ kind: 'timestamp' as const, utc })) },
  {
    weight: 4,
    arbitrary: fc
      .tuple(fc.noBias(fc.integer({ min: 1, max: 38 })), fc.nat())
      .map(([precision, pick]) => ({ kind: 'decimal' as const, precision, scale: pick % (precision + 1) })),
  },
);

const nested = (type: ColumnType, depth: number): ColumnType =>
  depth === 0 ? type : { kind: 'array', element: nested(type, depth - 1) };
const types = fc.tuple(scalarTypes, fc.constantFrom(0, 0, 0, 0, 1, 1, 2, 3)).map((pair) => nested(...pair));

function valuesOfType(type: ColumnType): fc.Arbitrary<Value> {
  switch (type.kind) {
    case 'boolean':
      return fc.boolean();
    case 'tinyint':
      return fc.integer({ min: -128, max: 127 });
    case 'smallint':
      return fc.integer({ min: -32768, max: 32767 });
    case 'int':
      return fc.integer();
    case 'date':
      return fc.integer({ min: -719_162, max: 2_932_896 });
    case 'bigint':
      return fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
    case 'timestamp':
      return fc.bigInt(-62_135_596_800_000_000n, LAST_MICROSECOND);
    case 'decimal':
      return fc.bigInt(1n - 10n ** BigInt(type.precision), 10n ** BigInt(type.precision) - 1n);
    case 'float':
      return fc.float();
    case 'double':
      return fc.double();
    case 'string':
      // Few letters give values that differ only in the middle, or only in length.
      return fc.oneof(
        fc.string({ unit: 'binary', maxLength: 60, size: 'max' }),
        fc.string({ unit: fc.constantFrom('a', '\0'), maxLength: 13, size: 'max' }),
      );
    case 'binary':
      return fc.uint8Array({ maxLength: 150, size: 'max' }).map((bytes) => Buffer.from(bytes));
    case 'array':
      return fc.array(fc.option(valuesOfType(type.element)), { maxLength: 3 });
  }
}

/** Stretches that draw on a growing pool of values, so that dictionaries pay, stop paying and hold runs. */
function columnOf(type: ColumnType, rowCount: number, seed: number): Value[] {
  const draws = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: rowCount + 2 });
  const pool = fc.sample(valuesOfType(type), { seed, numRuns: [1, 3, 20, 300][draws.pop()! % 4] });
  const stretchRows = [9, 70, 400][draws.pop()! % 3]!;
  return draws.map((draw, row) => {
    const style = draws[row - (row % stretchRows)]!;
    if (seed % 3 !== 0 && (draw >> 12) % 10 < [0, 1, 9, 10][style % 4]!) return null;
    return pool[((style >> 2) % 3 === 0 ? style >> 4 : draw) % pool.length]!;
  });
}

export const tables = fc.noBias(
  fc
    .record({
      columns: fc.array(fc.tuple(types, fc.nat()), { minLength: 1, maxLength: 5 }),
      rowCount: fc.oneof(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 1, max: 1200 })),
      codec: fc.constantFrom('snappy', 'gzip', 'zstd', 'none'),
      memoryBytes: fc.constantFrom(2 ** 12, 2 ** 15, 2 ** 17, 2 ** 27),
      batchRows: fc.constantFrom(1, 7, 100, 5000),
    })
    .map(({ columns, rowCount, ...options }) => {
      const fields: Field[] = columns.map(([type], index) => ({ name: `c${index}`, type }));
      const values = columns.map(([type, seed]) => columnOf(type, rowCount, seed));
      const rows = Array.from({ length: rowCount }, (_, row) => values.map((column) => column[row]!));
      return { fields, rows, options };
    }),
);

/** Exact text that each reader can give: numbers as integers, floats by their value, bytes in hex. */
export function textOf(value: unknown): unknown {
  if (value === null || value === undefined) return null;
  if (Array.isArray(value)) return value.map(textOf);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('hex');
  return Object.is(value, -0) ? '-0' : String(value);
}

export const leafType = (type: ColumnType): ColumnType =>
  type.kind === 'array' ? leafType(type.element) : type;
