import { cleanUpExecution, endingOf, failureOfCaught } from '../shared/aws/endings.js';
import type { CleanupEvent } from '../shared/aws/states.js';
import { TransientError } from '../shared/base/errors.js';
import { sweep } from '../shared/engine/maintenance/sweep.js';
import { recordItemFailure } from '../shared/engine/steps/items.js';
import { defineHandler, services, settings } from './runtime.js';

/** Kept in reserve, to finish the current table before Lambda ends the process. */
const CLOSING_MS = 180_000;

export const handler = defineHandler(async (event: CleanupEvent, { deadline, hardDeadline }) => {
  switch (event.reason) {
    case 'laneFailed':
      await recordItemFailure(event.lane, failureOfCaught(event.caught), services);
      return {};
    case 'runFailed': {
      const ending = { execution: event.execution, failure: failureOfCaught(event.caught), discard: false };
      return { ...event.caught, ...(await cleanUpExecution(ending, deadline, settings, services)) };
    }
    case 'sweep':
      return retryUnlessDone(await sweep(hardDeadline - CLOSING_MS, services));
    case undefined: {
      const ending = endingOf(event);
      if (!ending) return {};
      return retryUnlessDone(await cleanUpExecution(ending, hardDeadline - CLOSING_MS, settings, services));
    }
  }
});

/** No state machine loops over an event's handler, but Lambda calls it again if it fails. */
function retryUnlessDone({ status }: { status: string }): object {
  if (status === 'again') throw new TransientError('There was more to clean up than one call had time for.');
  return {};
}
