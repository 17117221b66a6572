import { randomBytes } from 'node:crypto';
import { expect, it } from 'vitest';
import { packReply } from '../../shared/aws/deployment.js';

const LAMBDA_REPLY_BYTES = 6 * 2 ** 20;

it('fits the plan of thousands of tables in a reply, and refuses by name what cannot fit', () => {
  const columnsOf = (table: number) =>
    Array.from({ length: 50 }, (_, column) => ({
      source: `column_${table}_${column}`,
      sourceType: 'varchar(255)',
      type: 'string',
    }));
  const plan = Array.from({ length: 2000 }, (_, table) => ({
    name: `lake.table_${table}`,
    columns: columnsOf(table),
  }));

  expect(JSON.stringify(plan).length).toBeGreaterThan(LAMBDA_REPLY_BYTES);
  expect(JSON.stringify(packReply(plan)).length).toBeLessThan(LAMBDA_REPLY_BYTES);
  expect(() => packReply(randomBytes(5e6).toString('base64'))).toThrow(/Lambda can return 6 MB/);
});
