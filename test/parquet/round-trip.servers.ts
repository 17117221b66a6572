import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { describe, expect, it } from 'vitest';
import type { ColumnType } from '../../shared/columns/types.js';
import { duckdb, python } from '../rig/readers.js';
import { readRows, writeRows } from './files.js';
import { leafType, tables, textOf } from './random-tables.js';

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
