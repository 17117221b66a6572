import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { createDatabase, startServer } from '../rig/databases.js';
import { aptProgram } from '../rig/install.js';
import { scratchFolder } from '../rig/scratch.js';
import { copyOf, createOrders, numbersOn } from './shop.js';

const LANE_BYTES = 384e6;

async function runMeasured(copy) {
  const [time, file] = [await aptProgram('time'), join(scratchFolder(), 'peak')];
  const ended = await copy.run({ wrap: (command) => [time, '-q', '-o', file, '-f', '%M', ...command] });
  return { ...ended, peakBytes: 1024 * Number(readFileSync(file, 'utf8')) };
}

describe.each(['mariadb', 'postgres'] as const)('a lane reading %s stays within 384 MB', (engine) => {
  let db;
  beforeAll(async () => void (db = await createDatabase(engine)));
  afterAll(() => db.close());
  const oneLane = { reader_parallelism_num: 1 };
  const text = engine === 'postgres' ? 'TEXT' : 'LONGTEXT';

  it('with 1,000 columns', async () => {
    const numbers = Array.from({ length: 999 }, (_, column) => column);
    await db.query(`
      CREATE TABLE wide (id INT PRIMARY KEY, ${numbers.map((column) => `c${column} INT`)});
      INSERT INTO wide SELECT seq, ${numbers.map((column) => `seq * ${column}`)} FROM ${numbersOn(db, 40_000)}`);
    const copy = copyOf(db, { table: 'wide', reader: oneLane });
    expect((await runMeasured(copy)).peakBytes).toBeLessThan(LANE_BYTES);
    expect(await copy.query('count(*)::INT AS n, max(c998) AS most')).toEqual([
      { n: 40_000, most: 998 * 40_000 },
    ]);
  });

  it('with rows of 20 MB after many small ones, and names a row past the limit', async () => {
    await db.query(`
      CREATE TABLE heavy (id INT PRIMARY KEY, body ${text});
      INSERT INTO heavy SELECT seq, REPEAT(MD5(CONCAT(seq, '')), CASE WHEN seq > 50000 THEN 625000 ELSE 1 END)
        FROM ${numbersOn(db, 50_020)}`);
    const copy = copyOf(db, { table: 'heavy', reader: oneLane });
    expect((await runMeasured(copy)).peakBytes).toBeLessThan(LANE_BYTES);
    const whole = 'count(*) FILTER (body = repeat(md5(id::TEXT), IF(id > 50000, 625000, 1)))::INT AS n';
    expect(await copy.query(whole)).toEqual([{ n: 50_020 }]);

    await db.query("DELETE FROM heavy WHERE id > 10; INSERT INTO heavy VALUES (777, REPEAT('x', 70000000))");
    const { status, json } = await copy.run();
    expect([status, json.error]).toEqual([1, expect.stringMatching(/777/)]);
  });
});

it('a lane that writes 10,000 partitions stays within 384 MB, and writes one file in each', async () => {
  const db = await createDatabase('mariadb');
  onTestFinished(() => db.close());
  await db.query(`
    CREATE TABLE spread (id INT PRIMARY KEY, bucket INT, amount INT);
    INSERT INTO spread SELECT seq, seq % 10000, 1 FROM ${numbersOn(db, 200_000)}`);
  const copy = copyOf(db, { table: 'spread', writer: { partition_by: ['bucket'] } });
  const { json, peakBytes } = await runMeasured(copy);
  expect(peakBytes).toBeLessThan(LANE_BYTES);
  expect(json.tables[0]).toMatchObject({ partitionCount: 10_000, fileCount: 10_000 });
  expect(await copy.query('count(*) FILTER (bucket = id % 10000)::INT AS n')).toEqual([{ n: 200_000 }]);
});

it('a throttled read outlasts the server, which would hang up after a second', async () => {
  const server = await startServer('mariadb', { args: ['--net-write-timeout=1', '--max-statement-time=1'] });
  onTestFinished(() => server.stop());
  const db = await server.createDatabase();
  await db.query('SET max_statement_time = 0');
  await createOrders(db, 120_000);
  const copy = copyOf(db, { common: { reader_transport_channel_speed_record: 30_000 } });
  const { json, stderr } = await copy.run();
  expect(stderr).not.toMatch(/tries again/);
  expect(json.rows.written).toBe(120_000);
  expect(Date.parse(json.endedAt) - Date.parse(json.startedAt)).toBeGreaterThan(3600);
});
