import { describe, expect, it } from 'vitest';
import { DAY_MS } from '../../shared/base/time.js';
import { readRecentRuns } from '../../shared/engine/run/recent.js';
import { windowsOf } from '../../shared/operations/backfill/windows.js';
import { warehouseKeys } from '../../shared/store/paths.js';
import { bind, parse, readerOf, refusal, writerOf } from '../job/jobs.js';
import { ordersOf, SINK, World } from './world.js';

const now = new Date('2027-01-04T05:00Z');
const BY_DAY = { ...SINK, write_mode: 'replace', partition_name: 'day', partition_value: '${date}' };

describe('a logical time in the future', () => {
  it.each([
    { schedule: undefined, last: '2027-01-05T23:59Z', refused: '2027-01-06T00:00Z' },
    { schedule: 'rate(1 hour)', last: '2027-01-05T06:59Z', refused: '2027-01-05T07:00Z' },
    { schedule: '0 0 1 * *', last: '2027-02-28T00:00Z', refused: '2027-03-01T00:00Z' },
  ])('is refused once its window is over a day ahead, by $schedule', ({ schedule, last, refused }) => {
    const bindAt = (at: string) => bind({ common: { schedule } }, { at: new Date(at), now });
    expect(new Date(bindAt(last).job.time.at)).toEqual(new Date(last));
    for (const at of [refused, '2072-01-04']) expect(refusal(() => bindAt(at))).toContain('is in the future');
  });

  it('cannot start a backfill', () => {
    const file = parse({ reader: { filter: "day = '${date}'" }, writer: { partition: 'dt=${date}' } });
    expect(refusal(() => windowsOf(file, { from: '2972-01-04', to: '2972-01-05' }))).toContain(
      'in the future',
    );
  });

  it.each([
    ['2072-01-04', '2027-01-01'],
    ['2027-01-05', '2027-01-01'],
    ['2026-12-20', '2026-12-17'],
  ])('with the partition %s, expires the rows up to %s', (day, expired) => {
    const keys = { partition_value: '${day}', partition_pattern_format: 'yyyy-MM-dd', mysql_data_ttl: 3 };
    const { sink } = writerOf({ ...BY_DAY, ...keys }, { vars: { day }, now });
    expect(sink!.settings).toMatchObject({ expiry: { value: expired } });
  });

  describe.each([
    ['the lake', { partition: 'dt=${date}' }],
    ['a database', BY_DAY],
  ])('that has been written to %s', (_, writer) => {
    it.each([1, 16_000])('%i days ahead, does not stay the latest', async (days) => {
      const world = new World();
      world.tables = { orders: ordersOf('new', 2) };
      const yesterday = world.nowMs - DAY_MS;
      await world.run({ writer, at: yesterday });
      await world.run({ writer });
      // An earlier release took any time.
      world.nowMs += days * DAY_MS;
      const job = world.job({ writer });
      world.nowMs -= days * DAY_MS;
      await world.run({}, { job });

      world.nowMs += 3_600_000;
      const { status, runId } = await world.run({ writer });
      expect(status).toBe('succeeded');
      const { freshest } = await readRecentRuns(world.store, warehouseKeys.jobHistory('orders'));
      expect(freshest!.runId).toBe(runId);
      await expect(world.run({ writer, at: yesterday })).rejects.toThrow("older than the job's latest");
    });
  });
});

describe.each(['', ' ', '\t\n', '\u00a0', '\u200b'])('the blank value %j', (blank) => {
  const values = { vars: { v: blank }, env: { V: blank } };

  it.each([
    { filter: "country = '${v}'" },
    { filter: 'id > ${v}' },
    { where: "country = '${v}'" },
    { customized_sql: "SELECT * FROM t WHERE country = '${v}'" },
    { filter: "country = '${env:V}'" },
    { class: 'mongodb', table_name: undefined, db_name: 'a', collection_name: 'b', filter: '{"c": "${v}"}' },
  ])('is refused in %j', (reader) => {
    expect(refusal(() => readerOf(reader, values))).toContain('or only white space');
  });

  it('can be a constant', () => {
    expect(readerOf({ constants: { note: '${v}' } }, values).rules.constants[0]!.value).toBe(blank);
  });
});
