import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parquetMetadata, parquetReadObjects } from 'hyparquet';
import { describe, expect, it } from 'vitest';
import type { ColumnType, Field } from '../../shared/columns/types.js';
import type { Value } from '../columns/vectors.js';
import { duckdb, python } from '../rig/readers.js';
import { readRows, writeRows } from './files.js';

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

const tables = fc.noBias(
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
function textOf(value: unknown): unknown {
  if (value === null || value === undefined) return null;
  if (Array.isArray(value)) return value.map(textOf);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('hex');
  return Object.is(value, -0) ? '-0' : String(value);
}

const leafType = (type: ColumnType): ColumnType => (type.kind === 'array' ? leafType(type.element) : type);

function duckdbText(sql: string, type: ColumnType, depth = 0): string {
  switch (type.kind) {
    case 'array':
      return `list_transform(${sql}, lambda e${depth}: ${duckdbText(`e${depth}`, type.element, depth + 1)})`;
    case 'decimal':
      return `replace(${sql}::VARCHAR, '.', '')::HUGEINT::VARCHAR`;
    case 'date':
      return `(${sql} - DATE '1970-01-01')::VARCHAR`;
    case 'timestamp':
      return `epoch_us(${sql})::VARCHAR`;
    case 'binary':
      return `lower(hex(${sql}))`;
    case 'float':
    case 'double':
      return `${sql}::DOUBLE::VARCHAR`;
    default:
      return `${sql}::VARCHAR`;
  }
}

/** DuckDB and Python spell floats in their own ways. */
function respelled(value: unknown, type: ColumnType): unknown {
  if (value === null || !['float', 'double'].includes(leafType(type).kind)) return value;
  if (Array.isArray(value)) return value.map((element) => respelled(element, type));
  return textOf(Number((value as string).replace('inf', 'Infinity')));
}

const PYARROW_SCRIPT = `
import json, sys, pyarrow as pa, pyarrow.parquet as pq
def texts(array):
    kind = array.type
    if pa.types.is_list(kind): return [texts(item.values) if item.is_valid else None for item in array]
    if pa.types.is_temporal(kind): array = array.cast(pa.int32() if pa.types.is_date(kind) else pa.int64())
    def text(value):
        if isinstance(value, bytes): return value.hex()
        if isinstance(value, bool): return str(value).lower()
        return str(int(f"{value:f}".replace(".", ""))) if pa.types.is_decimal(kind) else str(value)
    return [None if value is None else text(value) for value in array.to_pylist()]
def read(path):
    table = pq.ParquetFile(path).read()
    table.validate(full=True)
    return list(zip(*(texts(column.combine_chunks()) for column in table.columns)))
print(json.dumps({path: read(path) for path in sys.argv[1:]}))
`;

describe('random tables', () => {
  it('come back exactly from our reader, DuckDB and pyarrow', async () => {
    const written = [];
    const encodings = new Set<string>();
    for (const { fields, rows, options } of fc.sample(tables, { seed: 7, numRuns: 120 })) {
      let from = 0;
      for (const { file, rowCount } of await writeRows(fields, rows, options)) {
        const own = rows.slice(from, (from += rowCount));
        expect(textOf(await readRows(file.key, fields))).toEqual(textOf(own));
        written.push({ fields, path: file.key, texts: textOf(own) });
        for (const { columns } of parquetMetadata(readFileSync(file.key)).row_groups) {
          for (const { meta_data } of columns) encodings.add(meta_data!.encodings[0]!);
        }
      }
      expect(from).toBe(rows.length);
    }
    expect(encodings).toEqual(new Set(['PLAIN', 'PLAIN_DICTIONARY']));

    const byPyarrow = JSON.parse(
      await python(
        PYARROW_SCRIPT,
        written.map(({ path }) => path),
      ),
    );
    for (const { fields, path, texts } of written) {
      const respell = (row: unknown[]) => row.map((value, index) => respelled(value, fields[index]!.type));
      const list = fields.map(({ name, type }) => `${duckdbText(name, type)} AS ${name}`).join(', ');
      const byDuckdb = await duckdb(`SELECT ${list} FROM read_parquet('${path}')`);
      expect(byDuckdb.map((row) => respell(Object.values(row)))).toEqual(texts);
      expect(byPyarrow[path].map(respell)).toEqual(texts);
    }
  });

  it('come back from hyparquet, but for the decimals that it rounds', async () => {
    const same = (value: unknown) => value as never;
    const parsers = { timestampFromMicroseconds: same, dateFromDays: same };
    for (const { fields, rows, options } of fc.sample(tables, { seed: 8, numRuns: 40 })) {
      const exact = fields.flatMap(({ type }, index) => (leafType(type).kind === 'decimal' ? [] : [index]));
      const read = [];
      for (const { file } of await writeRows(fields, rows, { ...options, codec: 'snappy' })) {
        const { buffer } = new Uint8Array(readFileSync(file.key));
        read.push(...(await parquetReadObjects({ file: buffer, utf8: false, parsers })));
      }
      expect(read.map((row) => exact.map((index) => textOf(row[`c${index}`])))).toEqual(
        rows.map((row) => exact.map((index) => textOf(row[index]))),
      );
    }
  });

  it('come back by partition, each in the order of its rows', async () => {
    for (const [run, { fields, rows, options }] of fc.sample(tables, { seed: 9, numRuns: 60 }).entries()) {
      const partitionOf = (_row: Value[], index: number) => `p=${(index * index) % (1 + (run % 13))}`;
      const expected: Record<string, unknown[]> = {};
      rows.forEach((row, index) => (expected[partitionOf(row, index)] ??= []).push(textOf(row)));
      const read: Record<string, unknown[]> = {};
      for (const { partition, file } of await writeRows(fields, rows, { ...options, partitionOf })) {
        (read[partition] ??= []).push(...(await readRows(file.key, fields)).map(textOf));
      }
      expect(read).toEqual(expected);
    }
  });

  it('have the true bounds and NULL count in every chunk', async () => {
    const paths = [];
    for (const { fields, rows, options } of fc.sample(tables, { seed: 10, numRuns: 80 })) {
      paths.push(...(await writeRows(fields, rows, options)).map(({ file }) => file.key));
    }
    const script = `
import sys, pyarrow as pa, pyarrow.parquet as pq
checked = 0
for path in sys.argv[1:]:
    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        for index, column in enumerate(file.read_row_group(group).columns):
            stats, array = file.metadata.row_group(group).column(index).statistics, column.combine_chunks()
            if not pa.types.is_list(array.type): assert stats.null_count == array.null_count, (path, index)
            while pa.types.is_list(array.type): array = array.flatten()
            is_time = pa.types.is_timestamp(array.type)
            values = (array.cast(pa.int64()) if is_time else array).drop_null().to_pylist()
            if not values or any(value != value for value in values):
                assert not stats.has_min_max, (path, index)
                continue
            low, high = (stats.min_raw, stats.max_raw) if is_time else (stats.min, stats.max)
            is_long = lambda v: isinstance(v, (str, bytes)) and len(v.encode() if isinstance(v, str) else v) > 64
            assert low <= min(values) if is_long(min(values)) else low == min(values), (path, index)
            assert high > max(values) if is_long(max(values)) else high == max(values), (path, index)
            checked += 1
print(checked)
`;
    expect(Number(await python(script, paths))).toBeGreaterThan(500);
  });
});
