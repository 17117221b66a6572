import { describe, expect, it } from 'vitest';
import { DAY_MS, HOUR_MS } from '../../shared/base/time.js';
import { seededRandom } from '../engine/scheduler.js';
import { keysFrom, UpkeepWorld } from './upkeep-world.js';

const RUNS = 1000;
const SPAN = 40;
const BASE_ROWS = 20_000;

/** The Store's calls, and the bytes read, for each of 1,000 runs. */
async function costsOf(world: UpkeepWorld, write: (run: number) => Promise<unknown>) {
  const costs = [];
  let mostFiles = 0;
  for (let run = 0; run < RUNS; run++) {
    const cost = { calls: 0, bytes: 0 };
    let last = '';
    world.around = async (operation, _, call) => {
      // The real stores delete many keys in one call.
      if (operation !== 'delete' || last !== 'delete') cost.calls++;
      last = operation;
      const result = await call();
      if (Buffer.isBuffer(result)) cost.bytes += result.length;
      return result;
    };
    await write(run);
    costs.push({ ...cost });
    if (run % 7 === 0) mostFiles = Math.max(mostFiles, (await (await world.open()).entries()).length);
    // A run's own records expire by other rules, and this Store searches all of its keys at each listing.
    for (const key of world.store.objects.keys())
      if (/^\.sailfan\/(runs|history)\//.test(key)) world.store.objects.delete(key);
  }
  // Upkeep comes every few runs, so the tenth and the last are each taken with their neighbours.
  const meanOf = (first: number, count: number, what: string) =>
    costs.slice(first, first + count).reduce((sum, cost) => sum + cost[what], 0) / count;
  const growthOf = (what: string) => meanOf(RUNS - SPAN, SPAN, what) / meanOf(6, 8, what);
  return { mostFiles, calls: growthOf('calls'), bytes: growthOf('bytes') };
}

describe('a table that is written every minute', () => {
  const random = seededRandom(14);
  const someKeys = (run: number) => [
    ...new Set(keysFrom(0, 5).map(() => 1 + Math.floor(random() * BASE_ROWS))),
    BASE_ROWS + 1 + run,
  ];

  it.each([
    ['merges', (world) => world.merge(keysFrom(1, BASE_ROWS)), (world, run) => world.merge(someKeys(run))],
    ['appends', (world) => world.append(100), (world) => world.append(5)],
  ])(
    'has few files after 1,000 %s, the last of which costs about what the tenth did',
    async (_, load, write) => {
      const world = new UpkeepWorld();
      await load(world);
      const { mostFiles, calls, bytes } = await costsOf(world, (run) => write(world, run));
      const objectCount = async () =>
        (await world.store.listKeys('lake/')).length +
        (await world.store.listKeys('.sailfan/garbage/')).length;

      await world.expectModel();
      expect((await (await world.open()).manifests()).length).toBeLessThanOrEqual(2);
      expect(mostFiles).toBeLessThan(30);
      expect(calls).toBeLessThan(1.3);
      expect(bytes).toBeLessThan(2);
      // Four hours' worth.
      expect(await objectCount()).toBeLessThan(2500);
      world.nowMs += 4 * HOUR_MS;
      await write(world, RUNS);
      expect(await objectCount()).toBeLessThan(250);
      world.nowMs += 7 * DAY_MS;
      await write(world, RUNS + 1);
      expect(await objectCount()).toBeLessThan(70);
    },
  );
});
