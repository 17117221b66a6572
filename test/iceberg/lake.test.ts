import { describe, expect, it } from 'vitest';
import { openIcebergCatalog } from '../../shared/destinations/iceberg/catalog/open.js';
import { writeSnapshot } from '../../shared/destinations/iceberg/snapshot.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import { sweep } from '../../shared/engine/maintenance/sweep.js';
import { previewLake } from '../../shared/operations/overview/lake-preview.js';
import { listTables, openTable, readVersions, viewTable } from '../../shared/operations/overview/tables.js';
import { findPurges, purge } from '../../shared/operations/purge.js';
import { findRollbacks, rollBack } from '../../shared/operations/rollback.js';
import { verifyJob } from '../../shared/operations/verify/verify.js';
import { icebergKeys } from '../../shared/store/paths.js';
import { writeRecord } from '../../shared/store/records.js';
import { lakeSuite } from '../destinations/lake-suite.js';
import {
  APPEND,
  erase,
  hashed,
  INCREMENTAL,
  killAnywhere,
  killedAfter,
  md5,
  people,
  undoLastRun,
  wasKilled,
} from '../engine/forgetting.js';
import { BAD, ID, TEXT } from '../engine/memory-source.js';
import { IcebergWorld, orphans, readMetadata, searchableBytes } from './tables.js';

lakeSuite('Iceberg', () => new IcebergWorld());

const ORDERS = { database: 'lake', table: 'orders' };
// Bounds are cut at 16 characters, so the text that is searched for comes first.
const [ann, bob, cy] = [
  [1, 'private@ann.example', 'Oslo'],
  [2, 'bob@example.com', 'Oslo'],
  [3, 'cy@example.com', 'Rome'],
];
const ANN = `email = '${ann[1]}'`;
const MIRROR = { reader: INCREMENTAL, writer: { rewrite_threshold: 1 } };
const HISTORY = { reader: INCREMENTAL, writer: APPEND };
/** It reads old rows again, so it sees updates. Its variable makes it keep deleted rows. */
const UPSERT = {
  ...{ reader: { where: "town <> '${town}'" }, vars: { town: 'Bern' } },
  writer: { write_mode: 'merge', rewrite_threshold: 1 },
};
const windowOf = (town: string) => ({
  ...{ reader: { where: "town = '${town}'" }, vars: { town }, at: '2027-01-03T00:00:00Z' },
  writer: APPEND,
});
const withReader = (settings: any, reader: object) => ({
  ...settings,
  reader: { ...settings.reader, ...reader },
});
const withWriter = (settings: any, writer: object) => ({
  ...settings,
  writer: { ...settings.writer, ...writer },
});
const textOf = (...rows: unknown[][]) => rows.map((row) => row.join()).sort();

class Lake extends IcebergWorld {
  constructor(public settings: any) {
    super();
  }

  async copy(rows: any[][], request = {}) {
    this.tables.orders = { ...(this.tables.orders ?? people()), rows };
    const report = await this.run(this.settings, request);
    expect(report.error).toBeUndefined();
    return report;
  }

  async erase(where: string, services = () => this.services(), options = {}) {
    const { found } = await erase(this.job(this.settings), where, (body) => body(services()), options);
    return found['orders'];
  }

  async verify() {
    const { tables, refused } = await verifyJob({ job: this.job(this.settings) }, this.services());
    expect(refused).toEqual([]);
    const samples = tables[0].differences.flatMap((each) => each.samples);
    return { ...tables[0], problems: samples.map(({ key, problem }) => `${key.id} ${problem}`).sort() };
  }

  async holding(text: string): Promise<string[]> {
    const keys = [];
    for (const key of await this.store.listKeys(''))
      if (key.includes(text) || searchableBytes(key, await this.store.get(key)).includes(text))
        keys.push(key);
    return keys;
  }

  async open(): Promise<IcebergTable> {
    const { now } = this.services();
    return IcebergTable.open(await openIcebergCatalog(undefined, this.services()), ORDERS, now);
  }

  /** Commits copies of the table's newest file as another engine would, or with `replace` takes its place. */
  async commitAsRival(operation: 'append' | 'replace'): Promise<void> {
    const table = await this.open();
    const { file } = (await table.liveFiles()).sort((a, b) => b.sequenceNumber - a.sequenceNumber)[0];
    const [store, { key }] = await table.locate(file);
    const path = table.uriOf(`data/rival-${table.version}.parquet`);
    await table.put(path, await store.get(key));
    const change = { added: [{ ...file, path }], removed: operation === 'replace' ? [file] : [] };
    const { updates } = await writeSnapshot(table, { action: { type: 'compact' }, ...change });
    await table.update(
      updates.flatMap((update: any) => {
        if (update.action === 'set-properties') return [];
        return update.snapshot
          ? { ...update, snapshot: { ...update.snapshot, summary: { operation } } }
          : update;
      }),
    );
  }
}

/** Copies each list of rows in turn. */
async function lakeOf(settings: object, ...runs: any[][][]): Promise<Lake> {
  const lake = new Lake(settings);
  for (const rows of runs) await lake.copy(rows);
  return lake;
}

const numbered = (count: number) =>
  Array.from({ length: count }, (_, at) => [at + 1, `p${at + 1}@x`, 'Oslo']);

describe('verify on Iceberg', () => {
  it('finds a stale, an extra, a doubled and a missing row of a mirror', async () => {
    const rows = numbered(6);
    const lake = await lakeOf(MIRROR, rows.slice(0, 5), rows.slice(1));
    expect((await lake.table()).deleteFiles).toHaveLength(1);
    expect(await lake.verify()).toMatchObject({ sourceRows: 5, lakeRows: 5, problems: [], notCompared: [] });

    await lake.commitAsRival('append');
    lake.tables.orders.rows = [rows[0], [2, 'changed', 'Oslo'], ...rows.slice(3)];
    expect((await lake.verify()).problems).toEqual([
      '1 missing from the lake',
      '2 different',
      '3 only in the lake',
      '6 repeated in the lake',
    ]);
  });

  it('lets a merge that is a history keep its deleted rows, and compares the others', async () => {
    const lake = await lakeOf(UPSERT, [ann, bob, cy], [bob, cy]);
    expect(await lake.verify()).toMatchObject({
      problems: [],
      notCompared: [expect.stringMatching(/^1 row/)],
    });
    lake.tables.orders.rows = [[2, 'changed', 'Oslo'], cy];
    expect((await lake.verify()).problems).toEqual(['2 different']);
  });

  it('compares rows in partitions, also after "partition_by" has changed', async () => {
    const lake = await lakeOf(withWriter(HISTORY, { partition_by: 'town, bucket(4, id)' }), [ann, bob]);
    expect(await lake.verify()).toMatchObject({ lakeRows: 2, problems: [] });
    lake.settings = withWriter(HISTORY, { partition_by: 'truncate(2, id)' });
    await lake.copy([ann, bob, cy]);
    expect(await lake.verify()).toMatchObject({ lakeRows: 3, problems: [] });
  });

  it('finds one window among others, before and after a compaction mixes them', async () => {
    const rows = [ann, bob, cy];
    const lake = await lakeOf(windowOf('Rome'), rows);
    lake.settings = windowOf('Oslo');
    await lake.copy(rows);
    expect(await lake.verify()).toMatchObject({ lakeRows: 2, problems: [] });
    await lake.commitAsRival('replace');
    lake.settings = windowOf('Rome');
    expect(await lake.verify()).toMatchObject({ lakeRows: 1, problems: [] });
    lake.settings = windowOf('Oslo');
    lake.tables.orders.rows = [ann, [2, 'changed', 'Oslo'], cy];
    expect((await lake.verify()).problems).toEqual(['2 missing from the lake']);
  });
});

describe('rollback on Iceberg', () => {
  it('takes back the rows, columns and watermark of a merge in one commit', async () => {
    const lake = await lakeOf(MIRROR, [ann, bob, cy]);
    lake.tables.orders.fields = [...people().fields, TEXT('note')];
    const later = [
      [...bob, null],
      [...cy, null],
      [4, 'd@x', 'Rome', 'new'],
    ];
    await lake.copy(later);
    const job = lake.job(MIRROR);
    expect(await findRollbacks({ job }, lake.services())).toMatchObject([
      { rowsRemoved: 1, rowsRestored: 1 },
    ]);

    await undoLastRun(lake, MIRROR);
    expect(await lake.visibleRows()).toEqual(textOf(ann, bob, cy));
    expect((await readMetadata(lake.store))['last-sequence-number']).toBe(3);
    expect((await lake.copy(later)).rows).toMatchObject({ inserted: 1, deleted: 1 });
    expect(await lake.visibleRows()).toEqual(textOf(...later));
  });

  it('goes back over many runs and the compactions between them', async () => {
    const lake = new Lake(HISTORY);
    const runIds = [];
    for (let count = 1; count <= 12; count++) runIds.push((await lake.copy(numbered(count))).runId);
    const actions = (await readVersions(await openTable(lake.services(), 'lake.orders'))).map(
      (v) => v.action.type,
    );
    expect(actions).toContain('compact');

    for (const each of await findRollbacks({ job: lake.job(HISTORY), since: runIds[2] }, lake.services()))
      await rollBack(each, lake.services());
    await purge(ORDERS, lake.services());
    expect([await lake.visibleRows(), await orphans(lake.store)]).toEqual([textOf(...numbered(2)), []]);
    expect((await lake.copy(numbered(12))).rows.written).toBe(10);
  });

  it('lets the window of an undone append be added again', async () => {
    const settings = windowOf('Oslo');
    const lake = await lakeOf(settings, [ann, bob]);
    await undoLastRun(lake, settings);
    expect(await lake.visibleRows()).toEqual([]);
    await lake.copy([ann, bob]);
    expect(await lake.visibleRows()).toEqual(textOf(ann, bob));
  });

  it("passes another engine's compaction, and refuses to undo its write", async () => {
    const lake = await lakeOf(HISTORY, [ann], [ann, bob], [ann, bob, cy]);
    await lake.commitAsRival('replace');
    await undoLastRun(lake, HISTORY);
    expect(await lake.visibleRows()).toEqual(textOf(ann, bob));
    await lake.commitAsRival('append');
    await expect(undoLastRun(lake, HISTORY)).rejects.toThrow('Another engine has written to lake.orders');
  });

  it('refuses once the sweep has expired the snapshot', async () => {
    const lake = await lakeOf(HISTORY, [ann], [ann, bob]);
    lake.nowMs += 30 * 86_400_000;
    await sweep(Infinity, lake.services());
    await expect(undoLastRun(lake, HISTORY)).rejects.toThrow(/can no longer be undone.*expired/);
  });
});

describe('erase on Iceberg', () => {
  it.each([
    ['a history', HISTORY],
    ['a table that is partitioned by the tested column', withWriter(HISTORY, { partition_by: 'email' })],
    ['an overwritten table', {}],
  ])('leaves no byte of the person in %s', async (_, settings) => {
    const rows = [ann, bob, cy, [4, ann[1], BAD]];
    const common = { dirty_records_count_threshold: 9 };
    const lake = await lakeOf({ ...settings, common }, [ann, bob], rows);
    expect((await lake.holding('private')).join()).toMatch(/receipts.*\.parquet.*\.avro/);
    const { watermarks } = (await lake.open()).state;

    expect(await lake.erase(ANN)).toMatchObject({ rowCount: 1, dirtyRowCount: 1, foreignFiles: [] });
    expect([await lake.visibleRows(), await lake.holding('private')]).toEqual([textOf(bob, cy), []]);
    expect((await lake.open()).state.watermarks).toEqual(watermarks);
    expect((await lake.store.listKeys('lake/')).filter((key) => key.endsWith('.json'))).toHaveLength(1);
  });

  it("leaves no partition value of the person's when the condition tests another column", async () => {
    const lake = await lakeOf(withWriter(HISTORY, { partition_by: 'email' }), [ann, bob]);
    expect(await lake.erase('id = 1')).toMatchObject({ rowCount: 1 });
    expect([await lake.visibleRows(), await lake.holding('private')]).toEqual([textOf(bob), []]);
  });

  it('removes a row that only a position delete hides, and brings back no other', async () => {
    const lake = await lakeOf(MIRROR, [ann, bob, cy], [cy]);
    const counts = { rowCount: 0, replacedRowCount: 1 };
    expect(await lake.erase(ANN, undefined, { isDryRun: true })).toMatchObject(counts);
    expect(await lake.erase(ANN)).toMatchObject(counts);
    expect([await lake.visibleRows(), await lake.holding('private')]).toEqual([textOf(cy), []]);
  });

  it("removes a partition's value that only a manifest still has", async () => {
    const lake = await lakeOf({ writer: { partition_by: 'email' } }, [ann, bob], [bob]);
    lake.nowMs += 30 * 86_400_000;
    await sweep(Infinity, lake.services());
    expect(await lake.erase(ANN)).toMatchObject({ rowCount: 0, replacedRowCount: 0 });
    expect(await lake.holding('private')).toEqual([]);
  });

  it('keeps the older snapshots if nothing matches', async () => {
    const lake = await lakeOf({}, [ann], [bob]);
    await lake.erase("email = 'nobody'");
    await undoLastRun(lake);
    expect(await lake.visibleRows()).toEqual(textOf(ann));
  });

  it("names a tag that still holds the rows, and another engine's stray file", async () => {
    const lake = await lakeOf(HISTORY, [ann, bob]);
    const table = await lake.open();
    const id = table.snapshot['snapshot-id'];
    await table.update([{ action: 'set-snapshot-ref', 'ref-name': 'audit', type: 'tag', 'snapshot-id': id }]);
    const stray = 'lake/orders/data/00000-0-failed.parquet';
    await lake.store.put(stray, await lake.store.get((await lake.visibleFiles())[0]));

    expect(await lake.erase(ANN)).toMatchObject({
      keptBecause: ['the tag audit holds them'],
      foreignFiles: [lake.store.locationOf(stray)],
    });
    expect(await lake.visibleRows()).toEqual(textOf(bob));
  });

  it('lets a window be appended again afterwards', async () => {
    const settings = windowOf('Oslo');
    const lake = await lakeOf(settings, [ann, bob]);
    await lake.erase(ANN);
    await lake.copy([bob]);
    expect(await lake.visibleRows()).toEqual(textOf(bob));
  });

  it('is finished by a repeat, and by the erase of someone else, after a kill at any point', async () => {
    await killAnywhere(async (count) => {
      const lake = await lakeOf(MIRROR, [ann, bob, cy]);
      const dying = killedAfter(lake, count);
      const ending = { wasKilled: await wasKilled(lake.erase(ANN, () => dying)) };
      await lake.erase(`${ANN} OR id = 2`);
      const left = [...(await lake.holding('private')), ...(await lake.holding('bob@'))];
      expect([await lake.visibleRows(), left]).toEqual([textOf(cy), []]);
      return ending;
    }, 17);
  });
});

describe('a new mask on Iceberg', () => {
  const masked = ([id, email, town]) => [id, hashed(email), town];

  it.each([
    ['a mirror', MIRROR],
    ['a history', HISTORY],
    ['a merge that keeps deleted rows', UPSERT],
    ['an overwritten table', {}],
    ['a history that is partitioned by the column', withWriter(HISTORY, { partition_by: 'email' })],
  ])('leaves no clear value in %s', async (_, settings) => {
    const lake = await lakeOf(settings, [ann], [ann, bob]);
    lake.settings = withReader(settings, { mask: { email: 'hash' } });
    await lake.copy([ann, bob, cy]);
    expect(await lake.visibleRows()).toEqual(textOf(...[ann, bob, cy].map(masked)));
    expect([await lake.holding('private'), (await lake.verify()).problems]).toEqual([[], []]);
    expect((await lake.copy([ann, bob, cy])).tables[0].notes).toEqual([]);
    expect(await lake.erase(ANN)).toMatchObject({ rowCount: 1 });
  });

  it.each([
    ['a mirror', MIRROR, [bob, cy]],
    ['a history', HISTORY, [ann, bob, cy]],
  ])('takes an excluded column out of %s, deleted rows included', async (_, settings, rows) => {
    const lake = await lakeOf(settings, [ann, bob], [bob]);
    lake.settings = withReader(settings, { exclude_columns: 'email' });
    await lake.copy([bob, cy]);
    expect(await lake.visibleRows()).toEqual(textOf(...rows.map(([id, , town]) => [id, town])));
    expect([await lake.holding('private'), await lake.holding('bob@')]).toEqual([[], []]);
    await expect(lake.erase(ANN)).rejects.toThrow('leaves out');
  });

  it('turns a key of numbers into text, and merges by its hashes', async () => {
    const lake = await lakeOf(UPSERT, [ann, bob]);
    lake.settings = withReader(UPSERT, { mask: { id: 'md5' } });
    await lake.copy([[2, 'changed', 'Oslo']]);
    expect(await lake.visibleRows()).toEqual(
      textOf([md5('1'), ...ann.slice(1)], [md5('2'), 'changed', 'Oslo']),
    );
  });

  it('shows masked rows after a rollback of its run, and hashes none twice in the next', async () => {
    const lake = await lakeOf(HISTORY, [ann]);
    lake.settings = withReader(HISTORY, { mask: { email: 'hash' } });
    await lake.copy([ann, bob]);
    await undoLastRun(lake, lake.settings);
    expect(await lake.visibleRows()).toEqual(textOf(masked(ann)));
    await lake.commitAsRival('replace');
    await lake.copy([ann, bob]);
    expect(await lake.visibleRows()).toEqual(textOf(masked(ann), masked(bob)));
  });

  it('masks the old values of a column that the writer had stopped listing', async () => {
    const lake = await lakeOf(HISTORY, [ann]);
    lake.settings = withWriter(HISTORY, { columns: ['id', 'town'] });
    await lake.copy([ann, bob]);
    lake.settings = withReader(HISTORY, { mask: { email: 'hash' } });
    await lake.copy([ann, bob, cy], { force: true });
    expect(await lake.visibleRows()).toEqual(textOf(masked(ann), [2, null, 'Oslo'], masked(cy)));
    expect(await lake.holding('private')).toEqual([]);
  });

  it('masks the clear rows that another job has put in the place of masked ones with --force', async () => {
    const lake = await lakeOf(withReader(HISTORY, { mask: { email: 'hash' } }), [ann]);
    lake.tables.people = { ...lake.tables.orders };
    const other = {
      common: { job_name: 'other' },
      reader: { table_name: 'people' },
      writer: { table_name: 'orders' },
    };
    expect(await lake.run(other, { force: true })).toMatchObject({ status: 'succeeded' });
    await lake.copy([ann, bob]);
    expect(await lake.visibleRows()).toEqual(textOf(masked(ann), masked(bob)));
  });

  it('refuses to add clear values to masked ones, even with --force', async () => {
    const lake = await lakeOf(withReader(HISTORY, { mask: { email: 'hash' } }), [ann]);
    await expect(lake.run(HISTORY, { force: true })).rejects.toThrow('holds email masked');
  });

  it('is finished by the next run after a kill at any point', async () => {
    await killAnywhere(async (count) => {
      const lake = await lakeOf(HISTORY, [ann], [ann, bob]);
      lake.settings = withReader(HISTORY, { mask: { email: 'hash' } });
      lake.tables.orders.rows = [ann, bob, cy];
      const ref = await lake.stage(lake.settings);
      const ending = { wasKilled: await wasKilled(lake.finalize(ref, killedAfter(lake, count))) };
      await lake.stop(ref);
      await lake.copy([ann, bob, cy]);
      expect(await lake.visibleRows()).toEqual(textOf(...[ann, bob, cy].map(masked)));
      expect(await lake.holding('private')).toEqual([]);
      return ending;
    }, 23);
  });
});

it('purges the replaced files and the deleted rows of an Iceberg table', async () => {
  const lake = await lakeOf(UPSERT, [ann, bob], [[1, 'a@x', 'Oslo']]);
  const purges = await findPurges({ job: lake.job(UPSERT) }, lake.services());
  expect(purges).toMatchObject([{ table: ORDERS, deletedRowCount: 1 }]);
  await purge(ORDERS, lake.services());
  expect(await lake.visibleRows()).toEqual(textOf([1, 'a@x', 'Oslo'], bob));
  expect((await lake.holding('private')).filter((key) => key.startsWith('lake/'))).toEqual([]);
  await expect(undoLastRun(lake, UPSERT)).rejects.toThrow('can no longer be undone');
});

it('lists, opens and previews an Iceberg table beside a Hive-layout one', async () => {
  const settings = withWriter(MIRROR, { partition_by: 'town' });
  const lake = await lakeOf(settings, [ann, bob, cy], [bob, cy]);
  await lake.run({
    common: { job_name: 'old' },
    writer: { class: 'hive', db_name: 'lake', table_name: 'old' },
  });
  await writeRecord(lake.store, icebergKeys.address({ database: 'lake', table: 'broken' }), {});
  await lake.store.put('lake/broken/metadata/v1.metadata.json', Buffer.from('{'));
  expect(await listTables(lake.services().lake, '')).toMatchObject({
    tables: [{ name: 'lake.old' }, { name: 'lake.orders', partitionKeys: ['town'] }],
    unreadable: [{ name: 'lake.broken', error: expect.stringContaining('v1.metadata.json') }],
  });

  const table = await openTable(lake.services(), 'lake.orders');
  expect(await viewTable(table)).toMatchObject({
    rowCount: 2,
    columns: [ID, TEXT('email'), TEXT('town')].map(({ name }) => ({ name })),
    partitions: [{ path: 'town=Rome' }, { path: 'town=Oslo', rowCount: 1 }],
  });
  expect(await readVersions(table)).toMatchObject([{ rowsAdded: 0, rowsRemoved: 1 }, { rowsAdded: 3 }]);
  const { rows } = await previewLake(table, { where: "town = 'Oslo'", signal: new AbortController().signal });
  expect(rows).toEqual([bob.map(String)]);
});
