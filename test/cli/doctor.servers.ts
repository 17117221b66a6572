import { expect, it } from 'vitest';
import { listen } from '../connectors/mysql/relay.js';
import { LOOPBACK } from '../rig/daemon.js';
import { scratchFolder } from '../rig/scratch.js';
import { sailfan, writeJob } from './sailfan.js';
import { expectStatus } from './shop.js';

it("asks a writer's or a reader's silent metastore once, and briefly", async () => {
  let connectionCount = 0;
  const port = await listen(() => void connectionCount++);
  const lake = { class: 'hive', db_name: 'lake', table_name: 'ids' };
  const silent = { ...lake, metastore_properties: { 'hive.metastore.uris': `thrift://${LOOPBACK}:${port}` } };
  const fake = { class: 'fake', total_count: 1, columns: [{ name: 'id', type: 'long' }] };
  const jobs = [
    { reader: fake, writer: silent },
    { reader: silent, writer: { class: 'print' } },
  ];

  const ended = await Promise.all(
    jobs.map((job) => sailfan(['doctor', writeJob(job), '--warehouse', scratchFolder()])),
  );

  for (const each of ended) expect(expectStatus(each, 1).stdout).toContain('sent nothing for 10 seconds');
  expect(connectionCount).toBe(2);
});
