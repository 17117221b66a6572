import { afterAll, expect, it } from 'vitest';
import { createDatabase } from '../rig/databases.js';
import { deploy, type TestDeployment } from './deployment.js';
import { copyJob, reportOf } from './shop.js';

const ACCOUNTS = 40_000;
const BALANCE = 100;
const HAND_OVERS = 4;

let aws: TestDeployment;
afterAll(() => aws?.close());

it('copies one moment of a PostgreSQL table in four lanes while money moves between its rows', async () => {
  const bank = await createDatabase('postgres');
  await bank.query(`CREATE TABLE accounts (id int PRIMARY KEY, balance int, note text)`);
  await bank.query(
    `INSERT INTO accounts SELECT n, ${BALANCE}, repeat('x', 300) FROM generate_series(1, ${ACCOUNTS}) n`,
  );
  await bank.query('ANALYZE accounts');
  const reader = { class: 'postgres', connection: 'bank', table_name: 'accounts', reader_parallelism_num: 4 };
  aws = await deploy({
    databases: { bank },
    jobs: { accounts: copyJob('accounts', reader) },
    changes: { stepSeconds: 0.001, lake: { databases: ['lake'], prefix: 'raw/sql' } },
  });

  // Money flows from the first lane's rows to the last's, so any two moments mixed give another total.
  let transfers: Promise<unknown> = Promise.resolve();
  const transfer = () =>
    bank.query(
      `UPDATE accounts SET balance = balance + CASE WHEN id < ${ACCOUNTS / 2} THEN -1 ELSE 1 END
       WHERE id IN (1, 5000, 9000, ${ACCOUNTS}, ${ACCOUNTS - 5000}, ${ACCOUNTS - 9000})`,
    );
  let handOvers = 0;
  const handedOver = Promise.withResolvers<void>();
  aws.intercept = async (name, event, call) => {
    // The last lane reads only when the first holder of the snapshot is long gone.
    if (name === 'lane' && event.lane === 3) await handedOver.promise;
    const [result] = await Promise.all([call(), (transfers = transfers.then(transfer))]);
    if (name === 'snapshots' && (result.status === 'done' || ++handOvers === HAND_OVERS))
      handedOver.resolve();
    return result;
  };

  const ended = await aws.run({ job: 'accounts' });

  expect(ended).toMatchObject({ status: 'SUCCEEDED' });
  expect(handOvers).toBeGreaterThanOrEqual(HAND_OVERS);
  const { lanes } = await reportOf(aws, ended.output.runId);
  expect(lanes.map(({ steps }) => steps.length > 1)).toEqual([true, true, true, true]);
  expect(await aws.query('lake.accounts', 'SELECT count(*) AS n, sum(balance)::INT AS total FROM t')).toEqual(
    [{ n: String(ACCOUNTS), total: ACCOUNTS * BALANCE }],
  );
  const [{ copied }] = await aws.query('lake.accounts', 'SELECT min(balance) AS copied FROM t');
  expect((await bank.query('SELECT min(balance) AS now FROM accounts'))[0].now).toBeLessThan(copied);
  expect(aws.denied).toEqual([]);
});
