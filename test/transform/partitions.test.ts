import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { PartitionBy } from '../../shared/contracts/job.js';
import { BytesIds } from '../../shared/transform/id-tables.js';
import { NULL_PARTITION, partitionValues } from '../../shared/transform/partition-path.js';
import type { Value } from '../columns/vectors.js';
import { partitioning } from './partitioning.js';
import { microseconds, start } from './pipelines.js';

describe('partitions', () => {
  const FIVE = microseconds('2027-01-03T05:59:59');

  it.each<[string, PartitionBy['unit'], Value, string]>([
    ['boolean', undefined, false, 'false'],
    ['bigint', undefined, -(2n ** 63n), '-9223372036854775808'],
    ['decimal(30,2)', undefined, 150n, '1.50'],
    ['date', undefined, 0, '1970-01-01'],
    ['timestamp', undefined, FIVE, '2027-01-03 05%3A59%3A59'],
    ['date', 'month', -1, '1969-12'],
    ['timestamp', 'month', FIVE, '2027-01'],
    ['timestamp', 'day', -1n, '1969-12-31'],
    ['timestamptz', 'hour', FIVE, '2027-01-03-05'],
  ])('of %s by %s', (type, unit, value, text) => {
    const { paths, rows } = partitioning(type, unit)([value, null, value]);
    expect(paths).toEqual([`k=${text}`, `k=${NULL_PARTITION}`, `k=${text}`]);
    expect(rows[0]).toEqual(unit ? [0, value] : [0]);
  });

  it('give every row its own values on several levels, batch after batch', () => {
    const apply = start({
      columns: { id: 'int', s: 'string', d: 'decimal(38,0)', t: 'timestamp' },
      writer: {
        partitionBy: [
          { column: 's', name: 's' },
          { column: 'd', name: 'd' },
          { column: 't', name: 'h', unit: 'hour' },
        ],
      },
    });
    const row = fc.tuple(
      fc.option(fc.string({ unit: fc.constantFrom('a', '/', '\0', '😀'), minLength: 1, maxLength: 4 })),
      fc.option(fc.nat(4).map((word) => (1n << BigInt(30 * word)) - 1n)),
      fc.option(fc.integer({ min: -1e7, max: 1e7 })),
    );
    for (const seed of [1, 2, 3]) {
      const rows = fc.sample(row, { seed, numRuns: 2000 });
      const { paths } = apply(rows.map(([s, d, ms]) => [0, s, d, ms === null ? null : ms * 1000]));
      const hourOf = (ms: number | null) =>
        ms === null ? null : new Date(ms).toISOString().slice(0, 13).replace('T', '-');
      expect(paths!.map(partitionValues)).toEqual(
        rows.map(([s, d, ms]) => [s, d, hourOf(ms)].map((value) => String(value ?? NULL_PARTITION))),
      );
    }
  });

  it('tell apart texts of one hash', () => {
    // Among 300,000 keys, about ten pairs share a 32-bit hash.
    const keys = Buffer.from(Float64Array.from({ length: 300_000 }, (_, index) => Math.sqrt(index)).buffer);
    const table = new BytesIds();
    const ids = Array.from({ length: 300_000 }, (_, index) => table.idOf(keys, 8 * index, 8 * index + 8));
    expect(ids.filter((id, index) => id !== index)).toEqual([]);
  });

  it.each([
    ['', /empty/],
    [NULL_PARTITION, /NULL partition/],
    ['x'.repeat(254), /too long/],
    ['/'.repeat(85), /too long/],
    ['é'.repeat(127), /too long/],
  ])('make dirty a value that would not (%#)', (value, reason) => {
    expect(partitioning('string')([value, 'a'])).toMatchObject({
      paths: ['k=a'],
      dirtyRows: [{ column: 'a', value, reason: expect.stringMatching(reason) }],
    });
  });

  it('number at most 100,000', () => {
    const apply = partitioning('int');
    expect(new Set(apply(Array.from({ length: 100_000 }, (_, value) => value)).paths).size).toBe(100_000);
    expect(() => apply([-1])).toThrow('more than 100,000 partitions');
  });
});
