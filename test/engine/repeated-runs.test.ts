import { describe, expect, it } from 'vitest';
import { TransientError } from '../../shared/base/errors.js';
import { finalizeRun } from '../../shared/engine/finalize/finalize.js';
import { findRollbacks, rollBack } from '../../shared/operations/rollback.js';
import { ICEBERG, visibleRows } from '../iceberg/tables.js';
import { BAD } from './memory-source.js';
import { ordersOf, SINK, World } from './world.js';

const AS_A_SCHEDULER = { usesClock: true };
const inLake = async (world) => (await world.visibleRows()).length;
const inIceberg = async (world) => (await visibleRows(world.store)).length;
const inDatabase = async (world) => world.server.rows('orders').length;

const APPENDS = [
  { name: "the lake's dt=${date}", writer: { write_mode: 'append', partition: 'dt=${date}' }, count: inLake },
  { name: 'the lake', writer: { write_mode: 'append' }, count: inLake },
  { name: 'Iceberg', writer: { ...ICEBERG, write_mode: 'append' }, count: inIceberg },
  { name: 'a database', writer: SINK, count: inDatabase },
  { name: 'a database, by window', reader: { filter: "day = '${date}'" }, writer: SINK, count: inDatabase },
];

describe.each(APPENDS)('an append to $name that a scheduler repeats', ({ reader, writer, count }) => {
  it('has each row once, at whichever operation of its commit the first run was killed', async () => {
    for (let last = 0; ; last++) {
      let left = Infinity;
      const world = new World({}, (_operation, _key, run) =>
        left-- > 0 ? run() : Promise.reject(new TransientError('Killed.')),
      );
      world.tables.orders = ordersOf('a', 3);
      const ref = await world.stage({ reader, writer }, AS_A_SCHEDULER);
      if (writer === SINK)
        await world.runLoaders(ref, (await finalizeRun(ref, Infinity, world.services())) as any);
      left = last;
      await world.finalize(ref).catch(() => {});
      left = Infinity;
      // Once the history has the run's success, the run is over, and another is not its retry.
      if (world.events.some(({ type }) => type === 'runEnded') || (await hasSucceeded(world))) {
        expect(last).toBeGreaterThan(10);
        return;
      }
      world.nowMs += 300_000;
      expect((await world.run({ reader, writer }, AS_A_SCHEDULER)).error).toBeUndefined();
      expect(await count(world), `killed after ${last} operations`).toBe(3);
    }
  });

  it('adds only the tables that failed, however often it is repeated', async () => {
    const world = new World();
    world.tables = { orders: ordersOf('a', 3), items: ordersOf(BAD, 1) };
    const job = { reader: { ...reader, tables: ['*'] }, writer };
    for (let run = 0; run < 15; run++, world.nowMs += 60_000) await world.run(job, AS_A_SCHEDULER);
    world.tables.items = ordersOf('b', 1);
    const report = await world.run(job, AS_A_SCHEDULER);
    expect(report).toMatchObject({ status: 'succeeded', rows: { written: 1 } });
    expect(report.tables[1].notes).toEqual([expect.stringMatching(/added these rows.*--force/)]);
    expect(await count(world)).toBe(3);
  });
});

async function hasSucceeded(world: World): Promise<boolean> {
  const [entry] = await world.store.listKeys('.sailfan/history/');
  return JSON.parse((await world.store.get(entry)).toString()).status === 'succeeded';
}

describe('an append after a run that failed in another table', () => {
  const job = { reader: { tables: ['*'] }, writer: { write_mode: 'append' } };
  const failed = async () => {
    const world = new World();
    world.tables = { orders: ordersOf('a', 3), items: ordersOf(BAD, 1) };
    await world.run(job, AS_A_SCHEDULER);
    world.tables.items = ordersOf('b', 1);
    world.nowMs += 60_000;
    return world;
  };

  it.each([
    { name: 'with --force', request: { ...AS_A_SCHEDULER, force: true }, laterMs: 0 },
    { name: 'with another --at', request: {}, laterMs: 0 },
    { name: 'on the next day', request: AS_A_SCHEDULER, laterMs: 86_400_000 },
  ])('is a new one $name', async ({ request, laterMs }) => {
    const world = await failed();
    world.nowMs += laterMs;
    await world.run(job, request);
    expect(await inLake(world)).toBe(6);
  });

  it('is a new one once a retry has succeeded', async () => {
    const world = await failed();
    for (let run = 0; run < 2; run++, world.nowMs += 60_000) await world.run(job, AS_A_SCHEDULER);
    expect(await inLake(world)).toBe(6);
  });

  it.each([['items'], ['orders'], ['items', 'orders']])(
    'is still a repeat once `--table` has succeeded for %s',
    async (...names) => {
      const world = await failed();
      for (const request of [...names.map((name) => ({ tableGlobs: [name] })), {}]) {
        expect((await world.run(job, { ...AS_A_SCHEDULER, ...request })).error).toBeUndefined();
        world.nowMs += 60_000;
      }
      expect([await inLake(world), await world.visibleRows('items')]).toEqual([3, ['1,b']]);
    },
  );

  it('is still a repeat for a table that the plan had refused, and `--table` has copied since', async () => {
    const world = new World();
    world.tables = { orders: ordersOf('a', 3), items: ordersOf('b', 1) };
    const mistyped = { ...job, reader: { ...job.reader, overrides: { items: { where: "id = 'x'" } } } };
    expect((await world.run(mistyped, AS_A_SCHEDULER)).status).toBe('failed');
    for (const request of [{ tableGlobs: ['items'] }, {}]) {
      world.nowMs += 60_000;
      await world.run(job, { ...AS_A_SCHEDULER, ...request });
    }
    expect([await inLake(world), await world.visibleRows('items')]).toEqual([3, ['1,b']]);
  });

  it('adds the rows again once the first run has been rolled back', async () => {
    const world = await failed();
    for (const each of await findRollbacks({ job: world.job(job) }, world.services()))
      await rollBack(each, world.services());
    await world.run(job, AS_A_SCHEDULER);
    expect(await inLake(world)).toBe(3);
  });
});
