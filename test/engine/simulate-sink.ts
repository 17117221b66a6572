import assert from 'node:assert/strict';
import { DAY_MS } from '../../shared/base/time.js';
import { sweep } from '../../shared/engine/maintenance/sweep.js';
import { warehouseKeys } from '../../shared/store/paths.js';
import { Actors } from './actors.js';
import { MemoryServer } from './memory-sink.js';
import { Scheduler, seededRandom } from './scheduler.js';
import type { Schedule } from './simulate.js';
import { ordersOf, SINK, World } from './world.js';

export interface SinkSchedule extends Pick<Schedule, 'seed' | 'runs' | 'faultAt' | 'tamper'> {
  write: 'an increment' | 'an append' | 'an overwrite';
  isAtomic: boolean;
}

const ROWS_PER_RUN = 6;
const EXPECTED_ENDINGS =
  /^$|Injected|Stopped|process is dead|began later|watermark .* moved|was released|is sending the same rows/;

const jobs = new Map<string, any>();

function jobOf(write: SinkSchedule['write']) {
  if (!jobs.has(write)) {
    const incremental = write === 'an increment' ? { column: 'id' } : undefined;
    const writer = write === 'an overwrite' ? { ...SINK, write_mode: 'replace' } : SINK;
    jobs.set(write, new World().job({ reader: { reader_parallelism_num: 2, incremental }, writer }));
  }
  return jobs.get(write);
}

/** Run 0 comes before the schedule's runs, and the last when all is quiet again. */
export async function simulateSink(schedule: SinkSchedule) {
  const { write, isAtomic } = schedule;
  const job = jobOf(write);
  const world = new World();
  world.server = new MemoryServer(isAtomic);
  const sourceOf = (run) => ({
    orders:
      write === 'an increment' ? ordersOf('new', ROWS_PER_RUN * (run + 1)) : ordersOf(`${run}`, ROWS_PER_RUN),
  });
  const textOf = (rows) => rows.map(String).sort();
  const shown = () => textOf(world.server.rows('orders'));
  const runQuietly = async (run) => {
    world.tables = sourceOf(run);
    assert.equal((await world.run(undefined, { job })).error, undefined, 'a quiet run');
  };

  const scheduler = new Scheduler(seededRandom(schedule.seed), schedule.faultAt);
  try {
    await runQuietly(0);
    if (isAtomic)
      scheduler.afterEach = async () => assert.equal(new Set(shown()).size, shown().length, 'doubled rows');
    const actors = new Actors(world, scheduler, schedule.tamper);
    const handed = await scheduler.drive(
      Promise.all(schedule.runs.map((options, at) => actors.run(job, sourceOf(at + 1), options))),
    );
    const reports = handed.map(([report]) => report);
    for (const { error } of reports) assert.match(error ?? '', EXPECTED_ENDINGS, `an ending: ${error}`);

    const runsThat = (test) => reports.flatMap((report, at) => (test(report) ? [at + 1] : []));
    const succeeded = runsThat(({ status }) => status === 'succeeded');
    const untouched = runsThat(({ status, tables }) => status === 'failed' && !tables[0]?.isUnpublished);
    if (write === 'an increment') {
      const least = ROWS_PER_RUN * (1 + Math.max(0, ...succeeded));
      assert.ok(new Set(shown()).size >= least, 'the rows of a run that succeeded');
      // Without a transaction, only a fault may repeat a row. A rival may not.
      const isExact = isAtomic || scheduler.trace.every(({ fault }) => !fault);
      if (isExact && untouched.length + succeeded.length === reports.length)
        assert.equal(shown().length, least, 'the rows');
    } else {
      const countOf = (run) => new Set(shown().filter((row) => row.endsWith(`,${run}`))).size;
      for (const run of untouched) assert.equal(countOf(run), 0, 'the rows of a run that failed');
      const whole = [0, ...runsThat(() => true)].filter((run) => countOf(run) === ROWS_PER_RUN);
      if (isAtomic) assert.equal(shown().length, whole.length * ROWS_PER_RUN, 'a part of a run');
      if (write === 'an overwrite') assert.equal(whole.length, 1, 'the rows after an overwrite');
      else {
        for (const run of succeeded) {
          // A run that repeats an unsuccessful one leaves that one's rows in place of its own.
          const [, first] =
            /^Run (\S+) added these rows/.exec(reports[run - 1].tables[0].notes[0] ?? '') ?? [];
          const adder = first ? runsThat(({ runId }) => runId === first)[0] : run;
          assert.ok(whole.includes(adder), 'the rows of a run that succeeded');
          if (first) assert.equal(countOf(run), 0, 'the rows of a run that repeated another');
        }
      }
    }

    const last = reports.length + 1;
    if (write === 'an increment') await runQuietly(last);
    for (let day = 0; day < 2; day++) {
      world.nowMs += 4 * DAY_MS;
      await sweep(Infinity, world.services());
    }
    if (write === 'an increment') {
      const rows = isAtomic ? shown() : [...new Set(shown())];
      assert.deepEqual(rows, textOf(sourceOf(last).orders.rows), 'the rows after the next run');
    }
    assert.deepEqual(world.server.staged(), [], 'what the server has staged');
    assert.deepEqual(await world.store.list(warehouseKeys.openRuns), [], 'the open runs');
    return { reports, world, operationCount: scheduler.operationCount };
  } catch (error) {
    error.message += `\n${JSON.stringify(schedule)}`;
    throw Object.assign(error, { trace: scheduler.trace });
  }
}
