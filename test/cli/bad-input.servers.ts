import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { useAws } from '../rig/aws.js';
import { scratchFolder } from '../rig/scratch.js';
import { PASSWORD } from '../rig/sessions.js';
import type { Ended, Options } from './sailfan.js';
import { contentsOf, expectStatus, filesUnder, type JobParts, useShop } from './shop.js';

const WRONG_PASSWORD = 'N0t-the-kettle-17';

const shop = useShop();
const earlier = scratchFolder();
let table: string;

/** A job with its login written out, so that there is a password to leak. */
function job({ reader, ...parts }: JobParts = {}, port = shop.database.port): string {
  const { host, user, password, database } = shop.database;
  const login = { user_name: user, password, connections: [{ slaves: [{ host, port }] }] };
  return shop.job(table, {
    ...parts,
    reader: { connection: undefined, db_name: database, ...login, ...reader },
  });
}

function copyOfEarlier(): string {
  const warehouse = scratchFolder();
  cpSync(earlier, warehouse, { recursive: true });
  return warehouse;
}

function run(jobFile: string, warehouse: string, options?: Options): Promise<Ended> {
  return shop.sailfan(['run', jobFile, '--warehouse', warehouse, '--json'], options);
}

function expectFailure(ended: Ended, status: number, cause: RegExp): void {
  const { json, stdout, stderr } = expectStatus(ended, status);
  expect(stderr).toMatch(cause);
  expect(stdout + stderr).not.toContain(WRONG_PASSWORD);
  expect(json).toMatchObject({
    status: 'failed',
    runId: expect.any(String),
    rows: { read: expect.any(Number), written: expect.any(Number), dirty: 0 },
    parallelism: { reader: expect.any(Number), writer: expect.any(Number) },
    tables: expect.any(Array),
    error: expect.stringMatching(cause),
  });
}

function expectUntouched(warehouse: string): void {
  expect(contentsOf(warehouse, 'lake')).toEqual(contentsOf(earlier, 'lake'));
  const leaks = filesUnder(warehouse).filter((file) =>
    [PASSWORD, WRONG_PASSWORD].some((password) => readFileSync(file).includes(password)),
  );
  expect(leaks).toEqual([]);
}

beforeAll(async () => {
  table = await shop.createOrders(10);
  expectStatus(await run(job(), earlier), 0);
  await shop.database.query(`INSERT INTO ${table} (id, name) SELECT seq, MD5(seq) FROM seq_11_to_60000`);
});

describe('bad input ends with its cause, and leaves the lake as it was', () => {
  it.each([
    {
      name: 'a wrong key',
      reader: { splitt_pk: 'id' },
      status: 2,
      cause: /job\.json:\d+.*splitt_pk.*split_pk/,
    },
    { name: 'a missing table', reader: { table_name: 'ordres' }, status: 2, cause: /ordres/ },
    { name: 'a missing database', reader: { db_name: 'nowhere' }, status: 2, cause: /nowhere/ },
    { name: 'a missing column', reader: { columns: [{ name: 'nmae' }] }, status: 2, cause: /nmae/ },
    { name: 'a filter on a missing column', reader: { filter: 'nmae > 1' }, status: 2, cause: /nmae/ },
    { name: 'a variable with no value', reader: { filter: 'id > ${low}' }, status: 2, cause: /low/ },
    { name: 'a refused login', reader: { password: WRONG_PASSWORD }, status: 1, cause: /login|denied/i },
  ])('$name: exit $status', async ({ reader, status, cause }) => {
    const warehouse = copyOfEarlier();
    expectFailure(await run(job({ reader }), warehouse), status, cause);
    expectUntouched(warehouse);
  });

  it('an unreachable host', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const { port } = server.address() as AddressInfo;
    await once(server.close(), 'close');
    const [jobFile, warehouse] = [job({}, port), copyOfEarlier()];

    const ended = await run(jobFile, warehouse);
    expectFailure(ended, 1, new RegExp(`127.0.0.1:${port}`));
    expect(ended.stderr).toContain('the earlier data is untouched');
    expect(ended.stderr).toContain(`sailfan doctor ${jobFile} --warehouse ${warehouse}`);
    expectUntouched(warehouse);
  });

  it('a connection that is not defined', async () => {
    const warehouse = copyOfEarlier();
    const env = { SAILFAN_CONNECTION_SHOP: undefined };
    expectFailure(await run(shop.job(table), warehouse, { env }), 2, /SAILFAN_CONNECTION_SHOP/);
    expectUntouched(warehouse);
  });

  it('a warehouse that cannot be written', async () => {
    // Permissions do not hold root back, but a file where a folder should be does.
    const warehouse = copyOfEarlier();
    rmSync(join(warehouse, '.sailfan'), { recursive: true });
    writeFileSync(join(warehouse, '.sailfan'), '');
    expectFailure(await run(job(), warehouse), 1, new RegExp(warehouse));
    expectUntouched(warehouse);
  });

  it('a bucket that does not exist', async () => {
    await useAws();
    expectFailure(await run(job(), 's3://no-such-bucket'), 1, /no-such-bucket/);
  });

  it.each([1, 4])('a full disk, with %i lanes', async (lanes) => {
    const warehouse = copyOfEarlier();
    const jobFile = job({
      reader: { reader_parallelism_num: lanes },
      writer: { writer_parallelism_num: lanes },
    });
    const { wrap, cause } = smallDisk(warehouse);

    const ended = await run(jobFile, warehouse, { wrap });
    expectFailure(ended, 1, cause);
    expect(ended.stderr).toContain('the earlier data is untouched');
    expectUntouched(warehouse);
    expectStatus(await run(jobFile, warehouse), 0);
  });

  it.each([
    {
      name: 'a job file that is not there',
      args: ['nowhere.json', '--warehouse', '.'],
      cause: /nowhere\.json/,
    },
    { name: 'an unknown option', args: ['job.json', '--warehose', '.'], cause: /--warehose.*--warehouse/s },
    { name: 'no job', args: ['--warehouse', '.'], cause: /Name a job file/ },
  ])('$name: exit 2', async ({ args, cause }) => {
    expectFailure(await shop.sailfan(['run', ...args, '--json'], { cwd: scratchFolder() }), 2, cause);
  });
});

/** Puts a folder on a disk of 300 kB for one command, or limits its files where mounting is not allowed. */
function smallDisk(folder: string): { wrap: Options['wrap']; cause: RegExp } {
  const unshare = ['unshare', '--map-root-user', '--mount'] as const;
  const mount = 'mount -t tmpfs -o size=300k small "$0"';
  if (spawnSync(unshare[0], [...unshare.slice(1), 'sh', '-c', mount, folder]).status !== 0) {
    return { wrap: (command) => ['sh', '-c', 'ulimit -f 100; exec "$@"', 'sh', ...command], cause: /large/ };
  }
  // The working directory stays on the folder that the mount hides.
  const script = `cd -P "$0" && ${mount} && cp -a . "$0" && { "$@"; s=$?; rm -r lake .sailfan; cp -a "$0/." .; exit $s; }`;
  return { wrap: (command) => [...unshare, 'sh', '-c', script, folder, ...command], cause: /full|space/i };
}
