import { beforeAll, beforeEach, describe, expect, it, vi } from 'vitest';
import { SailfanError, TransientError } from '../../../shared/base/errors.js';
import { startSailfan } from '../../cli/sailfan.js';
import { batchOf } from '../../columns/vectors.js';
import { parse, refusal } from '../../job/jobs.js';
import { runThroughMachine } from '../../machine/run-job.js';
import { createCertificates } from '../../rig/certificates.js';
import { freePort } from '../../rig/daemon.js';
import { type RedisServer, startRedis } from '../../rig/redis.js';
import { scratchFolder } from '../../rig/scratch.js';
import { runArgs, runJob, sinkFor, withWriter } from '../job-connectors.js';
import { runLoad, loadOf, type Rows } from '../loads.js';
import { listen } from '../mysql/relay.js';
import { sinkSuite } from '../sink-suite.js';
import { upTo } from '../sources.js';
import { failureOf, requestOf } from '../sql-writers/writers.js';

const PAIR = 'k string, v string';
const TRIPLE = 'k string, f string, v string';
const ALL_STRINGS = `local all = {} for _, key in ipairs(redis.call('KEYS', '*')) do
  all[#all + 1] = {key, redis.call('GET', key)} end return all`;

let redis: RedisServer;
beforeAll(async () => void (redis = await startRedis()));
beforeEach(async () => void (await redis.cli('FLUSHALL')));

const keysOf = (keys: object = {}, { host, port, password } = redis) => ({
  ...{ class: 'redis', redis_host: host, redis_port: port, password, ...keys },
});
const write = async (keys: object, columns: string, rows: Rows, on = redis) =>
  runLoad(await sinkFor(keysOf(keys, on)), requestOf(columns), rows);
const ask = async (...words: string[]) => JSON.parse(await redis.cli('--json', ...words));
const strings = (): Promise<[string, string][]> => ask('EVAL', ALL_STRINGS, '0');
const fake = (count: number) => ({
  ...{ class: 'fake', total_count: count },
  columns: [{ name: 'id', type: 'long', properties: 'unique' }, 'note'],
});

sinkSuite('Redis', { isAtomic: false }, async () => ({
  table: 't',
  open: () => sinkFor(keysOf()),
  rows: async () => (await strings()).map(([key, value]) => [Number(key), value]),
}));

describe('the Redis writer', () => {
  it.each([
    { type: 'string', rows: ['a 1', 'b 2', 'a 3'], read: 'GET a', found: '3' },
    { type: 'set', rows: ['a 1', 'a 2', 'b 5', 'a 1'], read: 'SMEMBERS a', found: ['1', '2'] },
    {
      type: 'hash',
      rows: ['a x 1', 'a y 2', 'b x 5', 'a x 3'],
      read: 'HGETALL a',
      found: { x: '3', y: '2' },
    },
    { type: 'mhash', rows: ['a x 1 y 2', 'b x 5 z 6'], read: 'HGETALL a', found: { x: '1', y: '2' } },
  ])('writes a $type, with and without a ttl', async ({ type, rows, read, found }) => {
    const values = rows.map((row) => row.split(' '));
    const columns = values[0]!.map((_, index) => `c${index} string`).join(', ');
    await write({ redis_data_type: type }, columns, values);
    expect([await ask(...read.split(' ')), await ask('TTL', 'a')]).toEqual([found, -1]);

    await write({ redis_data_type: type, redis_db: 2, ttl: 2, ttl_type: 'HOUR' }, columns, values);
    expect(await ask('-n', '2', ...read.split(' '))).toEqual(found);
    for (const key of 'ab') expect(Math.ceil((await ask('-n', '2', 'TTL', key)) / 3600)).toBe(2);
  });

  it('writes a sorted set with exact scores', async () => {
    const rows = [-Infinity, 5e-324, 0.1, 2 ** 53].map((score, index) => ['a', score, `m${index}`]);
    await write({ redis_data_type: 'sorted_set' }, 'k string, s double, m string', rows);
    const found = (await redis.cli('ZRANGE', 'a', '0', '-1', 'WITHSCORES')).split('\n');
    expect(found.filter((_, at) => at % 2).map((score) => Number(score.replace('inf', 'Infinity')))).toEqual(
      rows.map(([, score]) => score),
    );
  });

  it('writes the exact text of every type', async () => {
    const cases = [
      ['boolean', true, 'true'],
      ['tinyint', -128, '-128'],
      ['smallint', 32767, '32767'],
      ['int', -5, '-5'],
      ['bigint', 2n ** 63n - 1n, '9223372036854775807'],
      ['decimal(38,2)', -(10n ** 37n), `-1${'0'.repeat(35)}.00`],
      ['float', 0.1, '0.1'],
      ['double', NaN, 'NaN'],
      ['date', -1, '1969-12-31'],
      ['timestamp', 1n, '1970-01-01 00:00:00.000001'],
      ['string', '\uFEFFé😀\r\n$1', '\\xef\\xbb\\xbf\\xc3\\xa9\\xf0\\x9f\\x98\\x80\\r\\n$1'],
      ['string', '', ''],
      ['binary', Buffer.of(0, 255), '\\x00\\xff'],
      ['array<int>', [1, null], '[1,null]'],
    ] as const;
    const columns = ['k string', ...cases.flatMap(([type], at) => [`f${at} int`, `v${at} ${type}`])].join(
      ', ',
    );
    await write({ redis_data_type: 'mhash' }, columns, [
      ['a', ...cases.flatMap(([, value], at) => [at, value])],
    ]);

    const printed = await redis.cli('--csv', 'HVALS', 'a');
    expect(printed).toBe(cases.map(([, , text]) => `"${text}"`).join());
  });

  it('writes a large key in many commands, and puts rows with an empty key in "additional_key"', async () => {
    await write(
      { redis_data_type: 'set', additional_key: 'rest' },
      PAIR,
      upTo(5000).map((n) => ['', `${n}`]),
    );
    expect([await ask('SCARD', 'rest'), await ask('DBSIZE')]).toEqual([5000, 1]);
  });

  it.each(['int', 'string'])('joins only the neighbouring rows of the same %s key', async (type) => {
    const keys = upTo(5000).map((n) => 10 + ((n >> 2) % 200));
    const rows = keys.map((key, n) => [type === 'int' ? key : `${key}`, `${key} ${n}`]);
    await write({ redis_data_type: 'set', ttl: 1 }, `k ${type}, v string`, rows);

    for (const key of ['10', '11', '109', '209']) {
      const members = rows.flatMap(([own, member]) => (`${own}` === key ? member : []));
      expect((await ask('SMEMBERS', key)).sort()).toEqual(members.sort());
    }
    expect(await redis.cli('INFO', 'keyspace')).toContain('keys=200,expires=200');
  });

  it('finds NULLs, and scores that are not numbers', async () => {
    const sink = await sinkFor(keysOf({ redis_data_type: 'sorted_set' }));
    const request = requestOf('k string, s double, m string');
    const check = sink.createCheck!(await sink.describe(request), request.fields);
    const dirty = check(
      batchOf(request.fields, [
        ['a', 1, 'x'],
        [null, 1, 'x'],
        ['a', NaN, 'x'],
        ['a', 1, null],
      ]),
    );
    expect(dirty.map(({ row, column }) => [row, column])).toEqual([
      [1, 0],
      [2, 1],
      [3, 2],
    ]);
  });

  it.each([
    [{ ttl: 0 }, /delete each key at once/],
    [{ redis_host: undefined }, /Needs "redis_host"/],
    [{ columns: ['a', 'b', 'c'] }, /takes the columns key, value, in that order, but there are 3/],
    [{ redis_data_type: 'mhash', columns: [{}, {}, {}, {}] }, /any more such pairs/],
  ])('refuses %j', (keys, message) => {
    expect(refusal(() => parse(withWriter(keysOf(keys))))).toMatch(message);
  });

  it('takes a query, which has no name', () => {
    const reader = { table_name: undefined, customized_sql: 'SELECT 1, 2' };
    expect(parse({ ...withWriter(keysOf()), reader }).connectionNames).toEqual(['shop']);
  });
});

describe('faults of Redis', () => {
  it.each([
    { keys: { password: 'hunter2' }, message: /refused the login of "default"/ },
    { keys: { password: undefined }, message: /refused the login/ },
    { keys: { redis_db: 99 }, message: /has no database 99/ },
    { keys: { redis_data_type: 'set' }, message: /WRONGTYPE. A key already holds another data type/ },
    { keys: { user_name: 'narrow', password: 'hunter2' }, message: /NOPERM. The login needs/ },
    { keys: { user_name: 'reader', password: 'hunter2' }, message: /NOPERM. The login needs/ },
  ])('are explained with no value: $message', async ({ keys, message }) => {
    await redis.cli('SET', 'private', '1');
    await redis.cli('ACL', 'SETUSER', 'narrow', 'on', '>hunter2', '+@write', '~public');
    await redis.cli('ACL', 'SETUSER', 'reader', 'on', '>hunter2', '+@read', '~*');
    const error = await failureOf(write(keys, PAIR, [['private', 'private']]));

    expect(error.name).toBe(SailfanError.name);
    expect(error.message).toMatch(message);
    expect(error.message).not.toMatch(/private|hunter2/);
  });

  it('are none for a login that may only write', async () => {
    await redis.cli('ACL', 'SETUSER', 'writer', 'on', '>hunter2', '+@write', '~*');
    await write({ user_name: 'writer', password: 'hunter2' }, PAIR, [['a', '1']]);
    expect(await strings()).toEqual([['a', '1']]);
  });

  it('may pass when the server is down, silent or hangs up', async () => {
    const ports = [await freePort(), await listen(() => {}), await listen((socket) => socket.destroy())];
    const errors = [];
    for (const redis_port of ports)
      errors.push(await failureOf(write({ redis_port, client_timeout_ms: 300 }, PAIR, [])));

    for (const error of errors) expect(error).toBeInstanceOf(TransientError);
    expect(errors.map(({ message }) => message).join()).toMatch(
      /refused the connection.*did not answer in 300 ms.*was lost/,
    );
  });

  it('are seen among many good answers', async () => {
    await redis.cli('SET', '4321', 'text');
    const rows = upTo(9000).map((n) => [`${n}`, 'x']);
    await expect(write({ redis_data_type: 'set' }, PAIR, rows)).rejects.toThrow(/WRONGTYPE/);
  });

  it.each([
    { command: 'KILL TYPE normal', message: /was lost/ },
    { command: 'PAUSE 1500 WRITE', message: /did not answer in 1000 ms/ },
  ])('may pass after the login: CLIENT $command', async ({ command, message }) => {
    const sink = await sinkFor(keysOf({ client_timeout_ms: 1000 }));
    const { load, parts } = await loadOf(sink, requestOf(PAIR), [[['a', '1']]]);
    await redis.cli('CLIENT', ...command.split(' '));
    const error = await failureOf(sink.loadPart(load, parts[0]!, new AbortController().signal));

    expect(error).toBeInstanceOf(TransientError);
    expect(error.message).toMatch(message);
  });

  it('end with the signal while the server is silent', async () => {
    const { load, parts } = await loadOf(await sinkFor(keysOf()), requestOf(PAIR), [[['a', '1']]]);
    const stop = new AbortController();
    const redis_port = await listen((socket) => socket.on('data', () => stop.abort(new Error('Stopped.'))));
    const sink = await sinkFor(keysOf({ redis_port }));
    await expect(sink.loadPart(load, parts[0]!, stop.signal)).rejects.toThrow('Stopped.');
  });

  it('are found by the plan for a replica, a cluster, and the wrong number of columns', async () => {
    const replica = await startRedis(['--replicaof', redis.host, `${await freePort()}`]);
    const cluster = await startRedis(['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`]);

    await expect(write({}, PAIR, [], replica)).rejects.toThrow(/It is a replica/);
    await expect(write({}, PAIR, [], cluster)).rejects.toThrow(/cluster mode/);
    await expect(write({}, TRIPLE, [])).rejects.toThrow(/there are 3 columns/);
  });

  it('include a certificate that is not trusted', async () => {
    const certificates = await createCertificates(scratchFolder());
    const secure = await startRedis([], certificates);

    await expect(write({ tls: 'verify' }, PAIR, [], secure)).rejects.toThrow(/TLS with .* failed/);
    await write({ tls: { ca_file: certificates.caFile } }, PAIR, [['a', '1']], secure);
    expect(await secure.cli('GET', 'a')).toBe('1');
  });
});

describe('a run that writes to Redis', () => {
  it('ends as a whole run does when it is killed and repeated', async () => {
    const job = {
      common: { job_name: 'j' },
      reader: fake(100_000),
      writer: keysOf({ columns: [{ type: 'string' }, {}] }),
    };
    const warehouse = scratchFolder();
    const slow = { ...job, common: { ...job.common, writer_transport_channel_speed_record: 20_000 } };
    const running = await startSailfan(runArgs(slow, warehouse));
    await vi.waitFor(async () => expect(await ask('DBSIZE')).toBeGreaterThan(0), 60_000);
    running.child.kill('SIGKILL');
    await running.ended;
    const some = await strings();

    expect(some.length).toBeLessThan(100_000);
    expect((await runJob(job, warehouse)).rows.written).toBe(100_000);
    const all = new Map(await strings());
    expect(all.size).toBe(100_000);
    expect(some.map(([key]) => [key, all.get(key)])).toEqual(some);
  });

  it('goes through the state machine', async () => {
    const { host, port, password } = redis;
    const job = { reader: fake(300), writer: { class: 'redis', connection: 'cache' } };
    const report = await runThroughMachine(job, { cache: { host, port, password } });
    expect([report.error, await ask('DBSIZE')]).toEqual([undefined, 300]);
  });
});
