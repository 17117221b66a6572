// Records the events that binlog.test.ts damages. To record them again, run mysql.servers.ts with RECORD=1.
import { writeFileSync } from 'node:fs';
import { parsePlace } from '../../shared/connectors/mysql/log/marks.js';
import { streamEvents } from '../../shared/connectors/mysql/log/stream.js';
import type { TestDatabase } from '../rig/databases.js';
import { Followed } from './followed.js';

export async function recordBinlog(database: TestDatabase): Promise<void> {
  const { engine, host, port, user, password } = database;
  await database.query(`SET time_zone = '+00:00'; CREATE TABLE t (id int PRIMARY KEY, a decimal(20,3), b datetime(3), c time(2),
    d varchar(300), e enum('x','y'), f set('x','y'), g json, h bit(9), i date, j timestamp NULL, k binary(3)) CHARSET utf8mb4`);
  const followed = await Followed.open(database);
  const insert = (
    id: number,
  ) => `INSERT INTO t VALUES (${id}, -1.5, '2024-02-29 10:00:00.5', '-00:00:00.01', REPEAT('é', 99), 'y', 'x,y',
    JSON_OBJECT('k', JSON_ARRAY(1, 70000, 2.5, 'z', TRUE)), 257, '2024-01-02', '2024-01-02 03:04:05', 'a')`;
  const compress = (flag: number) =>
    `SET ${engine === 'mariadb' ? 'GLOBAL log_bin_compress' : 'binlog_transaction_compression'} = ${flag}`;
  await database.query(`${insert(1)}; BEGIN; UPDATE t SET id = 2; INSERT INTO t (id) VALUES (3); DELETE FROM t WHERE id = 3; COMMIT;
    CREATE INDEX i ON t (a); ${compress(1)}; ${insert(4)}; ${compress(0)}`);
  const [end, events] = [await followed.log.head(), [] as string[]];
  const connection = { tls: { mode: 'auto' }, login: async () => ({ user, password }) };
  const options: any = { reader: { timeoutSeconds: 60 }, connection, endpoint: { host, port } };
  for await (const { bytes, starts, ends, count } of streamEvents(options, parsePlace(followed.mark)))
    for (let event = 0; event < count; event++)
      events.push(bytes.toString('base64', starts[event], ends[event]));
  const { table, mark } = followed;
  const { stamps, ...spec } = table.spec as any;
  const recording = { table: { ...table, spec }, mark, end, events };
  writeFileSync(new URL(`recorded/${engine}.json`, import.meta.url), JSON.stringify(recording));
}
