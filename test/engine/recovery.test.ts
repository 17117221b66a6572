import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { SailfanError, TransientError } from '../../shared/base/errors.js';
import { runLaneStep } from '../../shared/engine/copy/lane-step.js';
import { finalizeRun } from '../../shared/engine/finalize/finalize.js';
import { resumeRun, startRun } from '../../shared/engine/run/start.js';
import { findRollbacks, rollBack } from '../../shared/operations/rollback.js';
import { ID, memorySource, TEXT } from './memory-source.js';
import { LAYOUTS, ordersOf, textOf, World } from './world.js';

function killedAfterCommit(world: World) {
  let hasCommitted = false;
  const store = world.store.through((operation, key, run) => {
    if (hasCommitted) throw new TransientError('Killed.');
    hasCommitted = operation === 'putIfAbsent' && key.includes('/manifests/');
    return run();
  });
  return world.services({ store });
}

it('resumes a table whose other lane was reading when it failed', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const world = new World();
  world.tables.orders = ordersOf('x', 24);
  const job = world.job({ reader: { reader_parallelism_num: 2 } });
  const { runId } = await startRun({ runId: world.newRunId(), job, trigger: 'manual' }, world.services());
  const step = (lane, beforeBatch) =>
    runLaneStep({ runId, round: 0, lane, failures: 0 }, Infinity, {
      ...world.services(),
      openSource: async () => memorySource(world.tables, beforeBatch),
    });

  await step(0, async () => {
    await step(1, () => Promise.reject(new SailfanError('Access denied.')));
    await vi.advanceTimersToNextTimerAsync();
  });
  expect(await world.finalize({ runId, round: 0 })).toMatchObject({ isResumable: true, rows: { read: 3 } });

  const resumed = await resumeRun({ runId, owner: 'me' }, world.services());
  await world.runLanes(resumed);
  expect((await world.finalize({ runId, round: resumed.round })).error).toBeUndefined();
  expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
});

it('refuses a first increment if a whole copy came in while it was reading', async () => {
  const world = new World();
  world.tables.orders = ordersOf('x', 4);
  const whole = await world.stage({ common: { job_name: 'whole' } });
  const increment = await world.stage({
    reader: { incremental: { column: 'id' } },
    writer: { write_mode: 'append' },
  });
  await world.finalize(whole);
  expect((await world.finalize(increment)).error).toMatch(/A whole copy of .* came into lake.orders/);
  expect(await world.visibleRows()).toEqual(textOf(world.tables.orders));
});

describe.each(LAYOUTS)('in $name', (layout) => {
  it('finishes a rollback that was cut short, and goes no further back', async () => {
    const world = new World(layout);
    for (const note of ['first', 'second', 'third']) {
      world.tables.orders = ordersOf(note, 2);
      await world.run();
    }
    const find = async () => (await findRollbacks({ job: world.job() }, world.services()))[0];
    await expect(rollBack(await find(), killedAfterCommit(world))).rejects.toThrow('Killed.');

    await rollBack(await find(), world.services());
    expect(await world.visibleRows()).toEqual(textOf(ordersOf('second', 2)));
    expect((await find()).version).toBe(2);
  });

  it('brings back no row that a killed run had dropped, when the next is rolled back', async () => {
    const world = new World(layout);
    const stage = (note, part) => {
      world.tables.orders = { fields: [ID, TEXT('note'), TEXT('part')], rows: [[1, note, part]] };
      return world.stage({ writer: { partition_by: ['part'] } });
    };
    await world.finalize(await stage('first', 'a'));
    const [second, third] = [await stage('second', 'b'), await stage('third', 'a')];
    await expect(finalizeRun(second, Infinity, killedAfterCommit(world))).rejects.toThrow('Killed.');
    await world.finalize(third);

    await rollBack((await findRollbacks({ job: world.job() }, world.services()))[0], world.services());
    expect(await world.visibleRows()).toEqual(['part=b/1,second']);
  });

  it('neither reports nor keeps the files of partitions that are already past retain_days', async () => {
    const world = new World(layout);
    world.tables.orders = {
      fields: [ID, TEXT('day')],
      rows: [
        [1, '2020-01-01'],
        [2, '2027-01-02'],
      ],
    };
    const report = await world.run({
      reader: { cast: { day: 'date' } },
      writer: { partition_by: ['day'], retain_days: 30 },
    });
    expect(await world.visibleRows()).toEqual(['day=2027-01-02/2']);
    expect(report.tables[0]).toMatchObject({ partitionCount: 1, fileCount: 1 });
    expect(await world.store.listStaged('')).toEqual([]);
  });
});
