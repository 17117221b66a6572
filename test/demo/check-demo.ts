import { join } from 'node:path';
import { expect } from 'vitest';
import { runDemo } from '../../demo/demo.js';
import type { SourceChoice } from '../../demo/sources.js';
import { openStore } from '../../shared/store/open-store.js';
import { builtProgram } from '../cli/sailfan.js';
import { readTable } from '../iceberg/tables.js';
import { scratchFolder } from '../rig/scratch.js';

/** Runs the demo, and checks its lake and its output, which must show `badDate`. */
export async function checkDemo(source: SourceChoice, badDate: string): Promise<void> {
  const folder = scratchFolder();
  const lines: string[] = [];

  await runDemo({ program: await builtProgram(), folder, source, print: (text) => lines.push(text) });

  const store = await openStore(join(folder, 'mirror'));
  const { rows: orders } = await readTable(store, 'shop/orders');
  expect([orders.length, orders.reduce((sum, [id]) => sum + Number(id), 0)]).toEqual([
    99_997,
    (100_001 * 100_002) / 2 - 1001 - 2002 - 3003 - 99_999,
  ]);
  const { rows: customers } = await readTable(store, 'shop/customers');
  expect(customers.map(([, email]) => email)).toEqual(Array(2000).fill(null));

  const shown = lines.join('\n');
  for (const part of ['"job_name": "shop"', '99,997', badDate]) expect(shown).toContain(part);
  const ordersIn = (text: string) =>
    [...text.matchAll(/^ *(\d{5,6}) +([a-z]+) /gm)].map(([, id, status]) => `${id} ${status}`).sort();
  expect(shown.split('Changing the source').map(ordersIn)).toEqual([
    ['100000 shipped', '99997 shipped', '99998 delivered', '99999 paid'],
    ['100000 shipped', '100001 paid', '99997 shipped', '99998 refunded'],
  ]);
}
