import { describe, expect, it } from 'vitest';
import { typeOf } from '../columns/vectors.js';
import { ID, TEXT } from '../engine/memory-source.js';
import { pyiceberg, pyicebergScript } from '../rig/iceberg.js';
import { pyarrowRead } from '../rig/readers.js';
import { FolderWorld } from './folder-world.js';

const field = (name: string, type: string) => ({ name, type: typeOf(type) });
const numbered = (values: unknown[]) => values.map((value, place) => [place + 1, value]);
const extremes = (limit: bigint) => [-limit, -129n, -128n, -1n, 0n, 1n, 127n, 128n, limit];
const HOUR = 3_600_000_000n;
const TIMES = [
  -62135596800000000n,
  -HOUR - 1n,
  -HOUR,
  -1n,
  0n,
  HOUR - 1n,
  1798941600000000n,
  253402300799999999n,
];
const FLOATS = [-Infinity, -1.5, -0, 0, 0.25, 2 ** -149, Infinity, NaN];

/** For each of sailfan's types: Iceberg's name for it, edge values, and the partition levels that it takes. */
const TYPES: [type: string, iceberg: string, values: unknown[], levels: string[]][] = [
  ['boolean', 'boolean', [true, false], ['v']],
  ['tinyint', 'int', [-128, -1, 0, 127], ['v', 'truncate(10, v)', 'bucket(5, v)']],
  ['smallint', 'int', [-32768, 0, 32767], ['truncate(10, v)']],
  ['int', 'int', [-(2 ** 31), -1, 0, 34, 2 ** 31 - 1], ['v', 'truncate(16, v)', 'bucket(16, v)']],
  ['bigint', 'long', [-(2n ** 63n), ...extremes(2n ** 63n - 1n)], ['v', 'truncate(16, v)', 'bucket(16, v)']],
  ['float', 'float', FLOATS, []],
  ['double', 'double', [...FLOATS, Number.MAX_VALUE, Number.MIN_VALUE], []],
  ['decimal(9,2)', 'decimal(9, 2)', extremes(10n ** 9n - 10n), ['v', 'truncate(10, v)', 'bucket(7, v)']],
  ['decimal(18,0)', 'decimal(18, 0)', extremes(10n ** 18n - 1n), ['v', 'bucket(7, v)']],
  ['decimal(20,4)', 'decimal(20, 4)', extremes(10n ** 20n - 50n), ['v', 'truncate(50, v)', 'bucket(7, v)']],
  ['decimal(38,10)', 'decimal(38, 10)', extremes(10n ** 38n - 1n), ['v', 'bucket(7, v)']],
  [
    'string',
    'string',
    [
      '',
      ' ',
      'null',
      'a/b=c%',
      'a\0b',
      '\uffff',
      '😀é',
      'x'.repeat(5000),
      ...['é', '\x7f', '\ud7ff', '\u{10ffff}'].map((each) => `a${each.repeat(300)}`),
      '\u{10ffff}'.repeat(300),
    ],
    ['v', 'truncate(2, v)', 'bucket(9, v)'],
  ],
  [
    'binary',
    'binary',
    ['', '00', '80', 'ff'.repeat(300), 'c3'.repeat(300)].map((hex) => Buffer.from(hex, 'hex')),
    ['bucket(9, v)'],
  ],
  [
    'date',
    'date',
    [-719162, -366, -365, -1, 0, 19782, 2932896],
    ['v', 'year(v)', 'month(v)', 'day(v)', 'bucket(9, v)'],
  ],
  ['timestamp', 'timestamp', TIMES, ['v', 'year(v)', 'month(v)', 'day(v)', 'hour(v)', 'bucket(9, v)']],
  ['timestamptz', 'timestamptz', TIMES, ['v', 'day(v)', 'hour(v)']],
  ['array<string>', 'list<string>', [[], [null], ['a', '', null]], []],
  ['array<decimal(20,4)>', 'list<decimal(20, 4)>', [[-1n, null, 10n ** 20n - 1n]], []],
  ['array<timestamptz>', 'list<timestamptz>', [TIMES], []],
  ['array<smallint>', 'list<int>', [[-32768, null]], []],
];

/**
 * For each value of `v`, asks pyiceberg which files a filter on it would read. It prints a fault for each file that has
 * a matching row and is skipped, and for each row whose partition differs from pyiceberg's own transform of it.
 */
const CHECK_PRUNING = `
import math, pyarrow as pa, pyarrow.parquet as pq
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, LessThanOrEqual, IsNull, NotNull, IsNaN
from pyiceberg.expressions.literals import DateLiteral, TimestampLiteral
from pyiceberg.table import StaticTable
table = StaticTable.from_metadata(args[0])
kind = table.schema().find_type('v')
stored = {'date': pa.int32(), 'timestamp': pa.int64(), 'timestamptz': pa.int64()}.get(str(kind))
literal = {pa.int32(): DateLiteral, pa.int64(): TimestampLiteral}.get(stored, lambda value: value)
skipped = 0
tasks = list(table.scan().plan_files())
for task in tasks:
    column = pq.ParquetFile(task.file.file_path.removeprefix('file://')).read()['v']
    for value in (column.cast(stored) if stored else column).to_pylist():
        for place, level in enumerate(table.spec().fields):
            if level.transform.transform(kind)(value) != task.file.partition[place]: print('partition', level, repr(value))
        if value is None: filters = [IsNull('v')]
        elif value != value: filters = [IsNaN('v')]
        # pyiceberg has no literal for a float's infinity.
        elif str(kind) == 'float' and math.isinf(value): filters = [NotNull('v')]
        elif args[1]: filters = [EqualTo('v', literal(value))]
        else: filters = [each('v', literal(value)) for each in (EqualTo, GreaterThanOrEqual, LessThanOrEqual)]
        for each in filters:
            read = [other.file.file_path for other in table.scan(row_filter=each).plan_files()]
            if task.file.file_path not in read: print('missed', each)
            skipped += len(tasks) - len(read)
if skipped == 0: print('no file is ever skipped')
`;

describe('an Iceberg table as pyiceberg reads it', () => {
  it.each(['snappy', 'zstd'])('has the values of a plain copy, of every type, with %s', async (codec) => {
    const world = new FolderWorld();
    const fields = [ID, ...TYPES.map(([type], place) => field(`c${place}`, type))];
    const rows = Array.from({ length: 14 }, (_, row) => [
      row + 1,
      ...TYPES.map(([, , values]) => values[row] ?? null),
    ]);
    await world.write(fields, rows, { mode: 'overwrite', hive_parquet_compression: codec });
    await world.run({ writer: { class: 'hive', db_name: 'lake', table_name: 'plain' } });
    const plain = await pyarrowRead(
      (await world.store.listKeys('lake/plain/')).map((key) => `${world.folder}/${key}`),
    );

    const found = await world.read();
    expect(found.schema.slice(1).map(({ type }) => type)).toEqual(TYPES.map(([, iceberg]) => iceberg));
    expect(found.rows).toHaveLength(14);
    expect(found.rows).toEqual(plain.rows);
  });

  const primitives = TYPES.filter(([type]) => !type.startsWith('array'));

  it.each(primitives)(
    'has metrics of %s that skip files, and none with a matching row',
    async (type, _, values) => {
      const world = new FolderWorld();
      const rows = numbered([null, ...values, values[0], null]).map((row) => [
        ...row,
        (Number(row[0]) + 1) >> 1,
      ]);
      await world.write([ID, field('v', type), field('file', 'int')], rows, { partition_by: 'file' });
      const script = CHECK_PRUNING.replace('enumerate(table.spec().fields)', '[]');
      expect(await pyicebergScript(script, `${world.folder}/lake/orders`, false)).toBe('');
    },
  );

  it.each(
    primitives.flatMap(([type, , values, levels]) => levels.map((level) => [type, level, values] as const)),
  )("has pyiceberg's own partitions of %s by %s", async (type, level, values) => {
    const world = new FolderWorld();
    const [fields, rows] = [[ID, field('v', type)], numbered([...values, null])];
    // The second commit reads the first one's manifest, and writes its entries again.
    for (const some of [rows.slice(0, -1), rows]) await world.write(fields, some, { partition_by: level });
    expect(await pyicebergScript(CHECK_PRUNING, `${world.folder}/lake/orders`, true)).toBe('');
    expect((await world.read()).rows).toHaveLength(rows.length);
  });

  it('has columns and partitions with names that Avro does not allow', async () => {
    const world = new FolderWorld();
    const fields = [ID, TEXT('größe 1'), TEXT('1st')];
    await world.write(fields, [[1, 'a', 'b']], {
      partition_by: [{ column: 'größe 1', name: 'size' }, '1st'],
    });
    expect((await world.read()).rows.map(Object.values)).toEqual([['1', 'a', 'b']]);
  });

  it('follows its columns by their ids', async () => {
    const world = new FolderWorld();
    const mirror = { write_mode: 'merge', partition_by: 'n' };
    const narrow = [ID, field('n', 'int'), field('x', 'float'), field('d', 'decimal(5,2)')];
    const wide = [ID, field('n', 'bigint'), field('x', 'double'), field('d', 'decimal(30,2)')];
    const rows = [
      [1, -5, 0.5, -125n, 'old'],
      [2, 2n ** 40n, 0.1, -(10n ** 29n), 'old'],
      [3, 3, 3, 3n, 'new'],
    ];
    await world.write([...narrow, TEXT('note')], rows.slice(0, 1), mirror);
    await world.write(wide, rows.slice(0, 2), mirror);
    await world.write([...wide, TEXT('note')], rows, mirror);

    const found = await world.read();
    expect(found.schema.map(({ id, type }) => `${id} ${type}`)).toEqual([
      '1 int',
      '2 long',
      '3 double',
      '4 decimal(30, 2)',
      '6 string',
    ]);
    expect(found.rows.map(Object.values)).toEqual([
      ['1', '-5', '0.5', '-1.25', null],
      ['2', '1099511627776', '0.1', `-1${'0'.repeat(27)}.00`, null],
      ['3', '3', '3.0', '0.03', 'new'],
    ]);
    for (const filter of ['n = -5', 'x = 0.5', 'd = -1.25'])
      expect((await world.read(filter)).rows).toEqual([found.rows[0]]);
  });

  it('keeps older files in the partitions that they were written with', async () => {
    const world = new FolderWorld();
    const fields = [ID, field('at', 'date')];
    const levels = [undefined, 'month(at)', ['day(at)', 'bucket(2, id)'], 'bucket(4, id)', 'month(at)'];
    const rows = numbered([0, 40, 40, 80, 40]);
    for (const [place, partition_by] of levels.entries())
      await world.write(fields, rows.slice(0, place + 1), { partition_by });
    const found = await world.read(`at = '1970-02-10'`);
    expect([found.partitionBy, found.rows.map(({ id }) => id)]).toEqual([['month(at)'], ['2', '3', '5']]);
  });

  it.each([
    { name: 'is dropped', fields: [ID], rows: [[1]], partition_by: undefined },
    { name: 'gets another type', fields: [ID, field('part', 'int')], rows: [[1, 7]], partition_by: 'part' },
  ])(
    'can be queried after a column that it was partitioned by $name',
    async ({ fields, rows, partition_by }) => {
      const world = new FolderWorld();
      await world.write([ID, TEXT('part')], [[1, 'a']], { mode: 'overwrite', partition_by: ['id', 'part'] });
      for (let run = 0; run < 2; run++) {
        await world.write(fields, rows, { mode: 'overwrite', partition_by });
        expect((await world.read('id = 1')).rows.map(Object.values)).toEqual([rows[0].map(String)]);
      }
      const [{ id: snapshotId }] = (await world.read()).snapshots;
      const old = await pyiceberg(`${world.folder}/lake/orders`, { snapshotId, filter: 'id = 1' });
      expect(old.rows).toEqual([{ id: '1', part: 'a' }]);
    },
  );
});
