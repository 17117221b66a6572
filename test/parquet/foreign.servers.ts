import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, it } from 'vitest';
import { SailfanError } from '../../shared/base/errors.js';
import { cellText } from '../../shared/columns/text.js';
import { typeName, type Field } from '../../shared/columns/types.js';
import { describeParquet, readParquet } from '../../shared/formats/parquet/read-file.js';
import { typeOf } from '../columns/vectors.js';
import { duckdb, python } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

const folder = scratchFolder();

/** Each column as text, under the file's own types or those of `wanted`. */
async function read(name: string | Buffer, wanted?: Record<string, string>, skippedRows = 0) {
  const bytes = typeof name === 'string' ? readFileSync(`${folder}/${name}.parquet`) : name;
  const fetches: number[] = [];
  const get = async (_: string, { start, end }: any) => (
    fetches.push(end - start),
    bytes.subarray(start, end)
  );
  const [store, file] = [
    { get, locationOf: String },
    { key: 'f', sizeBytes: bytes.length },
  ];
  const fields = wanted
    ? Object.entries(wanted).map(([name, type]) => ({ name, type: typeOf(type) }))
    : ((await describeParquet(store, file)).columns as Field[]);
  const columns = Object.fromEntries(fields.map(({ name }) => [name, [] as (string | null)[]]));
  const dirty: unknown[][] = [];
  const batchRows: number[] = [];
  for await (const batch of readParquet(store, file, fields, undefined, skippedRows)) {
    const before = batchRows.reduce((sum, count) => sum + count, 0);
    for (const { row, column, reason, value } of batch.dirty)
      dirty.push([before + row, fields[column]!.name, reason, value]);
    batch.columns.forEach((vector, at) => {
      const texts = Array.from({ length: batch.rowCount }, (_, row) => cellText(vector, row));
      if (texts.filter((text) => text === null).length !== vector.nullCount)
        throw new Error('Wrong nullCount.');
      columns[fields[at]!.name]!.push(...texts);
    });
    batchRows.push(batch.rowCount);
  }
  const types = Object.fromEntries(fields.map(({ name, type }) => [name, typeName(type)]));
  return { columns, types, dirty, batchRows, fetches };
}

let expected: Record<string, (string | null)[]>;

beforeAll(async () => {
  expected = JSON.parse(await python(fileURLToPath(new URL('write-foreign.py', import.meta.url)), [folder]));
  await python(
    `import sys, os, pyarrow as pa, pyarrow.parquet as pq
os.chdir(sys.argv[1])
ns = pa.array([1000, 1, -1, None], pa.timestamp('ns'))
faults = pa.table({'ns': ns, 'ms': pa.array([0, 2**62, -2**62, None], pa.timestamp('ms')),
  'text': pa.array([b'a', b'\\xff', b'b', None]).view(pa.string()),
  'list': pa.ListArray.from_arrays([0, 1, 3, 3, 4], ns), 'struct': pa.StructArray.from_arrays([ns], ['at'])})
pq.write_table(faults, 'faults.parquet')
pq.write_table(faults.select(['ns']), 'faults96.parquet', use_deprecated_int96_timestamps=True, use_dictionary=False)
old = pa.table({'day': pa.array([-141428, -141427], pa.date32())})
pq.write_table(old.replace_schema_metadata({'org.apache.spark.version': '2.4.8'}), 'old.parquet')
long = pa.DictionaryArray.from_arrays([0] * 300, ['x' * 100000])
pq.write_table(pa.table({'long': long}), 'long.parquet')
pq.write_table(pa.table({'a': [1, None] * 20, 'b': [['x', 'y'], None] * 20}), 'tiny.parquet', compression='none', store_schema=False)
large = pa.table({'id': range(3000), 'pad': ['%8000d' % i for i in range(3000)]})
pq.write_table(large, 'large.parquet', compression='none', use_dictionary=False, write_batch_size=50)
pq.write_table(pa.table({'a': range(100)}), 'summed.parquet', compression='none', write_page_checksum=True)`,
    [folder],
  );
});

/** Comparing text first is quick, and the second comparison then shows the difference. */
function expectColumns(actual: object, wanted: object) {
  if (JSON.stringify(actual) !== JSON.stringify(wanted)) expect(actual).toEqual(wanted);
}

describe("pyarrow's files", () => {
  it.each(['defaults', 'plain', 'small pages', 'version 2 pages', 'deltas', 'int96', 'brotli'])(
    'come back exactly: %s',
    async (way) => {
      const { columns, dirty } = await read(way);
      expect(dirty).toEqual([]);
      expectColumns(columns, expected);
    },
  );

  it('get the narrowest types that hold every value', async () => {
    expect((await read('defaults', undefined, 5000)).types).toMatchObject({
      ...{ i8: 'tinyint', u8: 'smallint', u16: 'int', u32: 'bigint', u64: 'decimal(20,0)', f16: 'float' },
      ...{ d38: 'decimal(38,10)', d50: 'string', uuid: 'string', clock: 'string', ns: 'timestamp' },
      ...{ numbers: 'array<bigint>', grid: 'string', point: 'string', fixed: 'binary' },
    });
  });

  it('can be read from any row on, and fetch only the columns asked for', async () => {
    const { columns, fetches } = await read('small pages', { id: 'int', grid: 'array<array<int>>' }, 2001);
    expectColumns(columns, { id: expected.id!.slice(2001), grid: expected.grid!.slice(2001) });
    const fetchedBytes = (await read('plain', { id: 'int' })).fetches.slice(1);
    expect(fetchedBytes).toEqual([expect.closeTo(5000 * 4, -3)]);
    expect(fetches.length).toBeLessThan(6);
  });

  it('have dirty cells where a value would change', async () => {
    const finer = expect.stringContaining('finer than a microsecond');
    const { columns, dirty } = await read('faults');
    expect(dirty).toEqual([
      [1, 'ns', finer, '1970-01-01 00:00:00.000000001'],
      [2, 'ns', finer, '1969-12-31 23:59:59.999999999'],
      [1, 'ms', 'out of range for timestamp', '4611686018427387904'],
      [2, 'ms', 'out of range for timestamp', '-4611686018427387904'],
      [1, 'text', 'not valid UTF-8', 'ff'],
      [1, 'list', finer, '1970-01-01 00:00:00.000000001'],
      [1, 'struct', finer, '1970-01-01 00:00:00.000000001'],
      [2, 'struct', finer, '1969-12-31 23:59:59.999999999'],
    ]);
    expect(columns.list).toEqual(['["1970-01-01 00:00:00.000001"]', null, '[]', '[null]']);
    expect(columns.struct).toEqual(['{"at":"1970-01-01 00:00:00.000001"}', null, null, '{"at":null}']);
    expect((await read('faults96')).dirty).toEqual(dirty.slice(0, 2));
    expect((await read('old')).dirty).toEqual([
      [0, 'day', expect.stringContaining('old calendar'), '1582-10-14'],
    ]);
  });

  it.each(['faults', 'faults96'])('keep their nanoseconds as text: %s', async (name) => {
    expect((await read(name, { ns: 'string' })).columns.ns).toEqual([
      ...[
        '1970-01-01 00:00:00.000001',
        '1970-01-01 00:00:00.000000001',
        '1969-12-31 23:59:59.999999999',
        null,
      ],
    ]);
  });

  it("come in small batches if a dictionary's values are long", async () => {
    const { batchRows, columns } = await read('long');
    expect(columns.long!.map((text) => text!.length)).toEqual(Array(300).fill(100_000));
    expect(Math.max(...batchRows)).toBeLessThan(50);
  });

  it('are read a part at a time if a row group is large', async () => {
    const { columns, fetches } = await read('large');
    expect(columns.pad!.map(Number)).toEqual(columns.id!.map(Number));
    expect(columns.id).toHaveLength(3000);
    expect(Math.max(...fetches)).toBeLessThan(17e6);
  });

  it('are refused if a page fails its checksum', async () => {
    const bytes = readFileSync(`${folder}/summed.parquet`);
    bytes[200]! ^= 1;
    await expect(read(bytes)).rejects.toThrow('a page fails its checksum');
  });

  it('end in rows or a plain error, whichever byte is damaged', async () => {
    const whole = readFileSync(`${folder}/tiny.parquet`);
    let refusals = 0;
    for (let at = 0; at < whole.length; at++) {
      const bytes = Buffer.from(whole);
      bytes[at] = [0xff, 0, 0x7f][at % 3]!;
      await read(bytes, { a: 'bigint', b: 'array<string>' }).catch((error) => {
        expect(error).toBeInstanceOf(SailfanError);
        refusals++;
      });
    }
    expect(refusals).toBeGreaterThan(100);
  });
});

describe("DuckDB's files", () => {
  it.each(['V1', 'V2'])('come back exactly: %s', async (version) => {
    const query = `SELECT i AS id, hash(i) AS big, (i * i - 99999)::DECIMAL(18,3) AS price, 'n' || hash(i) AS name,
      CASE WHEN i % 3 > 0 THEN i % 7 END AS few, i + 0.5::DOUBLE AS real, i % 2 = 0 AS even,
      TIMESTAMP_MS '1969-01-01' + to_days(i::INT) AS at, md5(i::TEXT)::UUID AS uid FROM range(9000) AS t(i)`;
    await duckdb(
      `COPY (${query}) TO '${folder}/duck.parquet' (PARQUET_VERSION ${version}, COMPRESSION lz4_raw)`,
    );
    const [texts] = await duckdb(`SELECT list(COLUMNS(*)::TEXT ORDER BY id) FROM (${query})`);
    expectColumns((await read('duck')).columns, texts!);
  });

  it("are converted exactly to the table's types, or are dirty", async () => {
    await duckdb(`COPY (FROM (VALUES (1, 1.5, 2.0::DOUBLE, 'a'::BLOB, DATE '2027-01-03'),
      (3000000000, 1.25, 2.5, '\\xFF'::BLOB, 'infinity')) AS t(a, b, c, d, e)) TO '${folder}/narrow.parquet'`);
    const { columns, dirty } = await read('narrow', {
      a: 'int',
      b: 'decimal(5,1)',
      c: 'bigint',
      d: 'string',
      e: 'timestamp',
    });
    expect(Object.values(columns).map(([first]) => first)).toEqual([
      '1',
      '1.5',
      '2',
      'a',
      '2027-01-03 00:00:00',
    ]);
    expect(dirty.map(([row, name]) => `${row}${name}`)).toEqual(['1a', '1b', '1c', '1d', '1e']);
  });
});
