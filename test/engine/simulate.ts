import assert from 'node:assert/strict';
import { sweep } from '../../shared/engine/maintenance/sweep.js';
import { ownerOfFile } from '../../shared/store/paths.js';
import { Actors, type RunOptions } from './actors.js';
import { BAD, ID, TEXT } from './memory-source.js';
import { FAULTS, Scheduler, seededRandom, type Fault, type Step } from './scheduler.js';
import { LAYOUTS, World } from './world.js';

/** Run 0 writes the old rows, runs 1 and 2 are rivals, and run 3 comes when all is quiet again. */
const RUNS = [0, 1, 2, 3];
const DIRTY_ID = 2;
const idsUpTo = (last) => Array.from({ length: last }, (_, at) => at + 1);
const copied = (run) => idsUpTo(7).map((id) => [id, `run ${run}`]);
const grouped = (run) => copied(run).map((row) => [...row, `g${(run + (Number(row[0]) % 2)) % 3}`]);
const grown = (run) => idsUpTo(2 + 7 * run).map((id) => [id, 'new']);
const last = (runs) => runs.slice(-1);
const inPartition = ([id, note]) => `dt=1/${id},${note}`;

/** For each way of writing: what a run's source holds, and whose rows the lake holds after some commits. */
export const WRITES = {
  'an overwrite': { writer: { partition: 'dt=1' }, rowsOf: copied, standing: last, text: inPartition },
  'an overwrite of a whole table': { writer: {}, rowsOf: copied, standing: last, text: String },
  'an overwrite with partition_by': {
    writer: { partition_by: ['part'] },
    rowsOf: grouped,
    standing: last,
    text: ([id, note, part]) => `part=${part}/${id},${note}`,
  },
  'an append': {
    writer: { partition: 'dt=1', write_mode: 'append' },
    rowsOf: copied,
    standing: (runs) => runs,
    text: inPartition,
  },
  'a repeated append': {
    writer: { partition: 'dt=1', write_mode: 'append' },
    isOneWindow: true,
    rowsOf: copied,
    standing: last,
    text: inPartition,
  },
  'an increment': {
    reader: { incremental: { column: 'id' } },
    writer: { write_mode: 'append' },
    rowsOf: grown,
    standing: last,
    text: String,
  },
};

export interface Schedule {
  layout: (typeof LAYOUTS)[number];
  write: keyof typeof WRITES;
  seed: number;
  runs: RunOptions[];
  /** In operations. */
  rollBackAfter?: number;
  purgeAfter?: number;
  faultAt(operation: number): Fault | undefined;
  /** Whether a quiet run and two rollbacks follow, to show that nothing harmful was left behind. */
  goesOn?: boolean;
  /** Changes the Store that a process is given. */
  tamper?(store): void;
}

export function randomSchedule(seed: number): Schedule {
  const random = seededRandom(seed + 1e6);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const moment = (chance) => (random() < chance ? Math.floor(random() * 250) : undefined);
  const faultRate = pick([0.005, 0.02, 0.05]);
  const run = () => ({
    tries: pick([1, 2, 20]),
    startAfter: moment(0.3),
    stopAfter: moment(0.2),
    resumes: random() < 0.5,
  });
  return {
    seed,
    layout: pick(LAYOUTS),
    write: pick(Object.keys(WRITES)),
    runs: random() < 0.7 ? [run(), run()] : [run()],
    rollBackAfter: moment(0.25),
    purgeAfter: moment(0.15),
    faultAt: () => (random() < faultRate ? pick([...FAULTS, 'stall', 'stall']) : undefined),
    goesOn: true,
  };
}

/** Anything else, such as an audit that does not balance, is a fault in the engine even if no row is harmed. */
const EXPECTED_ENDINGS =
  /^$|Injected|Stopped|process is dead|began later|watermark .* moved|moved .* while this run was appending/;

const VISIBLE_CHANGE = /changeFolder|complete|copy|delete|putTable|putPartition|dropPartition/;

const jobs = new Map<string, any[]>();

function jobsOf(name: Schedule['write']) {
  const { reader, writer, isOneWindow } = WRITES[name] as any;
  const jobOf = (run) =>
    new World().job({
      common: { dirty_records_count_threshold: 1 },
      reader: { reader_parallelism_num: 2, ...reader },
      writer,
      at: Date.UTC(2027, 0, 3, 1, isOneWindow ? 0 : run),
    });
  if (!jobs.has(name)) jobs.set(name, RUNS.map(jobOf));
  return jobs.get(name)!;
}

/** Plays a schedule over a lake that has old rows, and checks all that sailfan promises. */
export async function simulate(schedule: Schedule) {
  const scheduler = new Scheduler(seededRandom(schedule.seed), schedule.faultAt);
  try {
    return { reports: await play(schedule, scheduler), operationCount: scheduler.operationCount };
  } catch (error) {
    error.message += `\n${JSON.stringify(schedule)}`;
    throw Object.assign(error, { trace: scheduler.trace });
  }
}

async function play(schedule: Schedule, scheduler: Scheduler) {
  const { writer, rowsOf, standing, text } = WRITES[schedule.write] as any;
  const jobOf = jobsOf(schedule.write);
  const sourceOf = (run) => ({
    orders: {
      fields: [ID, TEXT('note'), TEXT('part')].slice(0, rowsOf(run)[0].length),
      rows: rowsOf(run).map((row) => (row[0] === DIRTY_ID ? row.with(1, BAD) : row)),
    },
  });
  const rowsAfter = (runs) =>
    standing(runs)
      .flatMap(rowsOf)
      .filter(([id]) => id !== DIRTY_ID)
      .map(text)
      .sort();
  const world = new World(schedule.layout);
  const runQuietly = (run) => {
    world.tables = sourceOf(run);
    return world.run(undefined, { job: jobOf[run] });
  };
  const old = await runQuietly(0);

  const { hasCatalog, like } = schedule.layout;
  if (writer.write_mode !== 'append' && (hasCatalog || like === 'directory')) {
    scheduler.afterEach = watchPartitions(
      world,
      RUNS.map((run) => rowsAfter([run])),
    );
  }
  const actors = new Actors(world, scheduler, schedule.tamper);
  const later = (moment, work) => (moment === undefined ? undefined : scheduler.pause(moment).then(work));
  const [undone, , ...handed] = await scheduler.drive(
    Promise.all([
      later(schedule.rollBackAfter, () => actors.rollBack(jobOf[0])),
      later(schedule.purgeAfter, () => actors.purge()),
      ...schedule.runs.map((options, at) => actors.run(jobOf[at + 1], sourceOf(at + 1), options)),
    ]),
  );
  for (const [first, second = first] of handed) {
    assert.equal(JSON.stringify(second), JSON.stringify(first), 'the report that a stop is given');
  }

  const reports = handed.map(([report]) => report);
  for (const { error } of reports) {
    assert.match(error ?? '', EXPECTED_ENDINGS, `the way that a run ended: ${error}`);
  }
  const commits = [old, ...reports]
    .map((report, run) => ({ ...report, run, version: report.tables[0]?.version }))
    .filter(({ version }) => version !== undefined && version !== undone)
    .sort((a, b) => a.version - b.version);
  const runs = commits.map(({ run }) => run);
  if (hasLostSlowPublisher(scheduler.trace)) await sweep(Infinity, world.services());
  assert.deepEqual(await world.visibleRows(), rowsAfter(runs), 'the rows at the end');
  checkReports(commits, await world.visibleFiles(), standing(runs), rowsAfter, schedule.write);

  if (schedule.goesOn) {
    assert.equal((await runQuietly(3)).error, undefined, 'the next run');
    assert.deepEqual(await world.visibleRows(), rowsAfter([...runs, 3]), 'the rows after the next run');
    const quiet = new Scheduler(seededRandom(0), () => undefined);
    const canGoFurther = runs.length > 0 && schedule.purgeAfter === undefined;
    for (const left of canGoFurther ? [runs, runs.slice(0, -1)] : [runs]) {
      await quiet.drive(new Actors(world, quiet).rollBack(jobOf[0]));
      assert.deepEqual(await world.visibleRows(), rowsAfter(left), 'the rows after a rollback');
    }
  }
  return reports;
}

function checkReports(commits, files, standing, rowsAfter, write) {
  const isIncrement = write === 'an increment';
  commits.forEach(({ run, runId, status, rows, tables, startedAt }, at) => {
    const previous = commits[at - 1];
    const before = isIncrement && previous ? rowsAfter([previous.run]).length : 0;
    const [written, dirty] = [rowsAfter([run]).length - before, before > 0 ? 0 : 1];
    assert.equal(status, 'succeeded');
    assert.deepEqual(rows, { read: written + dirty, written, dirty, filtered: 0, variance: 0 }, 'the counts');
    if (isIncrement || standing.includes(run)) {
      const own = files.filter((key) => ownerOfFile(key)!.runId === runId);
      assert.equal(tables[0].fileCount, own.length, 'the count of files');
    } else {
      assert.ok(startedAt <= commits[at + 1].startedAt, 'the later read stands');
    }
  });
}

/**
 * The one case in which the lake may be wrong until the next run or sweep: a process was publishing while
 * another committed, went on to change files or the catalog, and then met a fault.
 */
function hasLostSlowPublisher(trace: Step[]): boolean {
  const [publishing, overtaken, late] = [new Set(), new Set(), new Set()];
  return trace.some(({ process, operation, key, fault = '' }) => {
    if (operation === 'put' && key.includes('/publishers/')) publishing.add(process);
    if (operation === 'putIfAbsent' && key.includes('/manifests/')) {
      for (const other of publishing) if (other !== process) overtaken.add(other);
    }
    if (overtaken.has(process) && VISIBLE_CHANGE.test(operation)) late.add(process);
    return late.has(process) && /fail|lose|crash/.test(fault);
  });
}

/** After each change that a query could notice, every partition must hold the rows of just one run. */
function watchPartitions(world: World, rowsByRun: string[][]) {
  const partitionOf = (row) => row.slice(0, row.lastIndexOf('/') + 1);
  let seen = '';
  return async (operation) => {
    if (!VISIBLE_CHANGE.test(operation)) return;
    const files = (await world.visibleFiles()).join();
    if (files === seen) return;
    seen = files;
    const rows = await world.visibleRows();
    for (const partition of new Set(rows.map(partitionOf))) {
      const part = (some) => some.filter((row) => partitionOf(row) === partition).join(' ');
      assert.ok(rowsByRun.map(part).includes(part(rows)), `a query during the runs saw ${part(rows)}`);
    }
  };
}
