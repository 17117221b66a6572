import { TransientError } from '../../../base/errors.js';
import type { IcebergTable } from '../table.js';

/** Each lost race means that a rival has committed, so only a table under a flood of writers loses this many. */
const MOST_TRIES = 20;

/** Asks `attempt` about the newest version until it gives a table. It gives none when it loses a race. */
export async function untilDone(
  start: IcebergTable,
  attempt: (table: IcebergTable) => Promise<IcebergTable | undefined>,
): Promise<IcebergTable> {
  for (let table = start, tries = 0; tries < MOST_TRIES; tries++) {
    const done = await attempt((table = await table.reload()));
    if (done) return done;
  }
  throw new TransientError(`Other writers keep committing to ${start.label} first.`);
}
