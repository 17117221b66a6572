import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { transformOf, tupleValueText } from '../../shared/transform/hidden-partitions.js';
import { isPastRetention } from '../../shared/transform/retention.js';
import { typeOf } from '../columns/vectors.js';
import { writerOf } from '../job/jobs.js';
import { days, microseconds, plan, start } from './pipelines.js';

const writerBy = (partition_by, keys = {}) => writerOf({ class: 'iceberg', partition_by, ...keys });

function valuesBy(level: string, type: string, values: any[]) {
  const { paths, rows } = start({ columns: { v: type }, writer: writerBy(level) })(
    values.map((value) => [value]),
  );
  expect(rows).toHaveLength(values.length);
  return paths.map((path) => JSON.parse(path)[0]);
}

describe('hidden partitions', () => {
  // From the appendix of Iceberg's specification.
  it.each([
    ['int', 34, 2017239379],
    ['smallint', 34, 2017239379],
    ['bigint', 34n, 2017239379],
    ['decimal(4,2)', 1420n, -500754589],
    ['decimal(18,2)', 1420n, -500754589],
    ['decimal(38,2)', 1420n, -500754589],
    ['date', days('2017-11-16'), -653330422],
    ['timestamp', microseconds('2017-11-16T22:31:08'), -2047944441],
    ['timestamptz', microseconds('2017-11-16T22:31:08') + 1n, -1207196810],
    ['string', 'iceberg', 1210000089],
    ['binary', Buffer.from([0, 1, 2, 3]), -188683207],
  ])('hash %s as the specification does', (type, value, hash) => {
    expect(valuesBy('bucket(2147483647, v)', type, [value, null])).toEqual([String(hash & 0x7fffffff), null]);
    expect(valuesBy('bucket(16, v)', type, [value])).toEqual([String(hash & 15)]);
  });

  it.each([
    ['truncate(10, v)', 'int', [1, -1, 10, null], ['0', '-10', '10', null]],
    ['truncate(10, v)', 'tinyint', [-128], ['-130']],
    ['truncate(50, v)', 'decimal(4,2)', [1065n], ['1050']],
    ['truncate(3, v)', 'string', ['iceberg', '', 'é😀ßx', 'ab'], ['ice', '', 'é😀ß', 'ab']],
    ['year(v)', 'date', [days('2017-11-16'), -1, 0], ['47', '-1', '0']],
    ['month(v)', 'date', [days('2017-11-16'), -1], ['574', '-1']],
    ['day(v)', 'timestamp', [microseconds('2017-11-16T22:31:08'), -1n], ['17486', '-1']],
    ['hour(v)', 'timestamptz', [microseconds('2017-11-16T22:31:08'), -1n, null], ['419686', '-1', null]],
    ['v', 'string', ['', null, 'a/b', '__HIVE_DEFAULT_PARTITION__', 'x'.repeat(999)], undefined],
    ['v', 'boolean', [true, false], ['true', 'false']],
    ['v', 'timestamp', [-1n, 2n ** 60n], ['-1', '1152921504606846976']],
    ['v', 'decimal(38,2)', [-(10n ** 37n)], [`-1${'0'.repeat(37)}`]],
  ])('take %s of %s', (level, type, values, expected) => {
    expect(valuesBy(level, type, values)).toEqual(expected ?? values);
  });

  it.each([
    ['bigint', 2n ** 62n],
    ['decimal(38,0)', 10n ** 37n],
  ])('round any %s down', (type, limit) => {
    const cases = fc.tuple(fc.integer({ min: 1, max: 2 ** 31 - 1 }), fc.array(fc.bigInt(-limit, limit)));
    fc.assert(
      fc.property(cases, ([width, values]) => {
        const step = BigInt(width);
        expect(valuesBy(`truncate(${width}, v)`, type, values)).toEqual(
          values.map((v) => String(v - (((v % step) + step) % step))),
        );
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  it('add and remove no column', () => {
    const writer = writerBy('country, day(at), bucket(16, id), truncate(2, country)');
    const { fields, partitionKeys, levels } = plan({
      columns: { id: 'int', country: 'string', at: 'timestamp' },
      writer,
    });
    expect(fields.map(({ name }) => name)).toEqual(['id', 'country', 'at']);
    expect(partitionKeys.map(({ name, type }) => `${name} ${type.kind}`)).toEqual([
      'country string',
      'at_day date',
      'id_bucket int',
      'country_trunc string',
    ]);
    expect(levels.map(transformOf)).toEqual(['identity', 'day', 'bucket[16]', 'truncate[2]']);
  });

  it.each([
    ['bucket(4, price)', /bucket\[4\] cannot partition by double/],
    ['truncate(4, at)', /truncate\[4\] cannot partition by timestamp/],
    ['year(at), day(at)', /two levels of one kind/],
    [[{ column: 'at', unit: 'day', name: 'price' }], /would have one name/],
  ])('refuse %j', (levels, message) => {
    expect(() => plan({ columns: { price: 'double', at: 'timestamp' }, writer: writerBy(levels) })).toThrow(
      message,
    );
  });

  it.each([
    ['year', 'int', '56', '2026', '2027-01-01'],
    ['month', 'int', '683', '2026-12', '2027-01-01'],
    ['day', 'date', '20821', '2027-01-03', '2027-01-04'],
    ['hour', 'int', '499709', '2027-01-03-05', '2027-01-04'],
  ])('show a %s, and keep it until retain_days after its end', (unit, kind, value, text, end) => {
    const writer = writerBy(`bucket(4, id), ${unit}(at)`, { retain_days: 2 });
    const table: any = {
      writer,
      watermarks: [],
      partitionKeys: ['int', kind].map((name) => ({ type: typeOf(name) })),
    };
    const isPast = (nowMs) => isPastRetention(table, JSON.stringify(['3', value]), nowMs, nowMs);
    const lastMs = (days(end) + 2) * 86_400_000;
    expect([isPast(lastMs - 1), isPast(lastMs)]).toEqual([false, true]);
    expect(tupleValueText(writer.partitionBy[1], typeOf(kind), value)).toBe(text);
  });
});
