import { MOST_LANE_TURNS, type LaneState } from '../shared/aws/states.js';
import { SailfanError } from '../shared/errors.js';
import type { StepResult } from '../shared/lane/step-result.js';
import { runLaneStep } from '../shared/lane/step.js';
import { formatCount } from '../shared/wording.js';
import { defineHandler, logger, services } from './runtime.js';

export const handler = defineHandler(
  async (
    { runId, round, lane, failures, turn }: LaneState,
    { deadline, hardDeadline },
  ): Promise<LaneState & StepResult> => {
    logger.appendKeys({ runId, lane });
    if (turn >= MOST_LANE_TURNS) {
      throw new SailfanError(
        `Lane ${lane} has taken ${formatCount(turn)} steps, and its execution's history is nearly full. Resume the ` +
          'run. If the lane was waiting for its connection, raise "maxReaders" or spread the schedules.',
      );
    }
    const result = await runLaneStep({ runId, round, lane, failures }, deadline, services, { hardDeadline });
    return { runId, round, lane, turn: turn + 1, ...result };
  },
);
