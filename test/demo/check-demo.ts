import { join } from 'node:path';
import { expect } from 'vitest';
import { runDemo } from '../../demo/demo.js';
import type { SourceChoice } from '../../demo/sources.js';
import { builtProgram } from '../cli/sailfan.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

/** Runs the demo, and checks its lake and its output, which must show `badDate`. */
export async function checkDemo(source: SourceChoice, badDate: string): Promise<void> {
  const folder = scratchFolder();
  const lines: string[] = [];

  await runDemo({ program: await builtProgram(), folder, source, print: (text) => lines.push(text) });

  const files = (table: string) => `'${join(folder, 'lake', 'shop', table)}/*.parquet'`;
  expect(await duckdb(`SELECT count(*) AS n, sum(id) AS ids FROM ${files('orders')}`)).toEqual([
    { n: '99997', ids: String((100_000 * 100_001) / 2 - 1001 - 2002 - 3003) },
  ]);
  expect(await duckdb(`SELECT count(*) AS n, count(email) AS emails FROM ${files('customers')}`)).toEqual([
    { n: '2000', emails: '0' },
  ]);
  const shown = lines.join('\n');
  for (const part of ['"job_name": "shop"', '99,997', badDate, join(folder, 'lake')])
    expect(shown).toContain(part);
  expect(shown).toMatch(/^Türkiye +14\d{3} +\d+\.\d\d$/m);
}
