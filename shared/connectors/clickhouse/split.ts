import type { Split } from '../../contracts/source.js';
import { type KeyRange, quantiles, rangeConditions, splitsBetween } from '../sql/key-range.js';
import { whereAll } from '../sql/sql-text.js';
import type { Client } from './client.js';
import type { TableSpec } from './describe.js';
import { quoteName } from './quote.js';
import { shapeOf, withoutZone } from './types.js';

const SAMPLES_PER_SPLIT = 100;

export type KeyColumn = { readonly name: string; readonly typeName: string };

/** SQL from a key's value to text that no zone or encoding can change, and back. */
const KEY_FORMS: readonly (readonly [type: RegExp, toText: string, fromText: string])[] = [
  [/^U?Int(8|16|32|64)$/, 'toString(?)', '?'],
  [/^Date$/, 'toString(toUInt16(?))', 'toDate(toUInt16(?))'],
  [/^DateTime$/, 'toString(toUInt32(?))', 'toDateTime(?)'],
  [/^String$/, 'hex(?)', "unhex('?')"],
];

function formOf(typeName: string) {
  const shape = shapeOf(typeName);
  return shape?.isArray === false
    ? KEY_FORMS.find(([type]) => type.test(withoutZone(shape.scalarName)))
    : undefined;
}

export function canSplitOn(typeName: string): boolean {
  return formOf(typeName) !== undefined;
}

/** Cuts at the keys of a random sample, which the server orders. */
export async function splitTable(
  client: Client,
  { from, filter, key }: TableSpec,
  wanted: number,
): Promise<Split<KeyRange>[]> {
  const names = key.map(({ name }) => name);
  if (wanted < 2 || key.length === 0) return splitsBetween(names, []);
  const columns = names.map(quoteName);
  const texts = key.map(({ typeName }, place) => formOf(typeName)![1].replace('?', () => columns[place]!));
  const where = whereAll([filter, ...columns.map((column) => `${column} IS NOT NULL`)]);
  const sample = await client.rows(
    `SELECT ${texts.join()} FROM (SELECT ${columns.join()} FROM ${from}${where}
      ORDER BY rand() LIMIT ${wanted * SAMPLES_PER_SPLIT}) ORDER BY ${columns.join()}`,
  );
  return splitsBetween(names, quantiles(sample, wanted));
}

export function selectSql({ from, filter, columns, key }: TableSpec, range: KeyRange): string {
  const parts = key.map(({ name, typeName }) => ({
    isNull: `${quoteName(name)} IS NULL`,
    isNotNull: `${quoteName(name)} IS NOT NULL`,
    nulls: shapeOf(typeName)!.isNullable ? ('first' as const) : undefined,
    // Old servers make NULL of "NULL OR 1", so no comparison may be NULL.
    compare(comparison: string, value: string) {
      const condition = `${quoteName(name)} ${comparison} ${formOf(typeName)![2].replace('?', value)}`;
      return this.nulls ? `ifNull(${condition}, 0)` : condition;
    },
  }));
  const where = whereAll([filter, ...rangeConditions(parts, range)]);
  return `SELECT ${columns.map(({ sql }) => sql).join(', ')} FROM ${from}${where}`;
}
