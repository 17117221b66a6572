import { describe, expect, it } from 'vitest';
import { DAY_MS } from '../../shared/base/time.js';
import { sweep } from '../../shared/engine/maintenance/sweep.js';
import { readDirty } from '../../shared/engine/run/dirty.js';
import { listRuns, readStatus } from '../../shared/engine/run/history.js';
import { resumeRun, startRun } from '../../shared/engine/run/start.js';
import { findPurges, purge } from '../../shared/operations/purge.js';
import { findRollbacks, rollBack } from '../../shared/operations/rollback.js';
import { BAD, ID, TEXT } from './memory-source.js';
import { LAYOUTS, ordersOf, textOf, World } from './world.js';

const ORDERS = { database: 'lake', table: 'orders' };
const DAILY = { writer: { partition: 'dt=${date}' } };
const byNote = (...rows) => ({ fields: [ID, TEXT('note'), TEXT('city')], rows });

async function rollBackJob(world, settings = {}) {
  for (const rollback of await findRollbacks({ job: world.job(settings) }, world.services())) {
    await rollBack(rollback, world.services());
  }
}

async function copy(world, orders, settings = {}, request = {}) {
  world.tables.orders = orders;
  return world.run(settings, request);
}

describe.each(LAYOUTS)('commits in $name', (layout) => {
  it('replaces one partition and leaves the others', async () => {
    const world = new World(layout);
    await copy(world, ordersOf('monday', 2), { ...DAILY, at: '2027-01-01T05:00Z' });
    await copy(world, ordersOf('first', 3), { ...DAILY, at: '2027-01-02T05:00Z' });
    await copy(world, ordersOf('second', 1), { ...DAILY, at: '2027-01-02T06:00Z' });
    expect(await world.visibleRows()).toEqual([
      'dt=2027-01-01/1,monday',
      'dt=2027-01-01/2,monday',
      'dt=2027-01-02/1,second',
    ]);
    expect(await world.store.listStaged('')).toEqual([]);
  });

  it('empties a table whose source is now empty, and keeps a file for its schema', async () => {
    const world = new World(layout);
    await copy(world, ordersOf('old', 3));
    await copy(world, ordersOf('none', 0));
    expect(await world.visibleRows()).toEqual([]);
    expect(await world.visibleFiles()).toHaveLength(1);
  });

  it('rolls back commit after commit, to no table at all', async () => {
    const world = new World(layout);
    await copy(world, ordersOf('a', 1));
    await copy(world, ordersOf('b', 1), { writer: { write_mode: 'append' } });
    await copy(world, ordersOf('c', 1));
    for (const expected of [['1,a', '1,b'], ['1,a'], []]) {
      await rollBackJob(world);
      expect(await world.visibleRows()).toEqual(expected);
    }
    await expect(rollBackJob(world)).rejects.toThrow(/no commit to undo/);
  });

  it('refuses a run that began before the one that has replaced its partition', async () => {
    const world = new World(layout);
    world.tables.orders = ordersOf('slow', 2);
    const slow = await world.stage();
    await copy(world, ordersOf('quick', 1));
    expect(await world.finalize(slow)).toMatchObject({ errorName: 'CommitRefusedError', isResumable: false });
    expect(await world.visibleRows()).toEqual(['1,quick']);
    expect(await world.store.listStaged('')).toEqual([]);
  });

  it('replaces its own append when a window is repeated, and no other', async () => {
    const world = new World(layout);
    const hourly = { common: { schedule: 'cron(0 * * * ? *)' }, writer: { write_mode: 'append' } };
    await copy(world, ordersOf('one', 1), { ...hourly, at: '2027-01-02T01:00Z' });
    await copy(world, ordersOf('two', 1), { ...hourly, at: '2027-01-02T02:00Z' });
    await copy(world, ordersOf('one again', 1), { ...hourly, at: '2027-01-02T01:00Z' });
    expect(await world.visibleRows()).toEqual(['1,one again', '1,two']);
  });

  it('drops vanished partitions after a whole copy, but not after a filtered one that is told to keep them', async () => {
    const world = new World(layout);
    const writer = { partition_by: ['city'] };
    await copy(world, byNote([1, 'a', 'Oslo'], [2, 'a', 'Rome']), { writer });
    world.tables.orders = byNote([1, 'b', 'Oslo']);
    await world.run({ writer, reader: { filter: 'id < 2' } }, { force: true });
    expect(await world.visibleRows()).toEqual(['city=Oslo/1,b', 'city=Rome/2,a']);
    await copy(world, byNote([1, 'c', 'Oslo']), { writer });
    expect(await world.visibleRows()).toEqual(['city=Oslo/1,c']);
    await rollBackJob(world);
    expect(await world.visibleRows()).toEqual(['city=Oslo/1,b', 'city=Rome/2,a']);
  });

  it('keeps replaced files for 7 days, and then cannot roll back', async () => {
    const world = new World(layout);
    await copy(world, ordersOf('a', 1));
    await copy(world, ordersOf('b', 1));
    world.nowMs += 6 * DAY_MS;
    await sweep(Infinity, world.services());
    expect(await world.dataFiles()).toHaveLength(2);
    world.nowMs += 2 * DAY_MS;
    await sweep(Infinity, world.services());
    expect(await world.dataFiles()).toHaveLength(1);
    await expect(rollBackJob(world)).rejects.toThrow(/expired/);
    expect(await world.visibleRows()).toEqual(['1,b']);
  });

  it('never expires files that a rollback brought back', async () => {
    const world = new World(layout);
    await copy(world, ordersOf('a', 1));
    await copy(world, ordersOf('b', 1));
    await rollBackJob(world);
    world.nowMs += 8 * DAY_MS;
    await copy(world, ordersOf('c', 1), { writer: { write_mode: 'append' } });
    expect(await world.visibleRows()).toEqual(['1,a', '1,c']);
    expect(new Set((await world.dataFiles()).map((key) => /sailfan-.*parquet/.exec(key)[0])).size).toBe(2);
  });

  it('purges replaced files and quarantine, and nothing that is live', async () => {
    const world = new World(layout);
    const lenient = { common: { dirty_records_count_threshold: -1 } };
    await copy(
      world,
      {
        ...ordersOf('', 0),
        rows: [
          [1, 'erase me'],
          [2, BAD],
        ],
      },
      lenient,
    );
    await copy(world, ordersOf('kept', 1));
    expect(await findPurges({ job: world.job() }, world.services())).toMatchObject([
      { replacedFileCount: 1, quarantineFileCount: 1 },
    ]);
    await purge(ORDERS, world.services());
    const bodies = await Promise.all((await world.store.list('')).map(({ key }) => world.store.get(key)));
    expect(bodies.filter((body) => body.includes('erase me') || body.includes(BAD))).toEqual([]);
    expect(await world.visibleRows()).toEqual(['1,kept']);
  });

  it('purges what failed runs left, in tables that were never committed too', async () => {
    const world = new World(layout);
    const settings = { reader: { tables: ['*'] } };
    world.tables = { good: ordersOf('erase me', 2), bad: { ...ordersOf('', 0), rows: [[1, BAD]] } };
    await world.run(settings);
    expect((await world.stop(await world.stage(settings), false)).isResumable).toBe(true);
    for (const { table } of await findPurges({ job: world.job(settings) }, world.services())) {
      await purge(table, world.services());
    }
    expect([await world.store.listStaged(''), await world.store.list('.sailfan/quarantine/')]).toEqual([
      [],
      [],
    ]);
  });

  it('moves the watermark with the data, and back with a rollback', async () => {
    const world = new World(layout);
    const settings = { reader: { incremental: { column: 'id' } } };
    await copy(world, ordersOf('x', 2), settings);
    expect((await copy(world, ordersOf('x', 5), settings)).rows.written).toBe(3);
    expect((await copy(world, ordersOf('x', 5), settings)).tables[0].version).toBeUndefined();
    await rollBackJob(world, settings);
    expect((await copy(world, ordersOf('x', 6), settings)).rows.written).toBe(4);
    expect(await world.visibleRows()).toEqual(textOf(ordersOf('x', 6)));
  });

  it('adds no increment to a partition that holds a whole copy of its source', async () => {
    const world = new World(layout);
    const whole = { writer: { partition: 'region=eu' } };
    await copy(world, ordersOf('x', 2), whole);
    const report = await copy(world, ordersOf('x', 3), {
      ...whole,
      reader: { incremental: { column: 'id' } },
    });
    expect(report.error).toMatch(/whole copy .* would add some of its rows again/);
    expect(await world.visibleRows()).toEqual(textOf(ordersOf('x', 2), 'region=eu'));
  });

  it('commits only one of two incremental runs from the same watermark', async () => {
    const world = new World(layout);
    const settings = { reader: { incremental: { column: 'id' } } };
    world.tables.orders = ordersOf('x', 4);
    const [first, second] = [await world.stage(settings), await world.stage(settings)];
    expect((await world.finalize(second)).status).toBe('succeeded');
    expect((await world.finalize(first)).error).toMatch(/watermark .* moved/);
    expect(await world.visibleRows()).toEqual(textOf(ordersOf('x', 4)));
  });

  it('drops partitions past retain_days by their dates', async () => {
    const world = new World(layout);
    const writer = { partition: 'region=${region},dt=${date}', retain_days: 2 };
    for (const [region, day] of [
      ['us', 1],
      ['eu', 1],
      ['eu', 3],
      ['eu', 4],
    ]) {
      world.nowMs = Date.parse(`2027-02-0${day}T02:00Z`);
      await copy(world, ordersOf('x', 1), { writer, vars: { region } });
    }
    expect(await world.visibleRows()).toEqual([
      'region=eu/dt=2027-02-03/1,x',
      'region=eu/dt=2027-02-04/1,x',
      'region=us/dt=2027-02-01/1,x',
    ]);
  });

  it('resumes a failed run for 3 days, and drops what it staged after that', async () => {
    const world = new World(layout);
    world.tables.orders = ordersOf('x', 4);
    const [kept, dropped] = [await world.stage(), await world.stage({ writer: { table_name: 'other' } })];
    await world.stop(kept, false);
    await world.stop(dropped, false);
    world.nowMs += 2 * DAY_MS;
    await sweep(Infinity, world.services());
    world.tables.orders = ordersOf('not read again', 4);
    const resumed = await resumeRun({ runId: kept.runId, owner: 'me' }, world.services());
    await world.runLanes(resumed);
    expect((await world.finalize({ runId: kept.runId, round: resumed.round })).status).toBe('succeeded');
    expect(await world.visibleRows()).toEqual(textOf(ordersOf('x', 4)));

    expect(await world.store.listStaged('')).toHaveLength(1);
    world.nowMs += 2 * DAY_MS;
    await sweep(Infinity, world.services());
    expect(await world.store.listStaged('')).toEqual([]);
    expect(await world.store.list('.sailfan/open/')).toEqual([]);
    await expect(resumeRun({ runId: dropped.runId, owner: 'me' }, world.services())).rejects.toThrow(
      /3 days/,
    );
  });
});

describe('files of other programs', () => {
  it('are moved aside by an overwrite, never deleted, and come back with a rollback', async () => {
    const world = new World();
    await world.store.put('lake/orders/part-0.parquet', Buffer.from('theirs'));
    await copy(world, ordersOf('a', 1));
    expect(await world.visibleRows()).toEqual(['1,a']);
    await rollBackJob(world);
    expect(await world.visibleFiles()).toEqual(['lake/orders/part-0.parquet']);
    await copy(world, ordersOf('b', 1));
    await purge(ORDERS, world.services());
    expect(await world.dataFiles()).toContain('.sailfan/foreign/3/lake/orders/part-0.parquet.aside');
  });

  it('are pointed at again when the overwrite of their catalog partition is rolled back', async () => {
    const world = new World({ like: 's3', hasCatalog: true });
    const theirs = { values: ['1'], location: 's3://elsewhere/orders/dt=1' };
    await world.catalog.putTable(ORDERS, {
      fields: [ID],
      partitionKeys: [TEXT('dt')],
      location: 's3://elsewhere/orders',
    });
    await world.catalog.putPartitions(ORDERS, [theirs]);
    const append = copy(world, ordersOf('a', 1), {
      writer: { partition: 'dt=1', write_mode: 'append' },
    });
    await expect(append).rejects.toThrow(/outside the warehouse/);
    await copy(world, ordersOf('a', 1), { writer: { partition: 'dt=1' } });
    expect(await world.visibleRows()).toEqual(['dt=1/1,a']);
    await rollBackJob(world);
    expect(await world.catalog.getPartitions(ORDERS, [['1']])).toEqual([theirs]);
  });
});

describe('the dirty gate', () => {
  const withDirty = () => ({
    ...ordersOf('', 0),
    rows: ordersOf('new', 10).rows.map(([id, note]) => [id, id <= 2 ? BAD : note]),
  });

  it.each([
    { name: 'no threshold', common: {}, passes: false },
    { name: 'a count at the limit', common: { dirty_records_count_threshold: 2 }, passes: true },
    { name: 'a count past it', common: { dirty_records_count_threshold: 1 }, passes: false },
    { name: 'a fraction at the limit', common: { dirty_records_percentage_threshold: 0.2 }, passes: true },
    { name: 'a fraction past it', common: { dirty_records_percentage_threshold: 0.19 }, passes: false },
    {
      name: 'one of two passed',
      common: { dirty_records_count_threshold: 5, dirty_records_percentage_threshold: 0.1 },
      passes: false,
    },
  ])('with $name', async ({ common, passes }) => {
    const world = new World();
    await copy(world, ordersOf('old', 1));
    const report = await copy(world, withDirty(), { common });
    expect(report.errorName).toBe(passes ? undefined : 'DirtyRowsError');
    expect(report.rows).toEqual({ read: 10, written: 8, dirty: 2, filtered: 0, variance: 0 });
    expect(await world.visibleRows()).toHaveLength(passes ? 8 : 1);
    expect(await world.store.listStaged('')).toEqual([]);
    expect(JSON.stringify([report, world.events])).not.toContain(BAD);
  });

  it('keeps every dirty row, and shows as many samples as the job says', async () => {
    const world = new World();
    const { runId } = await copy(world, withDirty(), { common: { max_dirty_records_stored_num: 1 } });
    expect(await readDirty(world.store, runId)).toMatchObject([
      {
        name: 'lake.orders',
        count: 2,
        groups: [{ column: 'note', count: 2, samples: [{ key: { id: '1' }, value: BAD }] }],
      },
    ]);
    const [file] = await world.store.list('.sailfan/quarantine/');
    expect(
      String(await world.store.get(file.key))
        .trim()
        .split('\n'),
    ).toHaveLength(2);
  });

  it('stops reading a large table that is sure to fail', async () => {
    const world = new World();
    const orders = ordersOf('x', 100_000);
    orders.rows[5][1] = BAD;
    const report = await copy(world, orders);
    expect(report).toMatchObject({ errorName: 'DirtyRowsError', isResumable: false });
    expect(report.rows.read).toBeLessThan(25_000);
  });

  it('fails one table of many and commits the rest', async () => {
    const world = new World();
    world.tables = { a: ordersOf('a', 2), b: withDirty(), c: ordersOf('c', 2) };
    const report = await world.run({ reader: { tables: ['*'] } });
    expect(report.tables.map((table) => table.status)).toEqual(['committed', 'failed', 'committed']);
    expect(report.error).toMatch(/^1 of 3 tables failed \(lake\.b\)/);
    expect(await world.visibleRows('c')).toEqual(['1,c', '2,c']);
  });
});

describe('guards against losing rows', () => {
  it('refuses to shrink a partition by more than max_shrink', async () => {
    const world = new World();
    const settings = { writer: { max_shrink: 0.5 } };
    await copy(world, ordersOf('a', 10), settings);
    expect((await copy(world, ordersOf('b', 4), settings)).error).toMatch(/from 10 rows to 4 rows/);
    expect((await copy(world, ordersOf('b', 5), settings)).status).toBe('succeeded');
  });

  it("refuses to overwrite one window's rows with another's, unless the job says so", async () => {
    const world = new World();
    const hourly = {
      common: { schedule: 'cron(0 * * * ? *)' },
      reader: { filter: "at >= '${window_start}'" },
    };
    await copy(world, ordersOf('a', 1), { ...hourly, ...DAILY, at: '2027-01-02T01:00Z' });
    await copy(world, ordersOf('b', 1), { ...hourly, ...DAILY, at: '2027-01-02T01:00Z' });
    await expect(world.run({ ...hourly, ...DAILY, at: '2027-01-02T02:00Z' })).rejects.toThrow(
      /overwrite_other_windows/,
    );
    const writer = { ...DAILY.writer, overwrite_other_windows: true };
    expect((await world.run({ ...hourly, writer, at: '2027-01-02T02:00Z' })).status).toBe('succeeded');
  });

  it("refuses to put today's rows in an older partition without force", async () => {
    const world = new World();
    await copy(world, ordersOf('then', 1), { ...DAILY, at: '2027-01-01T05:00Z' });
    await copy(world, ordersOf('now', 1), { ...DAILY, at: '2027-01-02T05:00Z' });
    await expect(world.run({ ...DAILY, at: '2027-01-01T05:00Z' })).rejects.toThrow(/--force/);
    expect((await world.run({ ...DAILY, at: '2027-01-01T05:00Z' }, { force: true })).status).toBe(
      'succeeded',
    );
  });

  it('refuses a first incremental run over rows that are there already', async () => {
    const world = new World();
    const reader = { incremental: { column: 'id' } };
    await copy(world, ordersOf('x', 2));
    await expect(world.run({ reader })).rejects.toThrow(/from a whole copy/);
    await rollBackJob(world);
    await world.run({ reader });
    await expect(world.run({ reader, common: { job_name: 'renamed' } })).rejects.toThrow(/from job "orders"/);
    expect((await world.run({ reader: { ...reader, filter: 'id > 0' } }, { force: true })).rows.read).toBe(0);
  });

  it('gives one run when a schedule fires twice', async () => {
    const world = new World();
    world.tables.orders = ordersOf('x', 1);
    const job = world.job();
    const fire = (runId) => startRun({ runId, job, trigger: 'schedule' }, world.services());
    const [first, second] = [world.newRunId(), world.newRunId()];
    expect((await fire(first)).duplicateOf).toBeUndefined();
    expect((await fire(first)).duplicateOf).toBeUndefined();
    expect((await fire(second)).duplicateOf).toBe(first);
  });
});

describe('schema changes', () => {
  const withQty = (type, value) => ({ fields: [ID, { name: 'Qty', type }], rows: [[1, value]] });
  const day = (number) => ({ writer: { partition: `dt=${number}` } });
  const columnsOf = async (world) =>
    (await world.catalog.getTable(ORDERS)).columns.map(({ name, type }) => `${name} ${type}`);

  it('adds, widens and keeps columns in the catalog', async () => {
    const world = new World({ hasCatalog: true });
    await copy(world, withQty({ kind: 'int' }, 1), day(1));
    const widened = await copy(world, withQty({ kind: 'bigint' }, 1), day(2));
    expect(widened.tables[0].notes).toEqual(['Column Qty changes from int to bigint.']);
    await copy(world, withQty({ kind: 'smallint' }, 1), day(3));
    await copy(world, ordersOf('x', 1), day(4));
    expect(await columnsOf(world)).toEqual(['id int', 'qty bigint', 'note string']);
  });

  it('refuses a type that old files cannot be read as, before it reads, unless none would remain', async () => {
    const world = new World({ hasCatalog: true });
    await copy(world, withQty({ kind: 'bigint' }, 1), day(1));
    const asDecimal = withQty({ kind: 'decimal', precision: 28, scale: 5 }, 1);
    await expect(copy(world, asDecimal, day(2))).rejects.toThrow(/Qty of lake.orders is bigint.*"cast"/);
    expect((await copy(world, asDecimal, day(1))).status).toBe('succeeded');
    expect(await columnsOf(world)).toEqual(['id int', 'qty decimal(28,5)']);
  });

  it('refuses other partition keys', async () => {
    const world = new World();
    await copy(world, ordersOf('x', 1), day(1));
    await expect(world.run()).rejects.toThrow(/has partitions by dt, and the job writes no partitions/);
  });

  it('refuses a table whose masked column was renamed, though the mask still matches another', async () => {
    const world = new World();
    const people = (column) => ({ fields: [ID, TEXT(column)], rows: [[1, 'a@example.com']] });
    const settings = { reader: { tables: ['*'], mask: { email: 'hash' } } };
    world.tables = { staff: people('email'), users: people('email') };
    await world.run(settings);
    world.tables.users = people('mail');
    expect((await world.run(settings)).error).toMatch(/lake\.users: email .* is gone, while mail is new/);
  });
});

describe('a long history', () => {
  it('does not make a commit cost more', async () => {
    const costs = { operations: 0, bytes: 0 };
    const world = new World({ like: 's3', hasCatalog: true }, async (_operation, _key, run) => {
      const result = await run();
      costs.operations++;
      costs.bytes += result?.byteLength ?? JSON.stringify([result]).length;
      return result;
    });
    world.tables.orders = ordersOf('x', 1);
    const costOf = async (count) => {
      Object.assign(costs, { operations: 0, bytes: 0 });
      for (let run = 0; run < count; run++) await world.run({ writer: { write_mode: 'append' } });
      return { operations: costs.operations / count, bytes: costs.bytes / count };
    };
    await costOf(250);
    const early = await costOf(150);
    await costOf(200);
    const late = await costOf(150);
    expect(late.operations).toBeLessThan(early.operations * 1.2);
    expect(late.bytes).toBeLessThan(early.bytes * 1.5);
    expect(await world.visibleFiles()).toHaveLength(750);
  });

  it('lists the runs of one second newest first, those with no plan too', async () => {
    const world = new World();
    const runIds = [];
    for (let pair = 0; pair < 3; pair++) {
      runIds.unshift((await copy(world, ordersOf('x', 1))).runId);
      runIds.unshift((await world.stop({ runId: world.newRunId(), round: 0 })).runId);
    }
    expect((await listRuns(world.store, { limit: 4 })).map((run) => run.runId)).toEqual(runIds.slice(0, 4));
  });

  it('lists runs newest first, and shows a killed one as failed once it is swept', async () => {
    const world = new World();
    const done = await copy(world, ordersOf('x', 4));
    world.nowMs += 5000;
    const killed = await world.stage();
    expect((await readStatus(world.store, killed.runId)).progress).toMatchObject({
      rowsRead: 4,
      estimatedRows: 4,
    });
    world.nowMs += DAY_MS;
    await sweep(Infinity, world.services());
    expect(await listRuns(world.store, { limit: 5 })).toMatchObject([
      { runId: killed.runId, status: 'failed', isResumable: true },
      { runId: done.runId, status: 'succeeded' },
    ]);
  });
});
