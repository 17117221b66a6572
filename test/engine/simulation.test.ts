import { describe, expect, it } from 'vitest';
import { cleanUpRun, finalizeRun } from '../../shared/commit/finalize.js';
import { findRollbacks, rollBack } from '../../shared/commit/rollback.js';
import { failureOf, TransientError } from '../../shared/errors.js';
import { recordLaneFailure, runLaneStep } from '../../shared/lane/step.js';
import { ownerOfFile } from '../../shared/run/keys.js';
import { resumeRun, startRun } from '../../shared/run/start.js';
import { BAD } from './memory-source.js';
import { FAULTS, Scheduler, seededRandom } from './scheduler.js';
import { LAYOUTS, ordersOf, textOf, World } from './world.js';

const settingsOf = (mode) => ({
  common: { dirty_records_count_threshold: 1 },
  reader: { reader_parallelism_num: 2 },
  writer: { partition: 'dt=1', write_mode: mode },
});

/** Ten rows, one of them dirty, so that each lane takes two steps. */
function sourceOf(note) {
  const orders = ordersOf(note, 10);
  orders.rows[6][1] = BAD;
  return { orders };
}

const rowsOf = (note) => textOf(ordersOf(note, 10), 'dt=1').filter((row) => !row.includes('/7,'));

/** Does as the state machine does: retries each call, records a lane that gives up, and cleans up on failure. */
async function execute(world, scheduler, note, { mode, tries, stopAfter = Infinity, resumes = false }) {
  const services = world.services(sourceOf(note));
  const runId = world.newRunId();
  const job = world.job(settingsOf(mode));
  const retried = async (body, most = tries) => {
    for (let tried = 1; ; tried++) {
      try {
        return await scheduler.call(body);
      } catch (error) {
        if (!(error instanceof TransientError) || tried >= most) throw error;
      }
    }
  };
  const untilDone = async (step, most = tries) => {
    let result = { status: 'again', failures: 0 } as any;
    while (result.status === 'again') result = await retried(() => step(result.failures), most);
    return result;
  };
  const cleanUp = (ref, error, discard) =>
    untilDone(() => cleanUpRun(ref, { failure: failureOf(error), discard }, 0, services), Infinity);

  const round = async (number, start) => {
    let ref = { runId, round: number };
    try {
      const started = await start();
      ref = { runId, round: started.round };
      const lanes = Array.from({ length: started.laneCount }, (_, lane) =>
        untilDone((failures) => runLaneStep({ ...ref, lane, failures }, 0, services)).catch((error) =>
          retried(() => recordLaneFailure({ ...ref, lane }, failureOf(error), services)),
        ),
      );
      await Promise.all(lanes);
      return (await untilDone(() => finalizeRun(ref, 0, services))).report;
    } catch (error) {
      return (await cleanUp(ref, error, false)).report;
    }
  };

  const stop = async () => {
    if (stopAfter === Infinity) return undefined;
    for (let turn = 0; turn < stopAfter; turn++) await new Promise(setImmediate);
    return (await cleanUp({ runId, round: 0 }, new Error('Stopped.'), true)).report;
  };
  const [first, stopped] = await Promise.all([
    round(0, () => retried(() => startRun({ runId, job, trigger: 'manual' }, services))),
    stop(),
  ]);
  if (stopped) expect(stopped).toEqual(first);
  if (!resumes || !first.isResumable) return first;
  return round(1, () => retried(() => resumeRun({ runId, owner: 'resume' }, services), Infinity));
}

/** Runs some executions at once over a lake that has old rows, and checks all that sailfan promises. */
async function simulate({ layout, mode, seed, faultAt, runs, tamper = (_world) => {} }) {
  const scheduler = new Scheduler(seededRandom(seed), faultAt);
  const world = new World(layout, scheduler.around);
  world.tables = sourceOf('old');
  await world.run(settingsOf('overwrite'));
  tamper(world);

  if (mode === 'overwrite' && (layout.hasCatalog || layout.like === 'directory')) {
    const seen = new Set();
    scheduler.afterEach = async () => {
      const files = await world.visibleFiles();
      if (seen.has(files.join())) return;
      seen.add(files.join());
      expect(['old', 'a', 'b'].map(rowsOf), 'a query during the runs').toContainEqual(
        await world.visibleRows(),
      );
    };
  }

  try {
    const reports = await scheduler.drive(
      Promise.all(runs.map((options, index) => execute(world, scheduler, 'ab'[index], { mode, ...options }))),
    );
    const committed = reports
      .map((report, index) => ({ report, note: 'ab'[index] }))
      .filter(({ report }) => report.status === 'succeeded')
      .sort((x, y) => x.report.tables[0].version - y.report.tables[0].version);
    const notes = ['old', ...committed.map(({ note }) => note)];
    const expected = (some) => (mode === 'append' ? some.flatMap(rowsOf).sort() : rowsOf(some.at(-1)));
    expect(await world.visibleRows(), 'the rows at the end').toEqual(expected(notes));

    for (const { report } of committed) {
      expect(report.rows).toEqual({ read: 10, written: 9, dirty: 1, filtered: 0, variance: 0 });
    }
    if (mode === 'overwrite' && committed.length === 2) {
      expect(committed[0].report.startedAt <= committed[1].report.startedAt, 'the later read stands').toBe(
        true,
      );
    }
    if (committed.length > 0) {
      const job = world.job(settingsOf(mode));
      for (const rollback of await findRollbacks(job, world.services()))
        await rollBack(rollback, world.services());
      const last = committed.at(-1);
      const undone = (await world.visibleFiles()).some((key) => ownerOfFile(key).runId === last.report.runId);
      expect(undone, 'files of the run that was rolled back').toBe(false);
      expect(await world.visibleRows(), 'the rows after a rollback').toEqual(expected(notes.slice(0, -1)));
    }
    return { reports, operationCount: scheduler.operationCount };
  } catch (error) {
    error.message += `\n${JSON.stringify({ layout: layout.name, mode, seed, runs })}`;
    error.trace = scheduler.trace;
    throw error;
  }
}

function randomSchedule(seed) {
  const random = seededRandom(seed + 1e6);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const faultRate = pick([0.005, 0.02, 0.06]);
  const run = () => ({
    tries: pick([1, 2, 20]),
    stopAfter: random() < 0.2 ? Math.floor(random() * 150) : Infinity,
    resumes: random() < 0.5,
  });
  return {
    seed,
    layout: pick(LAYOUTS),
    mode: pick(['overwrite', 'overwrite', 'append']),
    runs: random() < 0.6 ? [run(), run()] : [run()],
    faultAt: () => (random() < faultRate ? pick(FAULTS) : undefined),
  };
}

describe('a run over a Store and a catalog that fail', () => {
  describe.each(LAYOUTS)('in $name', (layout) => {
    it.each(['overwrite', 'append'])(
      'commits an %s whole after any one fault at any operation',
      async (mode) => {
        const base = { layout, mode, seed: 1, runs: [{ tries: 3 }] };
        const { operationCount } = await simulate({ ...base, faultAt: () => undefined });
        expect(operationCount).toBeGreaterThan(50);

        for (let at = 0; at < operationCount; at++) {
          for (const fault of FAULTS) {
            const { reports } = await simulate({
              ...base,
              faultAt: (each) => (each === at ? fault : undefined),
            });
            expect(reports[0].error, `${fault} at operation ${at}`).toBeUndefined();
          }
        }
      },
    );
  });

  it('leaves old rows or new, and a true report, in 1,500 random schedules', async () => {
    const endings = new Set();
    for (let seed = 0; seed < 1500; seed++) {
      const { reports } = await simulate(randomSchedule(seed));
      for (const report of reports) endings.add(report.errorName ?? report.status);
    }
    expect([...endings]).toEqual(
      expect.arrayContaining(['succeeded', 'TransientError', 'CommitRefusedError', 'Error']),
    );
  });

  it('is caught doubling rows when a second attempt may also write its receipt', async () => {
    const tamper = ({ store }) => {
      const putIfAbsent = store.putIfAbsent.bind(store);
      store.putIfAbsent = async (key, body) =>
        (await putIfAbsent(key, body)) ||
        (key.includes('/receipts/') && putIfAbsent(key.replace('.json', '-rival.json'), body));
    };
    const search = async () => {
      for (let seed = 0; seed < 1500; seed++) await simulate({ ...randomSchedule(seed), tamper });
    };
    await expect(search()).rejects.toThrow(/a query during the runs|the rows at the end/);
  });
});
