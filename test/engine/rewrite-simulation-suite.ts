import assert from 'node:assert/strict';
import { describe, expect, it } from 'vitest';
import { sweep } from '../../shared/engine/maintenance/sweep.js';
import { Actors } from './actors.js';
import { APPEND, holding, INCREMENTAL, md5, people } from './forgetting.js';
import { FAULTS, Scheduler, seededRandom } from './scheduler.js';
import type { Effort } from './simulation-suite.js';
import { LAYOUTS, World } from './world.js';

const TOWNS = ['Oslo', 'Rome'];
const rowOf = (id) => [id, id % 3 === 1 ? 'ann@private.example' : `p${id}@example.com`, TOWNS[id % 2]];
const idsUpTo = (last) => Array.from({ length: last }, (_, at) => at + 1);
const isAnn = (id) => id % 3 === 1;

/** A table of two commits, with the ids up to 3 and up to 6, and actors on it whose calls fail at random. */
async function begin(seed: number, tamper?) {
  const random = seededRandom(seed + 2e6);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const world = new World(pick(LAYOUTS));
  const isHistory = random() < 0.6;
  const jobWith = (reader = {}) =>
    world.job({
      reader: { ...(isHistory && INCREMENTAL), ...reader },
      writer: { ...(isHistory && APPEND), partition_by: ['town'] },
    });
  for (const last of [3, 6]) {
    world.tables = { orders: people(...idsUpTo(last).map(rowOf)) };
    await world.run(undefined, { job: jobWith() });
  }
  const faultRate = pick([0.002, 0.01, 0.03]);
  const scheduler = new Scheduler(seededRandom(seed), () =>
    random() < faultRate ? pick([...FAULTS, 'stall']) : undefined,
  );
  const maybe = (chance, work) =>
    random() < chance ? scheduler.pause(Math.floor(random() * 200)).then(work) : undefined;
  return {
    world,
    jobWith,
    scheduler,
    maybe,
    actors: new Actors(world, scheduler, tamper),
    tries: pick([2, 20]),
  };
}

/** An erase among a run, a rollback, a purge and another erase. The source has already lost both people. */
async function simulateErase(seed: number, tamper?) {
  const { world, jobWith, scheduler, maybe, actors, tries } = await begin(seed, tamper);
  const job = jobWith();
  const sourceUpTo = (last) => ({
    orders: people(
      ...idsUpTo(last)
        .filter((id) => !isAnn(id) && id !== 2)
        .map(rowOf),
    ),
  });
  const [, second] = await scheduler.drive(
    Promise.all([
      maybe(1, () => actors.erase(job, "email = 'ann@private.example'")),
      maybe(0.4, () => actors.erase(job, 'id = 2')),
      maybe(0.6, () => actors.run(job, sourceUpTo(9), { tries, resumes: true })),
      maybe(0.4, () => actors.rollBack(job)),
      maybe(0.2, () => actors.purge()),
    ]),
  );
  assert.deepEqual(await holding(world, 'private.example'), [], 'what holds the erased person');
  if (second) assert.deepEqual(await holding(world, 'p2@example'), [], 'what holds the second person');

  world.tables = sourceUpTo(12);
  assert.equal((await world.run(undefined, { job })).error, undefined, 'the next run');
  await sweep(Infinity, world.services());
  const rows = world.tables.orders.rows.map(([id, email, town]) => `town=${town}/${id},${email}`).sort();
  const visible = (await world.visibleRows()).filter((row) => second || !row.includes('p2@'));
  assert.deepEqual(visible, rows, 'the rows after the next run');
}

/** Rival runs with new masks, one on the partition column, among a rollback and an erase. */
async function simulateMask(seed: number, tamper?) {
  const { world, jobWith, scheduler, maybe, actors, tries } = await begin(seed, tamper);
  const job = jobWith({ mask: { email: 'md5', town: 'md5' } });
  const sourceUpTo = (last) => ({ orders: people(...idsUpTo(last).map(rowOf)) });
  await scheduler.drive(
    Promise.all([
      maybe(1, () =>
        actors.run(job, sourceUpTo(8), { tries, resumes: true, stopAfter: seed % 5 === 0 ? 120 : undefined }),
      ),
      maybe(0.4, () => actors.run(job, sourceUpTo(9), { tries })),
      maybe(0.4, () => actors.rollBack(job)),
      maybe(0.3, () => actors.erase(job, 'id = 99')),
    ]),
  );

  world.tables = sourceUpTo(12);
  assert.equal((await world.run(undefined, { job })).error, undefined, 'the next run');
  await sweep(Infinity, world.services());
  const rows = world.tables.orders.rows
    .map(([id, email, town]) => `town=${md5(town)}/${id},${md5(email)}`)
    .sort();
  assert.deepEqual(await world.visibleRows(), rows, 'the rows after the next run');
  for (const text of ['example', ...TOWNS])
    assert.deepEqual(await holding(world, text), [], `what holds ${text}`);
}

export function rewriteSimulationSuite({ scheduleCount }: Pick<Effort, 'scheduleCount'>): void {
  async function search(simulate, count: number, tamper?) {
    for (let seed = 0; seed < count; seed++) {
      await simulate(seed, tamper).catch((error) => {
        error.message += `\nSeed ${seed}`;
        throw error;
      });
    }
  }

  describe('files that are replaced over a Store and a catalog that fail', () => {
    it(`lose the erased rows and no others, in ${scheduleCount} random schedules`, () =>
      search(simulateErase, scheduleCount));

    it(`have each value masked once, in ${scheduleCount} random schedules`, () =>
      search(simulateMask, scheduleCount));

    it('are caught if the old ones are not deleted', async () => {
      const keepAside = (store) => {
        const remove = store.delete.bind(store);
        store.delete = (keys) => remove(keys.filter((key) => !key.endsWith('.aside')));
      };
      await expect(search(simulateErase, 100, keepAside)).rejects.toThrow(/^what holds the erased person/);
    });
  });
}
