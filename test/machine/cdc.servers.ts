import { afterAll, expect, it } from 'vitest';
import { operate } from '../../shared/aws/deployment.js';
import { startLoggingServer } from '../cdc/mirror.js';
import { useAws } from '../rig/aws.js';
import { pyiceberg } from '../rig/iceberg.js';
import { deploy, type TestDeployment } from './deployment.js';

let aws: TestDeployment, server;
afterAll(() => Promise.all([aws?.close(), server?.stop()]));

it('mirrors PostgreSQL from its log, one firing at a time, with alarms on the lag and the WAL', async () => {
  server = await startLoggingServer('postgres');
  const shop = await server.createDatabase();
  await shop.query('CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2)');
  const job = {
    common: { job_name: 'shop', schedule: 'rate(5 minutes)' },
    reader: { class: 'postgres', connection: 'shop', tables: ['*'], cdc: true },
    writer: { class: 'iceberg', db_name: 'lake' },
  };
  const moto = await useAws();
  aws = await deploy({ databases: { shop }, jobs: { shop: { job } } });
  const fire = (minute: number) =>
    aws.run({ job: 'shop', trigger: 'schedule', at: `2026-03-01T10:${minute}:00Z` });
  const catalog = {
    type: 'glue',
    'glue.endpoint': moto.endpoint,
    'glue.region': process.env.AWS_REGION,
  };
  const ids = async () => (await pyiceberg('lake.orders', { catalog })).rows.map(({ id }) => id).sort();

  expect(await fire(10)).toMatchObject({ status: 'SUCCEEDED' });
  await shop.query('UPDATE orders SET id = 3 WHERE id = 1');
  let overlapping;
  aws.intercept = async (name, _event, call) => {
    if (name === 'lane') await (overlapping ??= fire(20));
    return call();
  };
  const { output } = await fire(15);

  expect(output).toMatchObject({ rows: { inserted: 1, deleted: 1 } });
  expect(output.log.lagMs).toBeGreaterThan(0);
  expect((await overlapping).output).toEqual({ status: 'duplicate', duplicateOf: output.runId });
  expect(await ids()).toEqual(['2', '3']);
  expect(await operate(aws.name, 'dropSlots', { job: 'shop', isTrial: false })).toHaveLength(2);
  expect(aws.denied).toEqual([]);
  expect(aws.stack.all('CloudWatch::Alarm').map(({ Properties }) => Properties.MetricName)).toEqual(
    expect.arrayContaining(['LogLagSeconds', 'LogHeldBytes']),
  );
});
