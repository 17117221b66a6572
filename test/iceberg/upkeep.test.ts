import { describe, expect, it } from 'vitest';
import { TransientError } from '../../shared/base/errors.js';
import { DAY_MS, HOUR_MS } from '../../shared/base/time.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import { expireSnapshots } from '../../shared/destinations/iceberg/upkeep/expire.js';
import { metadataFileName } from '../../shared/destinations/iceberg/upkeep/names.js';
import { ordersOf } from '../engine/world.js';
import { directly } from '../store/memory-store.js';
import { editMetadata } from './rivals.js';
import { orphans, readMetadata } from './tables.js';
import { keysFrom, UpkeepWorld } from './upkeep-world.js';

const isCompacted = (key: string) => key.includes('/data/sailfan-');

/** Seven merges of three new rows each, so that the next one compacts. */
async function almostDue(writer = {}) {
  const world = new UpkeepWorld();
  world.writer = writer;
  for (let run = 0; run < 7; run++) await world.merge(keysFrom(100 - 10 * run, 3));
  return world;
}

/** Calls `act` in place of the first such call to the Store. */
function once(world: UpkeepWorld, isChosen: (operation: string, key: string) => boolean, act) {
  world.around = (operation, key, run) => {
    if (!isChosen(operation, key)) return run();
    world.around = directly;
    return act(run);
  };
}

describe('compaction', () => {
  it('makes one file in key order of small files and their deletes, and changes no row and no state', async () => {
    const world = await almostDue({ rewrite_threshold: 1 });
    await world.merge([41, 101, 500]);

    const { dataFiles, deleteFiles, rows, metadata } = await world.table();
    expect([dataFiles.length, deleteFiles.length]).toEqual([1, 0]);
    expect(rows.map(([id]) => id).slice(0, 8)).toEqual([40, 42, 41, 101, 500, 50, 51, 52]);
    await world.expectModel();
    const [write, compaction] = metadata.snapshots.slice(-2).map(({ summary }) => summary);
    expect([write.operation, compaction.operation]).toEqual(['overwrite', 'replace']);
    expect(compaction['sailfan.state']).toBe(write['sailfan.state']);
  });

  it('keeps partitions apart, and appended rows in the order of their commits', async () => {
    const world = new UpkeepWorld();
    world.writer = { partition_by: 'bucket(2, id)' };
    for (let run = 0; run < 8; run++) await world.append(12);

    const { dataFiles, rows } = await world.table();
    expect(dataFiles).toHaveLength(2);
    expect(rows.filter(([id], at) => at > 0 && id < rows[at - 1][0])).toHaveLength(1);
    await world.expectModel();
  });

  it('fills in a column that older files lack', async () => {
    const world = await almostDue();
    const { fields } = ordersOf('', 0);
    world.tables.orders = {
      fields: [...fields, { name: 'town', type: { kind: 'string' } }],
      rows: [[1, 'a', 'Oslo']],
    };
    await world.run({ writer: { write_mode: 'merge' } });

    const { dataFiles, rows } = await world.table();
    expect(dataFiles).toHaveLength(1);
    expect(rows.slice(0, 2)).toEqual([
      [1, 'a', 'Oslo'],
      [40, 'v7', null],
    ]);
  });

  it('rewrites a file with few deletes once it has lasted for 50 commits', async () => {
    const world = new UpkeepWorld();
    await world.merge(keysFrom(1, 1000));
    const [first] = (await world.table()).dataFiles;
    for (let run = 1; run <= 20; run++) await world.merge(keysFrom(3 * run, 3));
    expect((await world.table()).dataFiles).toContain(first);

    for (let run = 21; run <= 50; run++) await world.merge(keysFrom(3 * run, 3));
    expect((await world.table()).dataFiles).not.toContain(first);
    await world.expectModel();
  });

  it('is dropped if a rival deletes from one of its files first', async () => {
    const world = await almostDue({ rewrite_threshold: 1 });
    once(
      world,
      (operation, key) => operation === 'complete' && isCompacted(key),
      async (run) => (await world.merge([100], { upkeep: false }), run()),
    );
    const report = await world.merge([500]);

    expect(report.tables[0].notes.join()).not.toMatch(/upkeep/);
    expect(await world.operations()).not.toContain('replace');
    expect((await world.table()).deleteFiles).toHaveLength(1);
    await world.expectModel();
    expect(await orphans(world.store)).toEqual([]);
  });

  it('waits while another run is masking the old rows', async () => {
    const world = await almostDue();
    const beginMasking = (table) => {
      const columns = table.schemas[0].fields.map((column) => ({
        ...column,
        id: column.id === 2 ? 3 : column.id,
      }));
      table.schemas.push({ type: 'struct', 'schema-id': 1, fields: columns });
      Object.assign(table, { 'current-schema-id': 1, 'last-column-id': 3 });
      const state = JSON.parse(table.properties['sailfan.state']);
      table.properties['sailfan.state'] = JSON.stringify({ ...state, formerColumns: { 2: { movedTo: 3 } } });
    };
    once(
      world,
      (operation, key) => operation === 'putIfAbsent' && key.includes('/outcomes/'),
      async (run) => (await editMetadata(world.store, beginMasking), run()),
    );
    const report = await world.merge([500]);
    expect(report.tables[0].notes.join()).not.toMatch(/upkeep/);
    expect((await world.table()).dataFiles).toHaveLength(8);
  });

  it('cannot fail or undo the run, wherever the store fails, and leaves nothing behind in the end', async () => {
    const start = await almostDue({ keep_replaced_days: 0 });
    let failureCount = 0;
    for (let isReached = true; isReached; failureCount += 3) {
      const world = new UpkeepWorld();
      Object.assign(world, { nowMs: start.nowMs, writer: start.writer, model: new Map(start.model) });
      for (const [key, body] of start.store.objects) world.store.objects.set(key, body);
      let callsLeft = Infinity;
      isReached = false;
      once(
        world,
        (_, key) => {
          if (key.startsWith('.sailfan/garbage/')) callsLeft = Math.min(callsLeft, failureCount);
          if (key.endsWith('/report.json')) callsLeft = Infinity;
          return callsLeft-- === 0;
        },
        async (run) => {
          isReached = true;
          // Every other call takes effect, and only its reply is lost.
          if (failureCount % 2 === 1) await run();
          throw new TransientError('The store is down.');
        },
      );
      const report = await world.merge([500]);
      world.around = directly;

      if (isReached)
        expect(report.tables[0].notes.join()).toMatch(/left to the next run: .*The store is down/);
      await world.expectModel();
      for (const key of [501, 502]) {
        await world.merge([key]);
        world.nowMs += 5 * DAY_MS;
      }
      await world.expectModel();
      expect([await orphans(world.store), [...world.store.uploads]]).toEqual([[], []]);
    }
    expect(failureCount).toBeGreaterThan(40);
  });

  it('leaves the recent windows of an append repeatable', async () => {
    const world = new UpkeepWorld();
    const append = (day: number, note: string) => {
      world.tables.orders = ordersOf(note, 1, day);
      const writer = { write_mode: 'append', keep_snapshots: 3 };
      return world.run({ reader: { filter: "note = '${date}'" }, writer, at: Date.UTC(2026, 0, day) });
    };
    for (let day = 1; day <= 13; day++) await append(day, 'old');
    expect((await world.table()).dataFiles.length).toBeLessThan(8);

    expect((await append(12, 'new')).status).toBe('succeeded');
    await expect(append(1, 'new')).rejects.toThrow(/since been compacted/);
    expect(await world.visibleRows()).toEqual(
      keysFrom(1, 13)
        .map((day) => `${day},${day === 12 ? 'new' : 'old'}`)
        .sort(),
    );
  });
});

describe('expiry', () => {
  it('keeps few snapshots of a busy table, and their files for four hours more', async () => {
    const world = new UpkeepWorld();
    world.writer = { keep_snapshots: 2, rewrite_threshold: 0 };
    await world.merge([1, 2]);
    const { dataFiles, metadata } = await world.table();
    const needed = [dataFiles[0], metadata.snapshots[0]['manifest-list'].replace('file:///memory/', '')];
    const present = () => needed.filter((key) => world.store.objects.has(key));
    for (let run = 0; run < 5; run++) await world.merge([1]);
    expect(await world.operations()).toHaveLength(3);

    world.nowMs += 3.5 * HOUR_MS;
    await world.merge([1]);
    expect(present()).toEqual(needed);
    world.nowMs += 0.5 * HOUR_MS;
    await world.merge([1]);
    expect(present()).toEqual([]);
    await world.expectModel();
  });

  it('goes on in runs with no change, which otherwise make one call for it and no commit', async () => {
    const world = new UpkeepWorld();
    for (let run = 0; run < 9; run++) await world.append(1);
    const callsOfIdleRun = async (upkeep: boolean) => {
      const calls = [];
      world.around = (_, key, run) => (key.includes('lake/orders') && calls.push(key), run());
      await world.append(0, { upkeep });
      return calls.length;
    };
    const before = await readMetadata(world.store);
    expect(await callsOfIdleRun(true)).toBe((await callsOfIdleRun(false)) + 1);
    expect(await readMetadata(world.store)).toEqual(before);

    world.nowMs += 7 * DAY_MS;
    await world.append(0);
    expect((await readMetadata(world.store)).snapshots).toEqual(before.snapshots.slice(-1));
    expect(await world.dataFiles()).toHaveLength(2);
    expect([await orphans(world.store), await world.store.listKeys('.sailfan/garbage/')]).toEqual([[], []]);
    await world.expectModel();
  });

  const at = (metadata, place: number) => metadata.snapshots[place]['snapshot-id'];
  it.each([
    ['nothing', () => {}, [5]],
    ['a tag', (table) => (table.refs.audit = { type: 'tag', 'snapshot-id': at(table, 1) }), [2, 5]],
    [
      'a branch',
      (table) => {
        table.refs.trial = { type: 'branch', 'snapshot-id': at(table, 2) };
        table.snapshots[3]['parent-snapshot-id'] = at(table, 0);
      },
      [2, 3, 5],
    ],
    [
      'a snapshot that is staged',
      (table) => {
        table.snapshots[3]['parent-snapshot-id'] = at(table, 1);
        table['snapshot-log'].splice(2, 1);
      },
      [3, 5],
    ],
    ['gc.enabled', (table) => (table.properties['gc.enabled'] = 'false'), [1, 2, 3, 4, 5]],
    ['a least count', (table) => (table.properties['history.expire.min-snapshots-to-keep'] = '3'), [3, 4, 5]],
    ['a least age', (table) => (table.refs.main['max-snapshot-age-ms'] = 150_000), [3, 4, 5]],
  ])('keeps what %s holds, with its files', async (_, edit, versions) => {
    const world = new UpkeepWorld();
    world.writer = { keep_replaced_days: 0, rewrite_threshold: 0 };
    for (let run = 0; run < 4; run++) await world.merge([1], { upkeep: false });
    await editMetadata(world.store, edit);
    await world.merge([1]);

    const { snapshots } = await readMetadata(world.store);
    expect(snapshots.map((each) => each['sequence-number'])).toEqual(versions);
    expect(await world.dataFiles()).toHaveLength(versions.length);
    expect(await orphans(world.store)).toEqual([]);
  });

  it('keeps a file that a later snapshot has again', async () => {
    const world = new UpkeepWorld();
    await world.merge([1]);
    const [{ file }] = await (await world.open()).liveFiles();
    await world.merge([1]);
    const table = await world.open();
    const removed = (await table.liveFiles()).map((live) => live.file);
    await table.commit({ action: { type: 'rollback', undoes: 2 }, added: [file], removed });

    await expireSnapshots(await world.open(), world.store, ({ metadata }) => metadata.snapshots.slice(0, 1));
    expect(await world.visibleRows()).toEqual(['1,v1']);
  });

  it('on demand also deletes what was left for running queries, and can be repeated after a crash', async () => {
    const world = new UpkeepWorld();
    world.writer = { keep_snapshots: 1 };
    for (let run = 0; run < 5; run++) await world.merge([1]);
    const expireAll = async () =>
      expireSnapshots(await world.open(), world.store, ({ metadata }) => metadata.snapshots);
    once(
      world,
      (operation, key) => operation === 'delete' && key.endsWith('.parquet'),
      () => Promise.reject(new Error('Killed.')),
    );
    await expect(expireAll()).rejects.toThrow('Killed.');
    expect(await world.dataFiles()).toHaveLength(5);

    await expireAll();
    expect([await world.dataFiles(), await orphans(world.store)]).toEqual([await world.visibleFiles(), []]);
  });
});

describe('orphans', () => {
  it('include the metadata files of lost races in Glue', async () => {
    const world = new UpkeepWorld();
    await world.merge([1]);
    const [logged, current, lost, pending] = [3, 4, 4, 5].map(metadataFileName);
    const theirs = '00004-0d9b6bd6-1d5c-4c43-a1f1-3f1c2f7e9a01.metadata.json';
    const keyOf = (name: string) => `lake/orders/metadata/${name}`;
    for (const name of [logged, current, lost, pending, theirs])
      await world.store.put(keyOf(name), Buffer.from('{}'));
    const { loaded, metadata, now } = await world.open();
    const inGlue = {
      ...loaded,
      metadataLocation: `file:///memory/${keyOf(current)}`,
      metadata: {
        ...metadata,
        'metadata-log': [{ 'metadata-file': `file:/memory/${keyOf(logged)}`, 'timestamp-ms': 0 }],
      },
    };

    await expireSnapshots(
      new IcebergTable({ load: async () => inGlue } as any, inGlue, now),
      world.store,
      () => [],
    );
    expect(await world.store.listKeys(keyOf('0'))).toEqual(
      [logged, current, pending, theirs].map(keyOf).sort(),
    );
  });

  it("go once no commit can take them, and other engines' files stay", async () => {
    const world = new UpkeepWorld();
    await world.merge([1]);
    const ended = `data/${world.newRunId()}/a.parquet`;
    const resumable = await world.stage({ writer: { write_mode: 'merge' } });
    await world.stop(resumable, false);
    const ours = [ended, 'data/sailfan-2-upto-1/a.parquet', 'metadata/sailfan-2-a-m0.avro'];
    const staying = [
      'data/sailfan-99-upto-1/a.parquet',
      'data/00000-0-spark.parquet',
      'data/dt=1/00000-0-spark.parquet',
      'metadata/0d9b6bd6-1d5c-4c43-a1f1-3f1c2f7e9a01-m0.avro',
      `inner/${ended}`,
    ];
    for (const path of [...ours, ...staying]) await world.store.put(`lake/orders/${path}`, Buffer.from('x'));
    const staged = await world.store.listKeys(`lake/orders/data/${resumable.runId}/`);
    expect(staged).toHaveLength(1);

    world.nowMs += 5 * DAY_MS;
    await world.merge([2]);
    expect(await orphans(world.store)).toHaveLength(9);
    world.nowMs += 4 * HOUR_MS;
    await world.merge([3]);
    expect(await orphans(world.store)).toEqual(
      [...staged, ...staying.map((path) => `lake/orders/${path}`)].sort(),
    );
    await world.expectModel();
  });
});
