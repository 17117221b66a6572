import { MOST_LANE_TURNS, type ItemState } from '../shared/aws/states.js';
import { SailfanError } from '../shared/base/errors.js';
import { formatCount } from '../shared/base/wording.js';
import { runItemStep, placeOf } from '../shared/engine/steps/items.js';
import type { StepResult } from '../shared/engine/steps/step-result.js';
import { defineHandler, logger, services } from './runtime.js';

export const handler = defineHandler(
  async ({ turn, ...item }: ItemState, { deadline, hardDeadline }): Promise<ItemState & StepResult> => {
    const [role, place] = [item.kind, placeOf(item)];
    logger.appendKeys({ runId: item.runId, [role]: place });
    if (turn >= MOST_LANE_TURNS) {
      throw new SailfanError(
        `The run's ${role} ${place} has taken ${formatCount(turn)} steps, and its execution's history is nearly full. Resume the ` +
          'run. If it was waiting for its connection, raise "maxReaders" or spread the schedules.',
      );
    }
    const result = await runItemStep(item, deadline, services, { hardDeadline });
    return { ...item, turn: turn + 1, ...result };
  },
);
