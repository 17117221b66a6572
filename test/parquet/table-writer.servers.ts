import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import type { ColumnType } from '../../shared/columns/types.js';
import { writeEmptyFile } from '../../shared/formats/parquet/table-writer.js';
import { duckdb, pyarrowRead } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { readRows, uploadTo, writeFile } from './files.js';
import { encodingsOf, fieldsOf, rowsOf } from './small-tables.js';

describe('types', () => {
  const TYPES: [ColumnType | string, string, string][] = [
    ['boolean', 'bool', 'BOOLEAN'],
    ['tinyint', 'int8', 'TINYINT'],
    ['smallint', 'int16', 'SMALLINT'],
    ['int', 'int32', 'INTEGER'],
    ['bigint', 'int64', 'BIGINT'],
    ['float', 'float', 'FLOAT'],
    ['double', 'double', 'DOUBLE'],
    ['date', 'date32[day]', 'DATE'],
    ['string', 'string', 'VARCHAR'],
    ['binary', 'binary', 'BLOB'],
    [{ kind: 'timestamp', utc: false }, 'timestamp[us]', 'TIMESTAMP'],
    [{ kind: 'timestamp', utc: true }, 'timestamp[us, tz=UTC]', 'TIMESTAMP WITH TIME ZONE'],
    [{ kind: 'decimal', precision: 9, scale: 9 }, 'decimal128(9, 9)', 'DECIMAL(9,9)'],
    [{ kind: 'decimal', precision: 20, scale: 0 }, 'decimal128(20, 0)', 'DECIMAL(20,0)'],
    [{ kind: 'array', element: { kind: 'int' } }, 'list<element: int32>', 'INTEGER[]'],
  ];

  it('are known to pyarrow and DuckDB, in a file with no rows', async () => {
    const fields = fieldsOf(Object.fromEntries(TYPES.map(([type], index) => [`é.${index}`, type])));
    const { key } = await writeEmptyFile(fields, uploadTo(join(scratchFolder(), 'empty.parquet')));

    expect(await pyarrowRead([key])).toEqual({
      schema: TYPES.map(([, type], index) => ({ name: `é.${index}`, type, nullable: true })),
      rows: [],
    });
    expect((await duckdb(`DESCRIBE FROM '${key}'`)).map((row) => row.column_type)).toEqual(
      TYPES.map((type) => type[2]),
    );
    expect(await readRows(key, fields)).toEqual([]);
  });
});

describe('dictionaries', () => {
  it('are read by pyarrow when a column is constant, all NULL, or NULL for whole pages', async () => {
    const rows = rowsOf(70_000, (row) => ['x', null, row < 100 || row > 60_000 ? 'y' : null]);
    const path = await writeFile(fieldsOf({ a: 'string', b: 'string', c: 'string' }), rows);

    expect(encodingsOf(path)).toEqual([['PLAIN_DICTIONARY', 'PLAIN', 'PLAIN_DICTIONARY']]);
    expect((await pyarrowRead([path])).rows.map(Object.values)).toEqual(rows);
  });
});

describe('codecs', () => {
  it.each(['snappy', 'gzip', 'zstd', 'none'] as const)(
    '%s keeps values that span many pieces',
    async (codec) => {
      const fields = fieldsOf({ text: 'string', list: { kind: 'array', element: { kind: 'string' } } });
      const huge = randomBytes(1_500_000).toString('hex');
      const rows = [
        ['a', ['b']],
        [null, null],
        [huge, [huge, null, 'c']],
        ['z'.repeat(5e6), [huge]],
        ['d', []],
      ];
      const path = await writeFile(fields, rows, { codec });
      const partitioned = await writeFile(fields, rows, { codec, partitionOf: () => 'p=1' });

      const isSame = (read: unknown) => JSON.stringify(read) === JSON.stringify(rows);
      expect(isSame((await pyarrowRead([path])).rows.map(Object.values))).toBe(true);
      expect(isSame((await duckdb(`FROM '${path}'`)).map(Object.values))).toBe(true);
      expect(isSame(await readRows(partitioned, fields))).toBe(true);
    },
  );
});
