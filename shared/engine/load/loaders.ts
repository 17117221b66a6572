import pMap from 'p-map';
import { groupBy } from '../../base/collections.js';
import { randomId, type RunRef } from '../../base/ids.js';
import type { Target, StagedPart } from '../../contracts/destination.js';
import type { Job } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import { runKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY, writeRecord } from '../../store/records.js';
import { dealEvenly } from '../plan/lanes.js';
import type { RunPlan } from '../plan/plan.js';

/** Parts of one table that are still to be loaded. */
export interface LoadTask {
  readonly table: number;
  readonly target: Target;
  readonly parts: readonly StagedPart[];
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
  /** Twin calls of Finalize may share out the parts differently, so each group of loaders has a name. */
  readonly loadId: string;
  readonly loaderCount: number;
}

export interface LoaderRef extends RunRef, Pick<Loaders, 'loadId'> {
  readonly loader: number;
}

/** A part costs about this many rows' time besides its own. */
const PART_OVERHEAD_ROWS = 1000;

/** Shares out the parts among loaders, and stores the plan of each. */
export async function planLoad(
  ref: RunRef,
  plan: RunPlan,
  tasks: readonly LoadTask[],
  { store, now }: Pick<Services, 'store' | 'now'>,
): Promise<Loaders> {
  const inOrder = tasks.toSorted((a, b) => a.table - b.table);
  const groups = [...groupBy(inOrder, ({ target }) => target.server!.connection)].flatMap(
    ([connection, some]) =>
      dealEvenly(
        some.flatMap((task) => task.parts.map((part) => ({ task, part }))),
        plan.loaderLimits[connection]!,
        ({ part }) => part.file.rowCount + PART_OVERHEAD_ROWS,
      ),
  );
  const loadId = randomId();
  await pMap(
    groups,
    (group, loader) => {
      const own = [...groupBy(group, ({ task }) => task)].map(([task, dealt]) => ({
        ...task,
        parts: dealt.map(({ part }) => part),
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
