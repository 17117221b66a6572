import { describe, expect, it } from 'vitest';
import type { ColumnType } from '../../shared/columns/types.js';
import type { Value } from '../columns/vectors.js';
import { duckdb } from '../rig/readers.js';
import { writeFile } from './files.js';

const STRING: ColumnType = { kind: 'string' };
const DOUBLE: ColumnType = { kind: 'double' };
const A = (count: number) => 'a'.repeat(count);
const TOP = '\u{10ffff}'.repeat(20);

interface Case {
  name: string;
  type: ColumnType;
  values: Value[];
  /** The values in SQL, if they are not text. */
  literals?: string[];
  bounds: [string | null, string | null];
}

const CASES: Case[] = [
  {
    name: 'long strings that differ in their last byte',
    type: STRING,
    values: [`${A(99)}x`, `${A(99)}y`],
    bounds: [A(64), `${A(63)}b`],
  },
  { name: 'text outside ASCII', type: STRING, values: ['é', 'z'], bounds: ['z', 'é'] },
  { name: 'a character across the cut', type: STRING, values: [`${A(63)}é`], bounds: [A(63), `${A(62)}b`] },
  { name: 'text that cannot be rounded up', type: STRING, values: ['a', TOP], bounds: [null, null] },
  {
    name: 'bytes that cannot be rounded up',
    type: { kind: 'binary' },
    values: [Buffer.alloc(100, 0xff)],
    literals: [`unhex('${'ff'.repeat(100)}')`],
    bounds: [null, null],
  },
  {
    name: 'wide decimals of both signs',
    type: { kind: 'decimal', precision: 30, scale: 2 },
    values: [100n, -100n],
    literals: ['1', '-1'],
    bounds: ['-1.00', '1.00'],
  },
  {
    name: 'integers that differ in bit 31',
    type: { kind: 'bigint' },
    values: [2n ** 31n, 1n, -1n],
    literals: ['2147483648', '1', '-1'],
    bounds: ['-1', '2147483648'],
  },
  { name: 'NaN', type: DOUBLE, values: [3, NaN], literals: ['3', `'NaN'::DOUBLE`], bounds: [null, null] },
  { name: 'zero', type: DOUBLE, values: [0], literals: [`'-0'::DOUBLE`], bounds: ['-0.0', '0.0'] },
  { name: 'negative zero', type: DOUBLE, values: [-0], literals: ['0'], bounds: ['-0.0', '0.0'] },
];

describe.each([
  { encoding: 'PLAIN', copies: 1 },
  { encoding: 'a dictionary', copies: 50 },
])('statistics, with $encoding', ({ copies }) => {
  it.each(CASES)('hide no row of $name', async ({ type, values, literals, bounds }) => {
    const rows = [...values, null].flatMap((value) => Array.from({ length: copies }, () => [value]));
    const path = await writeFile([{ name: 'v', type }], rows);

    const [stats] = await duckdb(`FROM parquet_metadata('${path}')`);
    expect([stats!.stats_min_value, stats!.stats_max_value]).toEqual(bounds);
    expect(stats!.stats_null_count).toBe(String(copies));
    for (const literal of literals ?? values.map((value) => `'${value}'`)) {
      expect(await duckdb(`SELECT count(*)::INT AS n FROM '${path}' WHERE v = ${literal}`)).toEqual([
        { n: copies },
      ]);
    }
  });
});
