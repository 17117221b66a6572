import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parquetReadObjects } from 'hyparquet';
import { describe, expect, it } from 'vitest';
import type { Value } from '../columns/vectors.js';
import { readRows, writeRows } from './files.js';
import { leafType, tables, textOf } from './random-tables.js';

describe('random tables', () => {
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
});
