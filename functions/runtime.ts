import { Logger } from '@aws-lambda-powertools/logger';
import type { Context } from 'aws-lambda';
import { Notifier } from '../shared/aws/notifier.js';
import { createServices } from '../shared/aws/services.js';
import { readSettings } from '../shared/aws/settings.js';
import { failureOf } from '../shared/base/errors.js';
import type { Services } from '../shared/contracts/services.js';

// What every handler shares. It is set up once, while Lambda starts the process.

export const settings = readSettings();
export const logger = new Logger({
  serviceName: 'sailfan',
  persistentKeys: { environment: settings.environment },
});
export const notifier = new Notifier(settings, logger);
export const services: Services = createServices(settings, notifier);

export interface Deadlines {
  /** When a step should stop, so that a retry has little to redo. */
  readonly deadline: number;
  /** When Lambda ends the process. */
  readonly hardDeadline: number;
}

export type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;

export function defineHandler<Event, Result>(
  handle: (event: Event, deadlines: Deadlines) => Promise<Result>,
): Handler<Event, Result> {
  return async (event, context) => {
    logger.addContext(context);
    const hardDeadline = Date.now() + context.getRemainingTimeInMillis();
    try {
      return await handle(event, { deadline: Date.now() + settings.stepSeconds * 1000, hardDeadline });
    } catch (error) {
      const failure = failureOf(error);
      logger.error('Step failed', { failure });
      // Lambda logs all of an error's properties, and a driver's error in `cause` may quote a row.
      throw Object.assign(new Error(failure.message), { name: failure.name });
    } finally {
      logger.resetKeys();
    }
  };
}
