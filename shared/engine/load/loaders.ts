import pMap from 'p-map';
import { chunksOf, groupBy, sumOf } from '../../base/collections.js';
import { randomId, type RunRef } from '../../base/ids.js';
import type { Target, Task } from '../../contracts/destination.js';
import type { Job } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import { runKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY, writeRecord } from '../../store/records.js';
import { dealEvenly } from '../plan/lanes.js';
import type { RunPlan } from '../plan/plan.js';

/** Tasks of one table that are still to be done. */
export interface LoadTask {
  readonly table: number;
  readonly target: Target;
  readonly tasks: readonly Task[];
}

/** All that one loader needs: one connection, working through its tasks in order. */
export interface LoaderPlan {
  readonly speed: Job['speed'];
  /** When the run began, and when this loader was planned. */
  readonly readAtMs: number;
  readonly plannedAtMs: number;
  readonly tasks: readonly LoadTask[];
}

/** What Finalize asks for before it can go on. */
export interface Loaders {
  /** Twin calls of Finalize may share out the tasks differently, so each group of loaders has a name. */
  readonly loadId: string;
  readonly loaderCount: number;
}

export interface LoaderRef extends RunRef, Pick<Loaders, 'loadId'> {
  readonly loader: number;
}

/** A task costs about this many rows' time besides its own. */
const TASK_OVERHEAD_ROWS = 1000;
/** The loaders that work on the lake alone need no connection, so their tasks decide how many there are. */
const MOST_LAKE_LOADERS = 100;

/** Shares out the tasks among loaders, and stores the plan of each. */
export async function planLoad(
  ref: RunRef,
  plan: RunPlan,
  tasks: readonly LoadTask[],
  { store, now }: Pick<Services, 'store' | 'now'>,
): Promise<Loaders> {
  const inOrder = tasks.toSorted((a, b) => a.table - b.table);
  const { writers, parallelism } = plan.job;
  const stated = Math.max(...writers.map((writer) => writer.parallelism ?? 0));
  const lakeLimit = stated || Math.min(parallelism.max, MOST_LAKE_LOADERS);
  const groups = [...groupBy(inOrder, ({ target }) => target.server?.connection)].flatMap(
    ([connection, some]) =>
      dealEvenly(
        // One loader sends all of a change log, so that a key's changes stay in order.
        some.flatMap((table) =>
          chunksOf(table.tasks, table.target.isChangeLog ? table.tasks.length : 1).map((own) => ({
            table,
            own,
          })),
        ),
        connection === undefined ? lakeLimit : plan.loaderLimits[connection]!,
        ({ own }) => sumOf(own, (task) => task.rowCount + TASK_OVERHEAD_ROWS),
      ),
  );
  const loadId = randomId();
  await pMap(
    groups,
    (group, loader) => {
      const own = [...groupBy(group, ({ table }) => table)].map(([table, dealt]) => ({
        ...table,
        tasks: dealt.flatMap(({ own }) => own),
      }));
      const loaderPlan: LoaderPlan = {
        speed: plan.job.speed,
        readAtMs: plan.startedAtMs,
        plannedAtMs: now(),
        tasks: own,
      };
      return writeRecord(store, runKeys.loader(ref, loadId, loader), loaderPlan);
    },
    { concurrency: STORE_CONCURRENCY },
  );
  return { loadId, loaderCount: groups.length };
}
