import { expect, it } from 'vitest';
import { parseTableLabel } from '../../shared/store/paths.js';
import { LAYOUTS, World } from '../engine/world.js';
import { lakeSuite } from './lake-suite.js';

for (const layout of LAYOUTS) lakeSuite(layout.name, () => new World(layout));

it.each([
  ['lake.orders', { database: 'lake', table: 'orders' }],
  ['my-lake.größe', { database: 'my-lake', table: 'größe' }],
  ['lake._注文', { database: 'lake', table: '_注文' }],
  ...['../a.b', 'a.b/../c', 'a.b.c', 'a.', '.b', 'orders', 'a.b\n'].map((label) => [label, undefined]),
])('reads the label %j', (label, name) => {
  expect(parseTableLabel(label as string)).toEqual(name);
});
