import { describe, expect, it, vi } from 'vitest';
import { HOUR_MS } from '../../shared/base/time.js';
import { recordInHistory } from '../../shared/engine/run/history.js';
import { parseSchedule } from '../../shared/job/schedule.js';
import { readJobStates } from '../../shared/operations/overview/jobs.js';
import { openStore } from '../../shared/store/open-store.js';
import { warehouseKeys } from '../../shared/store/paths.js';
import { writeRecord } from '../../shared/store/records.js';
import { markUndone } from '../../shared/store/undone.js';
import { scratchFolder } from '../rig/scratch.js';
import { storeHourlyRuns, summaryAt } from './history.js';

const NOON_MS = Date.parse('2027-01-03T12:00:00Z');
const clock = { nowMs: NOON_MS + 600_000, graceMs: 2 * HOUR_MS, isDeployment: false };
const schedule = parseSchedule('0 * * * *', 'UTC');

describe('the first page', () => {
  it.each([1, 12, 150])('makes two requests for each job with %i runs, and two more', async (runCount) => {
    const store = await openStore(scratchFolder());
    for (const job of ['a', 'b', 'c']) await storeHourlyRuns(store, job, runCount, NOON_MS);
    const [get, list, listFolders] = [
      vi.spyOn(store, 'get'),
      vi.spyOn(store, 'listKeys'),
      vi.spyOn(store, 'listFolders'),
    ];

    const jobs = await readJobStates(store, [], clock);
    expect(jobs.map(({ trend }) => trend.length)).toEqual(Array(3).fill(Math.min(12, runCount)));
    expect([get, list, listFolders].map((spy) => spy.mock.calls.length)).toEqual([3, 4, 1]);
    // S3 gives a listing in pages, so one with no limit would be more requests as runs pile up.
    expect(
      list.mock.calls.filter(([folder]) => folder !== warehouseKeys.undoneRuns).map(([, limit]) => limit),
    ).toEqual([12, 12, 12]);
  });

  it('orders jobs by need, and measures freshness against the schedule and its grace', async () => {
    const store = await openStore(scratchFolder());
    await storeHourlyRuns(store, 'fresh', 2, NOON_MS);
    await storeHourlyRuns(store, 'graced', 2, NOON_MS - 2 * HOUR_MS);
    await storeHourlyRuns(store, 'late', 2, NOON_MS - 3 * HOUR_MS);
    await storeHourlyRuns(store, 'failing', 1, NOON_MS - 20 * HOUR_MS);
    for (let back = 19; back >= 0; back--)
      await recordInHistory(store, summaryAt('failing', NOON_MS - back * HOUR_MS, 'failed'));

    const given = ['added', 'failing', 'fresh', 'graced', 'late'].map((name) => ({ name, schedule }));
    const jobs = await readJobStates(store, [...given, { name: 'broken', fault: 'No reader.' }], clock);
    expect(
      jobs.map(({ name, health, freshAsOf, missedAt }) => [
        name,
        health,
        freshAsOf?.slice(8, 13),
        missedAt?.slice(8, 13),
      ]),
    ).toEqual([
      ['failing', 'failed', '02T16', '03T10'],
      ['broken', 'invalid', undefined, undefined],
      ['late', 'late', '03T09', '03T10'],
      ['fresh', 'succeeded', '03T12', undefined],
      ['graced', 'succeeded', '03T10', undefined],
      ['added', 'new', undefined, undefined],
    ]);
    expect(jobs[0]!.nextAt).toBe('2027-01-03T13:00:00.000Z');
  });

  it('counts a run that was rolled back as no success', async () => {
    const store = await openStore(scratchFolder());
    const runs = [3, 2, 0].map((back) => summaryAt('a', NOON_MS - back * HOUR_MS));
    for (const run of runs) await recordInHistory(store, run);
    const undo = async (place: number) => {
      await markUndone(store, runs[place]!.runId);
      return (await readJobStates(store, [{ name: 'a', schedule }], clock))[0];
    };
    expect(await undo(2)).toMatchObject({ health: 'undone', freshAsOf: runs[1]!.at });
    expect(await undo(1)).toMatchObject({ health: 'late', freshAsOf: runs[0]!.at });
  });

  it('loses no run to a digest that is stale or damaged', async () => {
    const store = await openStore(scratchFolder());
    await storeHourlyRuns(store, 'a', 3, NOON_MS - HOUR_MS);
    const newest = summaryAt('a', NOON_MS, 'failed');
    await writeRecord(store, warehouseKeys.historyEntry('a', newest.runId), newest);
    const expected = [{ health: 'failed', last: { runId: newest.runId }, trend: { length: 4 } }];
    expect(await readJobStates(store, [], clock)).toMatchObject(expected);
    await store.put(warehouseKeys.recentRuns(warehouseKeys.jobHistory('a')), Buffer.from('{"form'));
    expect(await readJobStates(store, [], clock)).toMatchObject(expected);
  });
});
