import { TransientError } from '../../base/errors.js';
import type { LaneTask } from '../plan/plan.js';
import { tuneV8 } from '../steps/tune-v8.js';
import { copyTask, type StepContext } from './copy-task.js';
import type { Piece, Position } from './receipt.js';

/** Closing a small table's file is mostly waiting, so the next tables are read meanwhile. */
const OVERLAP_ROWS = 50_000;
const MOST_OVERLAPPING = 8;

export interface StepWork {
  /** All that is safely staged, and the positions that it brings the lane to. */
  readonly pieces: Piece[];
  readonly positions: Record<number, Position>;
  readonly faults: { readonly task: LaneTask; readonly error: unknown }[];
  mustWait: boolean;
}

/** Works through a lane's tasks until the step is due. A lasting fault in one does not hold back the next. */
export async function copyTasks(
  tasks: readonly LaneTask[],
  positions: Readonly<Record<number, Position>>,
  deadline: number,
  step: StepContext,
): Promise<StepWork> {
  const work: StepWork = { pieces: [], positions: {}, faults: [], mustWait: false };
  const finishing: Promise<unknown>[] = [];
  tuneV8();

  for (const task of tasks) {
    const start = positions[task.feed] ?? { split: 0, round: step.ids.round, rowsRead: 0, dirty: {} };
    const { progress, fault, mustWait = false } = await copyTask(task, start, step);
    work.mustWait = mustWait;
    if (fault) {
      work.faults.push({ task, ...fault });
      await step.sources.close();
    }
    if (progress) {
      const staged = (pieces: Piece[]) => {
        work.pieces.push(...pieces);
        work.positions[task.feed] = progress.position;
      };
      finishing.push(progress.finish().then(staged, (error: unknown) => work.faults.push({ task, error })));
      const isSmall = progress.position.rowsRead - start.rowsRead < OVERLAP_ROWS;
      await finishing.at(isSmall ? -MOST_OVERLAPPING : -1);
    }

    const isCutShort = !fault && progress !== undefined && progress.position.split < task.splits.length;
    const mayPass = work.faults.some(({ error }) => error instanceof TransientError);
    if (isCutShort || mayPass || mustWait || step.signal.aborted || step.services.now() >= deadline) break;
  }
  await Promise.all(finishing);
  return work;
}
