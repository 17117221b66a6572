import { SailfanError } from '../../base/errors.js';
import type { Plan } from '../../engine/plan/plan.js';
import type { PlanServices } from '../../engine/plan/servers.js';

/** What fails at all mostly fails at once, and a slow view is not worth the wait. */
const TRY_MS = 1000;

/**
 * Starts to read each table that has no key, since only that shows a view whose function is broken, or a foreign table
 * whose server is gone. Gives the error of each that fails, by its place in `plan.tables`.
 */
export async function tryReads(plan: Plan, services: PlanServices): Promise<Map<number, SailfanError>> {
  const errors = new Map<number, SailfanError>();
  const connection = await services.connection(plan.scans[0]!.inputs[0]!.connection);
  const source = await services.openSource({
    reader: plan.readers[0]!,
    connection,
    endpoint: connection.replicas[0]!,
    services,
  });
  try {
    for (const { inputs, tables } of plan.scans) {
      const { table } = inputs[0]!;
      if (table.splitKey.length > 0) continue;
      const signal = AbortSignal.timeout(TRY_MS);
      try {
        const [whole] = await source.split(table, 1);
        const batches = source.read(table, whole!.range, { signal })[Symbol.asyncIterator]();
        await batches.next();
        await batches.return?.();
      } catch (error) {
        if (signal.aborted) continue;
        if (!(error instanceof SailfanError)) throw error;
        errors.set(tables[0]!, error);
      }
    }
  } finally {
    await source.close();
  }
  return errors;
}
