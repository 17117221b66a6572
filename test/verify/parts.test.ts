import { describe, expect, it } from 'vitest';
import { RecordGroups, RowSet } from '../../shared/operations/verify/records.js';
import { findOlderRows } from '../../shared/operations/verify/versions.js';
import { withoutClock } from '../../shared/operations/verify/whole-partitions.js';
import { batchOf } from '../columns/vectors.js';
import { ID, TEXT } from '../engine/memory-source.js';

describe('older versions', () => {
  const VERSION = { name: 'version', type: { kind: 'bigint' } };
  const fields = [ID, VERSION, TEXT('note')];
  const path = Buffer.alloc(0);

  // Each row has the same key and is a commit of its own.
  it.each([
    {
      name: 'go by the column before the commit',
      rows: [
        [2n, 'a'],
        [1n, 'b'],
      ],
      older: [1],
    },
    {
      name: 'go by the commit if the column is equal',
      rows: [
        [1n, 'b'],
        [1n, 'a'],
        [1n, 'c'],
      ],
      older: [0, 1],
    },
    {
      name: 'are ordered in all 64 bits',
      rows: [
        [2n ** 31n, 'a'],
        [5n, 'b'],
        [-(2n ** 40n), 'c'],
      ],
      older: [1, 2],
    },
    {
      name: 'include NULL',
      rows: [
        [-1n, 'a'],
        [null, 'b'],
      ],
      older: [1],
    },
    {
      name: 'do not include a repeat of the newest',
      rows: [
        [1n, 'a'],
        [1n, 'a'],
      ],
      older: [],
    },
    {
      name: 'do not include a repeat of an older one',
      rows: [
        [1n, 'a'],
        [1n, 'a'],
        [2n, 'b'],
      ],
      older: [0],
    },
  ])('$name', async ({ rows, older }) => {
    const found = await findOlderRows({
      ...{ fields, keyFields: [ID], keyLevels: [], versionField: VERSION },
      async *lake(columns) {
        for (const [at, row] of rows.entries()) {
          const batch = batchOf(columns, [[7, ...row].slice(0, columns.length)]);
          yield { batch, partitionOf: () => path, firstRow: at, rank: at, isOwn: true };
        }
      },
    });
    expect([...rows.keys()].filter((row) => found.older.has(row))).toEqual(older);
  });
});

describe('records on disk', () => {
  it.each([50, 1_000_000])('are grouped by hash when %i fit in memory', (mostHeld) => {
    const groups = new RecordGroups(3, mostHeld);
    for (let n = 0; n < 200_000; n++) groups.add(Int32Array.of(n % 150_000, n % 150_000, n));
    const pairs = [];
    groups.visit((records, starts) =>
      pairs.push(starts.map((start) => records[start + 2]).sort((a, b) => a - b)),
    );
    expect(pairs.sort(([a], [b]) => a - b)).toEqual(
      Array.from({ length: 50_000 }, (_, n) => [n, n + 150_000]),
    );
  });

  it('refuse a group that does not fit', () => {
    const groups = new RecordGroups(2, 3);
    for (let n = 0; n < 4; n++) groups.add(Int32Array.of(1, 1));
    expect(() => groups.visit(() => {})).toThrow('more than 3 times');
    groups.close();
  });

  it('hold row numbers past 32 bits', () => {
    const rows = new RowSet();
    for (let n = 5000; n > 0; n--) rows.add(2 ** 33 + 2 * n);
    rows.add(3);
    const asked = [2, 3, 2 ** 27 + 3, 2 ** 33 + 2, 2 ** 33 + 3, 2 ** 33 + 10_000];
    expect(asked.filter((row) => rows.has(row))).toEqual([3, 2 ** 33 + 2, 2 ** 33 + 10_000]);
    rows.close();
  });
});

describe('a filter without the clock', () => {
  it.each([
    ['t >= NOW() - INTERVAL 3 DAY', undefined],
    ['a = 0 AND t > now() and b = 1', 'a = 0 AND b = 1'],
    ['t BETWEEN now() - 3 AND cutoff AND a BETWEEN 1 AND 2', 'a BETWEEN 1 AND 2'],
    ["a = 'x and y' AND (b OR c) AND (d AND t > now())", "a = 'x and y' AND (b OR c)"],
    ['CASE WHEN a AND t > now() THEN 1 END = 1 AND b', 'b'],
    ['a AND t > now() OR b', undefined],
  ])('of %s is %s', (filter, expected) => {
    expect(withoutClock([filter])?.join('').trim()).toBe(expected);
  });

  it('keeps quoted variables apart from the SQL', () => {
    expect(withoutClock(['c = ', { text: 'a AND now()' }, ' AND t > now()'])).toEqual([
      'c = ',
      { text: 'a AND now()' },
      ' ',
    ]);
  });
});
