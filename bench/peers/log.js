// Parses a server's log with the usual Node library, keeps nothing, and prints a line of JSON.
// Arguments: the folder that the libraries are installed in, and the numbers of changes at which timing starts and ends.
import { createRequire } from 'node:module';
import { join } from 'node:path';

const [folder, warmAt, endAt] = process.argv.slice(2);
const load = (name) => import(createRequire(join(folder, 'package.json')).resolve(name));
const { SOURCE_URL: url, SOURCE_SLOT: slot } = process.env;

const seen = { inserts: 0, updates: 0, deletes: 0, idSum: 0 };
const [warmCount, endCount] = [Number(warmAt), Number(endAt)];
let [count, startedMs, startedCpu] = [0];

function take(kind, row) {
  seen[kind]++;
  seen.idSum += Number(row.id);
  if (++count === warmCount) [startedMs, startedCpu] = [performance.now(), process.cpuUsage()];
  if (count !== endCount) return;
  const { user, system } = process.cpuUsage(startedCpu);
  const wallSeconds = (performance.now() - startedMs) / 1000;
  const peakBytes = process.resourceUsage().maxRSS * 1024;
  console.log(JSON.stringify({ wallSeconds, cpuSeconds: (user + system) / 1e6, peakBytes, seen }));
  process.exit();
}

if (url.startsWith('postgres')) {
  const { LogicalReplicationService, PgoutputPlugin } = await load('pg-logical-replication');
  // By default it would answer the server after every message.
  const acknowledge = { auto: false, timeoutSeconds: 0 };
  const service = new LogicalReplicationService({ connectionString: url }, { acknowledge });
  service.on('data', (_, message) => {
    if (message.tag === 'insert') take('inserts', message.new);
    else if (message.tag === 'update') take('updates', message.new);
    else if (message.tag === 'delete') take('deletes', message.key);
  });
  await service.subscribe(new PgoutputPlugin({ protoVersion: 1, publicationNames: [slot] }), slot);
} else {
  const { default: ZongJi } = await load('@vlasky/zongji');
  const { hostname: host, port, username: user, password } = new URL(url);
  const reader = new ZongJi({ host, port: Number(port), user, password });
  const kinds = { writerows: 'inserts', updaterows: 'updates', deleterows: 'deletes' };
  reader.on('binlog', (event) => {
    const kind = kinds[event.getEventName()];
    if (kind) for (const row of event.rows) take(kind, row.after ?? row);
  });
  reader.start({
    serverId: 2,
    filename: 'binlog.000001',
    position: 4,
    includeEvents: ['tablemap', ...Object.keys(kinds)],
  });
}
