import { randomBytes } from 'node:crypto';
import { LambdaClient } from '@aws-sdk/client-lambda';
import { expect, it, onTestFinished, vi } from 'vitest';
import { operate, packReply } from '../../shared/aws/deployment.js';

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

it.each(['ResourceNotReadyException', 'ResourceConflictException'])(
  "does not blame the caller's rights for %s",
  async (name) => {
    const send = vi
      .spyOn(LambdaClient.prototype, 'send')
      .mockRejectedValue(Object.assign(new Error(), { name }));
    onTestFinished(() => send.mockRestore());

    await expect(operate('prod', 'describe', {})).rejects.toThrow(/is waking .* Try again in a few minutes/);
  },
);
