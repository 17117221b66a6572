import pRetry from 'p-retry';
import { describe, expect, it } from 'vitest';
import { TransientError } from '../../shared/base/errors.js';
import type { Field } from '../../shared/columns/types.js';
import type { Part, Sink } from '../../shared/contracts/sink.js';
import { loadOf, NEVER_ABORTED } from './loads.js';

export const SUITE_FIELDS: readonly Field[] = [
  { name: 'id', type: { kind: 'bigint' } },
  { name: 'note', type: { kind: 'string' } },
];

/** A new, empty place for rows of `SUITE_FIELDS`. With no unique key on `id`, a doubled row can show. */
export interface Destination {
  /** The `table` of the request. */
  readonly table: string;
  /** A new connection, which the suite closes. */
  open(): Sink<any> | Promise<Sink<any>>;
  /** What another client sees there now, in any order. */
  rows(): Promise<(readonly [id: number, note: string])[]>;
  /** The names of whatever is staged, for a sink that stages. */
  staged?(): Promise<string[]>;
}

export interface SinkPromises {
  readonly isAtomic: boolean;
  /** True where a part that is loaded twice may arrive twice: at least once. */
  readonly mayRepeatRows?: boolean;
}

const ROWS_PER_PART = 25;
const ROWS_PER_BATCH = 10;

const rowsFrom = (first: number, count: number) =>
  Array.from({ length: count }, (_, index) => [first + index, `it's "é" \\ ${first + index}`] as const);

/** Yields the part's first batch and then does as told, in place of the second. */
const cutShort = (part: Part, next: () => Promise<never>): Part => ({
  ...part,
  async *read() {
    for await (const batch of part.read()) {
      yield batch;
      await next();
    }
  },
});

/** What every sink promises. */
export function sinkSuite(name: string, promises: SinkPromises, create: () => Promise<Destination>): void {
  /** Each call has a connection of its own, and another after a fault that may pass, as in the engine. */
  async function setUp(partCount: number, firstId = 1, given?: Destination) {
    const destination = given ?? (await create());
    const call = <T>(action: (sink: Sink<any>) => Promise<T>) =>
      pRetry(
        async () => {
          const sink = await destination.open();
          try {
            return await action(sink);
          } finally {
            await sink.close();
          }
        },
        { retries: 5, minTimeout: 20, shouldRetry: ({ error }) => error instanceof TransientError },
      );
    const rowsOfParts = Array.from({ length: partCount }, (_, index) =>
      rowsFrom(firstId + index * ROWS_PER_PART, ROWS_PER_PART),
    );
    const request = { table: destination.table, fields: SUITE_FIELDS, keyColumns: ['id'] };
    const { load, parts } = await call((sink) => loadOf(sink, request, rowsOfParts, ROWS_PER_BATCH));
    const prepare = () => call((sink) => sink.prepare(load));
    const loadPart = (part: Part, signal = NEVER_ABORTED) =>
      call((sink) => sink.loadPart(load, part, signal));
    return {
      destination,
      load,
      parts,
      all: rowsOfParts.flat(),
      call,
      prepare,
      loadPart,
      commit: () => call((sink) => sink.commit(load, NEVER_ABORTED)),
      release: () => call((sink) => sink.release(load)),
      async stage() {
        await prepare();
        for (const part of parts) await loadPart(part);
      },
      seen: async () => (await destination.rows()).toSorted(([a], [b]) => a - b),
      /** What is there after repeated calls. */
      async seenOnce() {
        const rows = await this.seen();
        return promises.mayRepeatRows ? rows.filter(([id], index) => id !== rows[index - 1]?.[0]) : rows;
      },
      staged: async () => (await destination.staged?.()) ?? [],
    };
  }

  describe(`the ${name} sink`, () => {
    it('describes the destination and changes nothing', async () => {
      const run = await setUp(0);

      expect(run.load.table.isAtomic).toBe(promises.isAtomic);
      expect(run.load.table.conversions).toHaveLength(SUITE_FIELDS.length);
      expect(run.load.table.label).not.toBe('');
      expect(await run.seen()).toEqual([]);
      expect(await run.staged()).toEqual([]);
    });

    it('takes parts in any order, on one connection or several', async () => {
      const run = await setUp(4);

      await run.call(async (sink) => {
        await sink.prepare(run.load);
        await sink.loadPart(run.load, run.parts[3]!, NEVER_ABORTED);
        await sink.loadPart(run.load, run.parts[1]!, NEVER_ABORTED);
      });
      await Promise.all([run.loadPart(run.parts[2]!), run.loadPart(run.parts[0]!)]);
      await run.commit();
      await run.release();

      expect(await run.seen()).toEqual(run.all);
      expect(await run.staged()).toEqual([]);
    });

    it('commits a load with no parts', async () => {
      const run = await setUp(0);

      await run.prepare();
      await run.commit();
      const { wasCommitted } = await run.release();

      if (promises.isAtomic) expect(wasCommitted).toBe(true);
      expect(await run.seen()).toEqual([]);
      expect(await run.staged()).toEqual([]);
    });

    it('bears every call being repeated', async () => {
      const run = await setUp(2);

      await run.stage();
      await run.stage();
      await run.commit();
      await run.stage();
      await run.commit();
      await run.release();
      await run.release();

      expect(await run.seenOnce()).toEqual(run.all);
      expect(await run.staged()).toEqual([]);
    });

    it('bears every call being made twice at once', async () => {
      const run = await setUp(2);
      const twice = (action: () => Promise<unknown>) => Promise.all([action(), action()]);

      await twice(run.prepare);
      await twice(() => Promise.all(run.parts.map((part) => run.loadPart(part))));
      await twice(run.commit);
      await twice(run.release);

      expect(await run.seenOnce()).toEqual(run.all);
      expect(await run.staged()).toEqual([]);
    });

    it('passes on a failure to read a part, and loads the part again', async () => {
      const run = await setUp(1);
      const failure = new Error('The bucket is gone.');

      await run.prepare();
      await expect(run.loadPart(cutShort(run.parts[0]!, () => Promise.reject(failure)))).rejects.toBe(
        failure,
      );
      await run.stage();
      await run.commit();
      await run.release();

      expect(await run.seenOnce()).toEqual(run.all);
    });

    it('ends a load when the signal says so, and loads the part again', async () => {
      const run = await setUp(1);
      const stop = new AbortController();
      const reason = new Error('Stopped.');
      const stopped = cutShort(run.parts[0]!, () => {
        stop.abort(reason);
        return Promise.reject(reason);
      });

      await run.prepare();
      await expect(run.loadPart(run.parts[0]!, AbortSignal.abort(reason))).rejects.toBe(reason);
      expect(await run.seen()).toEqual([]);
      await expect(run.loadPart(stopped, stop.signal)).rejects.toBe(reason);
      await run.stage();
      await run.commit();
      await run.release();

      expect(await run.seenOnce()).toEqual(run.all);
    });

    it('keeps two loads to one destination apart', async () => {
      const first = await setUp(1);
      const second = await setUp(1, 1000, first.destination);

      await Promise.all([first.stage(), second.stage()]);
      await second.commit();
      await second.release();
      await first.commit();
      await first.release();

      expect(await first.seen()).toEqual([...first.all, ...second.all]);
    });

    it('releases a load that was never prepared', async () => {
      const run = await setUp(1);

      const { wasCommitted } = await run.release();

      if (promises.isAtomic) expect(wasCommitted).toBe(false);
      expect(await run.seen()).toEqual([]);
      expect(await run.staged()).toEqual([]);
    });

    if (!promises.isAtomic) return;

    /** A process that was thought dead goes on from its first call, and nobody minds what it is told. */
    async function straggle(run: Awaited<ReturnType<typeof setUp>>) {
      await Promise.allSettled([run.prepare()]);
      await Promise.allSettled(run.parts.map((part) => run.loadPart(part)));
      const [commit] = await Promise.allSettled([run.commit()]);
      return commit.status;
    }

    it('shows no row before the commit, and commits nothing after a release', async () => {
      const run = await setUp(2);

      await run.stage();
      expect(await run.seen()).toEqual([]);
      expect(await run.release()).toEqual({ wasCommitted: false });
      expect(await run.staged()).toEqual([]);

      expect(await straggle(run)).toBe('rejected');
      expect(await run.release()).toEqual({ wasCommitted: false });
      expect(await run.seen()).toEqual([]);
      expect(await run.staged()).toEqual([]);
    });

    it('commits nothing after a release that came first of all', async () => {
      const run = await setUp(1);

      await run.release();

      expect(await straggle(run)).toBe('rejected');
      expect(await run.seen()).toEqual([]);
    });

    it('remembers a commit after its release', async () => {
      const run = await setUp(2);

      await run.stage();
      await run.commit();
      expect(await run.release()).toEqual({ wasCommitted: true });
      await straggle(run);

      expect(await run.release()).toEqual({ wasCommitted: true });
      expect(await run.seen()).toEqual(run.all);
      expect(await run.staged()).toEqual([]);
    });

    it('refuses to commit while a part is missing', async () => {
      const run = await setUp(2);

      await run.prepare();
      await run.loadPart(run.parts[1]!);

      await expect(run.commit()).rejects.toThrow();
      expect(await run.release()).toEqual({ wasCommitted: false });
      expect(await run.seen()).toEqual([]);
    });

    it('tells the truth when a release races a commit', async () => {
      const run = await setUp(1);

      await run.stage();
      const [[commit], { wasCommitted }] = await Promise.all([
        Promise.allSettled([run.commit()]),
        run.release(),
      ]);

      if (commit.status === 'fulfilled') expect(wasCommitted).toBe(true);
      expect(await run.seen()).toEqual(wasCommitted ? run.all : []);
    });
  });
}
