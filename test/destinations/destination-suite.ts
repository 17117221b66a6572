import { expect, it } from 'vitest';
import { newRunId } from '../../shared/base/ids.js';
import { batchOf } from '../columns/vectors.js';
import { ID, TEXT } from '../engine/memory-source.js';

const FIELDS = [ID, TEXT('note')];
const NEVER_ABORTED = new AbortController().signal;
const STREAM = { job: 'orders', jobVersion: '1', source: 'shop/shop.orders', filter: '', column: 'id' };

export interface DestinationUnderTest {
  services;
  /** A job whose one writer overwrites the table, or appends to it. */
  job(mode: 'overwrite' | 'append');
  /** What a query of the table gives, each row as text such as `7,new`, sorted. */
  visibleRows(): Promise<string[]>;
  /** Whatever has been staged and is neither committed nor dropped. */
  staged(): Promise<unknown[]>;
}

const rowsOf = (note: string, ...ids: number[]) => ids.map((id) => [id, note]);
const shown = (...rows: unknown[][][]) => rows.flat().map(String).sort();

/** What the engine relies on in every `Destination`. Each call opens a new one, as another process would. */
export function destinationSuite(create: () => DestinationUnderTest, { isAtomic = true } = {}) {
  /** Plans a run. With `mark` it is incremental, and takes the watermark there. */
  async function begin(under: DestinationUnderTest, mode: 'overwrite' | 'append', mark?: string) {
    const { services } = under;
    const job = under.job(mode);
    const [writer] = job.writers;
    const kind = services.destinationOf(writer);
    const call = async (action) => {
      const destination = await kind.open(services);
      return action(destination).finally(() => destination.close());
    };
    const readAtMs = services.now();
    const rivalry = { readAtMs, lastHeartbeatMs: async () => -Infinity };
    const draft = {
      ...{ name: kind.nameOf(writer, 'orders', job.name), source: 'shop.orders', writer, dirty: job.dirty },
      ...{
        fields: FIELDS,
        partitionKeys: [],
        hiddenColumns: [],
        lineage: { masks: [], renames: [] },
        partition: '',
        isWholeCopy: !mark,
      },
      watermarks: mark ? [{ to: STREAM }] : [],
      unmarkedSources: mark ? [] : [STREAM.source],
    };
    const target = await call(async (destination) => {
      const request = {
        job,
        draft,
        sourceTable: 'orders',
        keyColumns: ['id'],
        estimatedRows: 4,
        rowChoice: [],
      };
      const { columns, ...writePlan } = await destination.describe(request);
      const [from] = (await destination.readState({ ...draft, ...writePlan }, { mends: true })).watermarks;
      const watermarks = mark ? [{ from, to: { ...STREAM, mark } }] : [];
      return destination.plan(
        { ...draft, ...writePlan, watermarks },
        { job, force: false, sourceColumns: [] },
      );
    });
    // Other processes know the target only from the stored plan.
    const table = {
      runId: newRunId(new Date(readAtMs)),
      table: 0,
      target: JSON.parse(JSON.stringify(target)),
    };
    let attempts = 0;

    const run = {
      target,
      inspect: () => call((destination) => destination.inspect(table)),
      release: () => call((destination) => destination.release([table])),
      watermark: () =>
        call(async (each) => (await each.readState(target, { mends: false })).watermarks[0]?.mark),
      stage: (rows) =>
        call(async (destination) => {
          const files = destination.openWriter(table, { attempt: `0-${attempts++}`, memoryBytes: 1 << 24 });
          if (rows.length > 0) await files.write(batchOf(FIELDS, rows));
          return files.finish({ hasFirstSplit: true });
        }),
      /** Gives the parts that it loaded. */
      load: (files) =>
        call(async ({ tasks }) => {
          const options = { ...rivalry, plannedAtMs: readAtMs, signal: NEVER_ABORTED, pace: async () => {} };
          const events = [];
          const parts = (await tasks?.pending({ ...table, files })) ?? [];
          if (parts.length > 0)
            for await (const event of tasks.run(table, parts, options)) events.push(event);
          return events;
        }),
      commit: (files, decidedAtVersion = 0) =>
        call((destination) => destination.commit({ ...table, ...rivalry, job, files, decidedAtVersion })),
      async write(rows) {
        const files = await run.stage(rows);
        await run.load(files);
        return run.commit(files, (await run.inspect()).version);
      },
    };
    return run;
  }

  it('says whether it is atomic, and shows no staged row', async () => {
    const under = create();
    const run = await begin(under, 'append');
    const files = await run.stage(rowsOf('new', 1, 2, 3));
    expect(run.target.isAtomic).toBe(isAtomic);
    expect(files.reduce((sum, file) => sum + file.rowCount, 0)).toBe(3);
    expect(await under.visibleRows()).toEqual([]);
    await run.load(files);
    expect(await under.visibleRows()).toEqual(isAtomic ? [] : shown(rowsOf('new', 1, 2, 3)));
  });

  it('commits only the files that it is given, once, however often each call is repeated', async () => {
    const under = create();
    const run = await begin(under, 'append', '2');
    await run.stage(rowsOf('lost', 1, 2));
    const files = await run.stage(rowsOf('new', 1, 2));
    await run.load(files);
    expect(await run.load(files)).toEqual([]);
    const twins = await Promise.all([run.commit(files), run.commit(files)]);
    for (const outcome of [...twins, await run.commit(files)]) expect(outcome.status).toBe('committed');
    expect((await run.inspect()).mayBeCommitted).toBe(true);

    expect([await run.release(), await run.release()]).toEqual([new Map(), new Map()]);
    expect(await under.visibleRows()).toEqual(shown(rowsOf('new', 1, 2)));
    expect(await under.staged()).toEqual([]);
  });

  it('stores the watermark with the rows, for the next run to go on from', async () => {
    const under = create();
    const first = await begin(under, 'append', '2');
    expect(await first.watermark()).toBeUndefined();
    await first.write(rowsOf('a', 1, 2));
    const second = await begin(under, 'append', '3');
    expect(second.target.watermarks[0].from.mark).toBe('2');
    await second.write(rowsOf('b', 3));
    expect(await second.watermark()).toBe('3');
    expect(await under.visibleRows()).toEqual(shown(rowsOf('a', 1, 2), rowsOf('b', 3)));
  });

  it('refuses a run whose watermark has moved since it was planned', async () => {
    const under = create();
    const [slow, quick] = [await begin(under, 'append', '2'), await begin(under, 'append', '3')];
    await quick.write(rowsOf('quick', 1, 2, 3));
    // A destination with loaders may refuse before it loads.
    const refusal = await slow.write(rowsOf('slow', 1, 2)).then(
      (outcome) => outcome.failure,
      (error) => error,
    );
    expect(refusal).toMatchObject({
      name: 'CommitRefusedError',
      message: expect.stringMatching(/watermark .* moved/),
    });
    await Promise.all([slow.release(), quick.release()]);
    expect(await slow.watermark()).toBe('3');
    expect(await under.visibleRows()).toEqual(shown(rowsOf('quick', 1, 2, 3)));
    expect(await under.staged()).toEqual([]);
  });

  if (!isAtomic) return;

  it('replaces the rows in an overwrite, even with none', async () => {
    const under = create();
    for (const rows of [rowsOf('old', 1, 2), rowsOf('new', 2, 3), []]) {
      expect((await (await begin(under, 'overwrite')).write(rows)).status).toBe('committed');
      expect(await under.visibleRows()).toEqual(shown(rows));
    }
  });

  it('does not put the rows of an earlier read in place of a later one', async () => {
    const under = create();
    const [slow, quick] = [await begin(under, 'overwrite'), await begin(under, 'overwrite')];
    const files = await slow.stage(rowsOf('old', 1));
    await slow.load(files);
    await quick.write(rowsOf('new', 1));
    expect(await slow.commit(files)).toMatchObject({
      status: 'failed',
      isFinal: true,
      failure: { message: expect.stringContaining('A run that began later') },
    });
    expect(await under.visibleRows()).toEqual(shown(rowsOf('new', 1)));
  });

  it('leaves nothing of a run that is released before its commit', async () => {
    const under = create();
    const run = await begin(under, 'append', '2');
    await run.load(await run.stage(rowsOf('new', 1, 2)));
    expect(await under.staged()).not.toEqual([]);
    await run.release();
    expect([await under.visibleRows(), await under.staged(), await run.watermark()]).toEqual([
      [],
      [],
      undefined,
    ]);
  });
}
