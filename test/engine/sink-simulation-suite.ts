import { describe, expect, it } from 'vitest';
import { warehouseKeys } from '../../shared/store/paths.js';
import { FAULTS } from './scheduler.js';
import { simulateSink, type SinkSchedule } from './simulate-sink.js';
import { randomSchedule } from './simulate.js';
import { type Effort, operationsOf } from './simulation-suite.js';

/** The search for a planted bug ends at the first schedule that shows it. */
const MOST_SCHEDULES = 150;

const KINDS = [
  { write: 'an increment', isAtomic: true },
  { write: 'an increment', isAtomic: true },
  { write: 'an increment', isAtomic: false },
  { write: 'an append', isAtomic: true },
  { write: 'an append', isAtomic: false },
  { write: 'an overwrite', isAtomic: true },
] as const;

function randomSinkSchedule(seed: number): SinkSchedule {
  const { runs, faultAt } = randomSchedule(seed);
  return { seed, runs, faultAt, ...KINDS[seed % KINDS.length]! };
}

export function sinkSimulationSuite({ scheduleCount, stride }: Effort): void {
  describe('a run into a sink, where the sink and the Store fail', () => {
    it.each([true, false])('commits an increment after any one fault (atomic: %s)', async (isAtomic) => {
      const base = {
        write: 'an increment',
        isAtomic,
        seed: 1,
        runs: [{ tries: 3 }],
      } satisfies Partial<SinkSchedule>;
      const { operationCount, world } = await simulateSink({ ...base, faultAt: () => undefined });
      expect(operationCount).toBeGreaterThan(50);
      expect(await world.store.list(warehouseKeys.parts)).toEqual([]);

      for (let at = 0; at < operationCount; at += stride) {
        for (const fault of ['crash after', FAULTS[at % FAULTS.length]] as const) {
          const { reports } = await simulateSink({
            ...base,
            faultAt: (each) => (each === at ? fault : undefined),
          });
          expect(reports[0].status, `${fault} at operation ${at}`).toBe('succeeded');
        }
      }
    });

    it(`loses and doubles nothing when a run is killed at ${operationsOf(stride)} and the next one comes`, async () => {
      const base = { write: 'an increment', isAtomic: true, seed: 1 } as const;
      const { operationCount } = await simulateSink({
        ...base,
        runs: [{ tries: 1 }],
        faultAt: () => undefined,
      });

      for (let at = 0; at < operationCount; at += stride) {
        const runs = [{ tries: 1, isKilled: true }];
        await simulateSink({ ...base, runs, faultAt: (each) => (each >= at ? 'crash before' : undefined) });
      }
    });

    it('gives true reports and every row once in random schedules', async () => {
      const endings = new Set();
      for (let seed = 0; seed < scheduleCount; seed++) {
        const { reports } = await simulateSink(randomSinkSchedule(seed));
        for (const report of reports) endings.add(report.errorName ?? report.status);
      }
      expect([...endings]).toEqual(
        expect.arrayContaining(['CommitRefusedError', 'Error', 'TransientError', 'succeeded']),
      );
    });

    it('sends no row twice when two runs race to a sink that is not atomic', async () => {
      for (let seed = 0; seed < 40; seed++) {
        const runs = [{ tries: 1 }, { tries: 1, startAfter: 4 * seed }];
        const { reports, world } = await simulateSink({ ...KINDS[2], seed, runs, faultAt: () => undefined });
        expect(reports.map(({ status }) => status)).toContain('succeeded');
        expect(world.server.rows('orders')).toHaveLength(24);
      }
    });

    it('is caught out if intents do not stand in the way of a rival', async () => {
      const tamper = (store) => {
        const putIfAbsent = store.putIfAbsent.bind(store);
        store.putIfAbsent = async (key, body) => {
          if (!key.includes('/ledger/')) return putIfAbsent(key, body);
          // A slow write leaves a rival time to read the same version.
          for (let wait = 0; wait < 20; wait++) await store.get(key);
          return store.put(key, body).then(() => true);
        };
      };
      const search = async () => {
        for (let seed = 0; seed < MOST_SCHEDULES; seed++) {
          // Two runs that start together, so that they often reach their commits together.
          const runs = [{ tries: 1 }, { tries: 1 }];
          await simulateSink({ ...KINDS[0], seed, runs, faultAt: () => undefined, tamper });
        }
      };
      await expect(search()).rejects.toThrow(/^doubled rows/);
    });
  });
}
