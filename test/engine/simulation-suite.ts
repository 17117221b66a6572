import { describe, expect, it } from 'vitest';
import { FAULTS } from './scheduler.js';
import { randomSchedule, simulate, type Schedule } from './simulate.js';
import { LAYOUTS } from './world.js';

/** How hard a simulation looks. */
export interface Effort {
  /** How many random schedules it runs. */
  scheduleCount: number;
  /** It injects faults at every `stride`th operation: 1 leaves none out. */
  stride: number;
}

export const operationsOf = (stride: number) =>
  stride === 1 ? 'any operation' : `one operation in ${stride}`;

/** The search for a planted bug ends at the first schedule that shows it. */
const MOST_SCHEDULES = 1000;

export function simulationSuite({ scheduleCount, stride }: Effort): void {
  describe('a run over a Store and a catalog that fail', () => {
    it.each(
      [
        [LAYOUTS[0], 'an overwrite'],
        [LAYOUTS[1], 'an increment'],
        [LAYOUTS[2], 'an overwrite of a whole table'],
        [LAYOUTS[2], 'a repeated append'],
        [LAYOUTS[3], 'an overwrite with partition_by'],
      ].map(([layout, write]) => ({ layout, write }) as Pick<Schedule, 'layout' | 'write'>),
    )(`commits $write in $layout.name after any one fault at ${operationsOf(stride)}`, async (kind) => {
      const base = { ...kind, seed: 1, runs: [{ tries: 3 }] };
      const { operationCount } = await simulate({ ...base, faultAt: () => undefined });
      expect(operationCount).toBeGreaterThan(50);

      for (let at = 0; at < operationCount; at += stride) {
        for (const fault of FAULTS) {
          const { reports } = await simulate({
            ...base,
            faultAt: (each) => (each === at ? fault : undefined),
          });
          expect(reports[0].status, `${fault} at operation ${at}`).toBe('succeeded');
        }
      }
    });

    it(`leaves old rows or new, and a true report, in ${scheduleCount.toLocaleString('en')} random schedules`, async () => {
      const endings = new Set();
      for (let seed = 0; seed < scheduleCount; seed++) {
        const { reports } = await simulate(randomSchedule(seed));
        for (const report of reports) endings.add(report.errorName ?? report.status);
      }
      expect([...endings].sort()).toEqual(['CommitRefusedError', 'Error', 'TransientError', 'succeeded']);
    });
  });

  describe('the simulation', () => {
    /** Searches with a Store that does `instead` where it should refuse a second write of a key. */
    async function searchWith(keys: RegExp, instead) {
      const tamper = (store) => {
        const putIfAbsent = store.putIfAbsent.bind(store);
        store.putIfAbsent = async (key, body) =>
          (await putIfAbsent(key, body)) || (keys.test(key) && instead(store, key, body).then(() => true));
      };
      for (let seed = 0; seed < MOST_SCHEDULES; seed++) await simulate({ ...randomSchedule(seed), tamper });
    }

    it('catches a second attempt at a step whose receipt also counts', async () => {
      const keepBoth = (store, key, body) => store.put(key.replace('.json', '-rival.json'), body);
      await expect(searchWith(/receipts/, keepBoth)).rejects.toThrow(/^the way that a run ended/);
    });

    it('catches a commit that is no compare-and-swap', async () => {
      const overwrite = (store, key, body) => store.put(key, body);
      await expect(searchWith(/manifests/, overwrite)).rejects.toThrow(/^(the rows|a query during the runs)/);
    });
  });
}
