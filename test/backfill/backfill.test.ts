import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import type { RunSummary } from '../../shared/contracts/report.js';
import { parseJobFile } from '../../shared/job/job-file.js';
import { type Backfill, backfill } from '../../shared/operations/backfill/backfill.js';
import { windowsOf } from '../../shared/operations/backfill/windows.js';
import { CONNECTORS } from '../../shared/registry.js';

const BY_DATE = { filter: "day = '${date}'" };

function jobFile(common: object, reader: object = BY_DATE) {
  const job = {
    common,
    reader: { class: 'mysql', connection: 'shop', table_name: 'events', ...reader },
    writer: { class: 'hive', db_name: 'lake', table_name: 'events', write_mode: 'append' },
  };
  return parseJobFile(JSON.stringify({ job }), CONNECTORS);
}

describe("a backfill's windows", () => {
  it.each([
    {
      name: "are dated by their start, so a nightly job's run is the next morning's",
      file: jobFile({ schedule: '0 2 * * *' }),
      range: { from: '2024-01-01', to: '2024-01-02' },
      times: ['2024-01-02T02:00', '2024-01-03T02:00'],
    },
    {
      name: "are the days of the job's zone if it has no schedule, across a change of the clocks",
      file: jobFile({ time_zone: 'Europe/Berlin' }),
      range: { from: '2024-03-30', to: '2024-04-01' },
      times: ['2024-03-29T23:00', '2024-03-30T23:00', '2024-03-31T22:00'],
    },
    {
      name: 'are hours if it uses the hour, and start between two times, both included',
      file: jobFile({}, { filter: "hour = '${date} ${hour}'" }),
      range: { from: '2024-01-01T09:30', to: '2024-01-01T12:00+01:00' },
      times: ['2024-01-01T10:00', '2024-01-01T11:00'],
    },
  ])('$name', ({ file, range, times }) => {
    expect(windowsOf(file, range).map(({ at }) => at.slice(0, 16))).toEqual(times);
  });

  it('cover a short day with no gap', () => {
    const file = jobFile({ schedule: '0 * * * *', time_zone: 'Europe/Berlin' });
    const windows = windowsOf(file, { from: '2024-03-31', to: '2024-03-31' });
    expect(windows).toHaveLength(23);
    expect(windows.map(({ end }) => end)).toEqual([
      ...windows.slice(1).map(({ start }) => start),
      '2024-03-31T22:00:00.000Z',
    ]);
  });

  it('are other work with other variables', () => {
    const file = jobFile({}, { filter: "day = '${date}' AND region = '${region}'" });
    const workOf = (region: string) =>
      windowsOf(file, { from: '2024-01-01', to: '2024-01-01', vars: { region } })[0]!.workId;
    expect(workOf('eu')).toBe(workOf('eu'));
    expect(workOf('eu')).not.toBe(workOf('us'));
  });

  it.each([
    { name: 'no time variable', file: jobFile({}, {}), says: 'uses no time variable' },
    { name: 'a watermark', file: jobFile({}, { incremental: { column: 'id' } }), says: 'is incremental' },
    { name: 'times in the wrong order', file: jobFile({}), to: '2023-12-31', says: 'is after the end' },
    { name: 'no firing', file: jobFile({ schedule: '0 0 15 * *' }), says: 'No window' },
    {
      name: 'too many windows',
      file: jobFile({ schedule: '* * * * *' }),
      to: '2999-01-01',
      says: 'End it at 2024-01-02T09:19:00.000Z, and then start another at 2024-01-02T09:20:00.000Z',
    },
  ])('are refused with $name', ({ file, to = '2024-01-02', says }) => {
    expect(() => windowsOf(file, { from: '2024-01-01', to })).toThrow(says);
  });
});

describe('a backfill', () => {
  const windows = windowsOf(jobFile({}), { from: '2024-01-01', to: '2024-01-08' });
  const summary = (fields: Partial<RunSummary>) => ({ status: 'succeeded', ...fields }) as RunSummary;
  async function statuses(options: Partial<Backfill>): Promise<string> {
    const usual = { concurrency: 1, history: [], now: new Date(), signal: new AbortController().signal };
    const results = await backfill(windows, { ...usual, run: async () => summary({}), ...options });
    return results.map(({ status }) => status).join(' ');
  }

  it('skips what a backfill or the schedule has copied, and leaves windows that have not ended', async () => {
    const history = [
      summary({ workId: windows[0]!.workId, trigger: 'backfill' }),
      summary({ workId: windows[1]!.workId, trigger: 'schedule' }),
      summary({ workId: windows[2]!.workId, trigger: 'manual' }),
      summary({ workId: windows[3]!.workId, trigger: 'schedule', status: 'failed' }),
      summary({ workId: windows[4]!.workId, trigger: 'schedule', isUndone: true }),
    ];
    expect(await statuses({ history, now: new Date('2024-01-06T00:00:00Z') })).toBe(
      'skipped skipped succeeded succeeded succeeded open open open',
    );
  });

  it('keeps to its concurrency', async () => {
    let [running, most] = [0, 0];
    const run = async () => {
      most = Math.max(most, ++running);
      await tick();
      running--;
      return summary({});
    };
    await statuses({ concurrency: 3, run });
    expect(most).toBe(3);
  });

  it('goes on after a failure, and gives up after five in a row', async () => {
    const run = async (at: Date) => (at.getUTCDate() === 2 ? summary({}) : Promise.reject(new Error('No.')));
    expect(await statuses({ run })).toBe('failed succeeded failed failed failed failed failed left');
  });
});
