import { describe, expect, it } from 'vitest';
import { timeOfMark } from '../../shared/base/marks.js';
import { FingerprintSet } from '../../shared/engine/overlap/fingerprint-set.js';
import { Fingerprinter } from '../../shared/engine/overlap/fingerprints.js';
import { batchOf } from '../columns/vectors.js';

describe('a mark that is a time', () => {
  it.each([
    { mark: '2024-01-01 00:02:00.25', value: 1704067320250000, before: '2023-12-31 23:56:59' },
    { mark: '2024-01-01 10:00:00+00', value: 1704103200000000, before: '2024-01-01 09:54:59' },
    { mark: '2024-03-01', value: 19783, before: '2024-02-29' },
    { mark: '1704103200', value: 1704103200, before: '1704102899' },
    { mark: '1704103200000', value: 1704103200000, before: '1704102899999' },
  ])('has 5 minutes before $mark above $before', ({ mark, value, before }) => {
    expect([timeOfMark(mark)!.value, timeOfMark(mark)!.before(300)]).toEqual([value, before]);
  });

  it.each(['42', '17041032000', '-infinity', '0001-01-01 00:00:00', '2024-05-00'])('is not %s', (mark) => {
    expect(timeOfMark(mark)).toBeUndefined();
  });
});

it.each([
  { where: 'in memory', partSize: 1e6 },
  { where: 'on disk', partSize: 1500 },
])('a set of fingerprints $where counts each of its copies', async ({ partSize }) => {
  const wordsOf = (n: number) =>
    [Math.imul(n, 0x9e3779b1), Math.imul(n ^ (n >> 3), 0x85ebca6b) >> 1] as const;
  const numbers = Array.from({ length: 9000 }, (_, n) => n);
  async function* chunks() {
    yield Int32Array.from(numbers.flatMap(wordsOf));
    yield Int32Array.from(Array(3000).fill(7).flatMap(wordsOf));
  }
  const set = await FingerprintSet.of(chunks(), 12_000, partSize);

  expect(numbers.filter((n) => set.has(...wordsOf(n + 9000)))).toEqual([]);
  expect(numbers.filter((n) => !set.take(...wordsOf(n)))).toEqual([]);
  expect(numbers.filter((n) => !set.has(...wordsOf(n)))).toEqual([]);
  expect(numbers.filter((n) => set.take(...wordsOf(n)))).toEqual([7]);
  expect(numbers.filter((n) => set.has(...wordsOf(n)))).toEqual([7]);
  expect(numbers.filter(() => set.take(...wordsOf(7)))).toHaveLength(2999);
  set.close();
});

// Warehouses hold fingerprints. If these changed, the next run would copy every row of an overlap again.
it.each(['int', 'bigint'])('keeps the fingerprint of a row whose time is an %s', (kind) => {
  const flows = [
    { name: 'id', type: { kind: 'bigint' } },
    { name: 'code', type: { kind: 'string' } },
    { name: 'at', type: { kind } },
  ];
  const { columns } = batchOf(flows, [[1n, 'abcde', kind === 'int' ? 1704103200 : 1704103200n]]);
  const fingerprinter = new Fingerprinter({ columns: ['code', 'id'] }, 2, { flows }, undefined);
  const { low, high } = fingerprinter.ofRows({ columns, rows: Int32Array.of(0), count: 1 });
  expect([low[0], high[0]]).toEqual([-280221081, -749824715]);
});
