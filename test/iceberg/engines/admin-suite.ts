import { expect, it } from 'vitest';
import { findRollbacks, rollBack } from '../../../shared/operations/rollback.js';
import { verifyJob } from '../../../shared/operations/verify/verify.js';
import { erase, md5 } from '../../engine/forgetting.js';
import { ordersTable, type Partner, type SharedTable } from './shared-table.js';

async function undoLastRun(table: SharedTable): Promise<void> {
  const services = table.services();
  for (const each of await findRollbacks({ job: table.job() }, services)) await rollBack(each, services);
}

const verify = async (table: SharedTable) => (await verifyJob({ job: table.job() }, table.services())).status;

/** What an engine must make of the commits of `rollback`, `erase` and a new mask, and they of its commits. */
export function adminSuite(partner: Partner): void {
  it('keeps the files that a rollback brought back when it expires the snapshots', async () => {
    const table = await ordersTable(partner, { writer: { rewrite_threshold: 0 } });
    const earlier = await table.select('*');
    await table.change(1);
    await table.run();
    await undoLastRun(table);

    await table.execute(partner.expire);
    expect(await table.select('*')).toEqual(earlier);
    await table.run();
    await table.expectSourceRows();
  });

  it('has its delete seen by verify, respected by rollback and kept by an erase', async () => {
    const table = await ordersTable(partner);
    await table.change(1);
    await table.run();
    expect(await verify(table)).toBe('equal');
    await table.execute((name) => [`DELETE FROM ${name} WHERE id = 5`]);
    expect(await verify(table)).toBe('different');
    await expect(undoLastRun(table)).rejects.toThrow('Another engine has written');

    await table.db.query('DELETE FROM orders WHERE id IN (5, 6)');
    await erase(table.job(), 'id = 6', (body) => body(table.services()));
    await table.expectSourceRows();
    expect((await table.open()).metadata.snapshots).toHaveLength(1);
  });

  it.each(['note', 'kind'])('reads and compacts a history after a new mask on %s', async (column) => {
    const table = await ordersTable(partner, {
      reader: { incremental: { column: 'revision', deletes: false } },
      writer: { partition_by: 'kind', rewrite_threshold: 1 },
    });
    await table.change(1);
    await table.run();
    await table.change(2);
    table.keys.reader.mask = { [column]: 'md5' };
    await table.run();

    const expected = (await table.sourceRows(column)).map(([value]) => [md5(value as string)]);
    expect(await table.select(column)).toEqual(expected);
    await table.change(3);
    await table.run();
    await table.execute(partner.compact);
    expect(await table.select('count(*)', `WHERE ${column} = '${expected[0][0]}'`)).not.toEqual([[0]]);
    expect(await verify(table)).toBe('equal');
  });
}
