import { expect } from 'vitest';
import type { SharedTable } from './shared-table.js';

/** A column's type in PostgreSQL, and its values in two rows. Each is a literal there and in both engines. */
export type Sample = [type: string, first: string, second: string];

export const EVERY_TYPE: Record<string, Sample> = {
  flag: ['BOOLEAN', 'true', 'false'],
  small: ['SMALLINT', '-32768', '32767'],
  whole: ['INT', '-2147483648', '2147483647'],
  big: ['BIGINT', '-9223372036854775807', '9007199254740993'],
  single: ['REAL', 'CAST(0.1 AS REAL)', "CAST('-1.5e30' AS REAL)"],
  wide: ['DOUBLE PRECISION', '5e-300', '0.30000000000000004e0'],
  price: ['DECIMAL(9,2)', '-9999999.99', '0.01'],
  amount: ['DECIMAL(18,4)', '-99999999999999.9999', '1.2800'],
  exact: ['DECIMAL(38,10)', `-${'9'.repeat(28)}.0000000001`, '1.0000000000'],
  born: ['DATE', "DATE '1000-01-01'", "DATE '9999-12-31'"],
  clock: ['TIMESTAMP', "TIMESTAMP '1969-12-31 23:59:59.999999'", "TIMESTAMP '9999-12-31 23:59:59'"],
  instant: [
    'TIMESTAMPTZ',
    "TIMESTAMP '2024-02-29 13:00:00.000001 UTC'",
    "TIMESTAMP '1970-01-01 00:00:00 UTC'",
  ],
  note: ['TEXT', `'${'é😀'.repeat(100)}'`, "''"],
  bytes: ['BYTEA', "X'00FF'", "X''"],
};

/** Rows 1 and 2 have the samples, and row 3 has NULL. */
export function tableOf(samples: Record<string, Sample>): string {
  const columns = Object.entries(samples);
  const inPostgres = (literal: string) =>
    literal.replace(/^X'/, "'\\x").replace(/^TIMESTAMP(?=.*UTC)/, 'TIMESTAMPTZ');
  const row = (id: 1 | 2) => `(${id}, ${columns.map(([, sample]) => inPostgres(sample[id]))})`;
  return `CREATE TABLE orders (id INT PRIMARY KEY, ${columns.map(([name, [type]]) => `${name} ${type}`)});
    INSERT INTO orders VALUES ${row(1)}, ${row(2)}; INSERT INTO orders VALUES (3)`;
}

export const EVERY_TYPE_TABLE = `${tableOf(EVERY_TYPE)};
  ALTER TABLE orders ADD numbers BIGINT[];
  UPDATE orders SET numbers = CASE id WHEN 1 THEN '{7,NULL}'::BIGINT[] WHEN 2 THEN '{}' END`;

/** The engine compares each value with its own reading of the literal. */
export async function expectEveryType(table: SharedTable, rowCount = 3): Promise<void> {
  const columns = Object.entries(EVERY_TYPE);
  const rowsMatched = columns.map(
    ([name, [, first, second]]) =>
      `CASE WHEN ${name} = ${first} THEN 1 WHEN ${name} = ${second} THEN 2 WHEN ${name} IS NULL THEN 3 END AS ${name}`,
  );
  const lastCells = [[7, null], [], null].slice(0, rowCount);
  expect(await table.select(`${rowsMatched}, numbers`)).toEqual(
    lastCells.map((list, at) => [...columns.map(() => at + 1), list]),
  );
}
