import pMap from 'p-map';
import { failureOf } from '../../base/errors.js';
import type { Store } from '../../contracts/store.js';
import { isSinkTarget, type RunPlan } from '../../engine/plan/plan.js';
import { runKeys } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { deliveryOf, readShipment } from './load.js';
import type { Sinks } from './sinks.js';

/**
 * Drops what the sink tables that no resume needs have staged, in the Store and at their servers. A server
 * that cannot be reached must not keep a run from ending, so this returns a note for each such table.
 */
export async function releaseSinks(
  plan: RunPlan,
  isOver: (table: number) => boolean,
  store: Store,
  sinks: Sinks,
): Promise<Map<number, string>> {
  const { runId } = plan;
  const notes = new Map<number, string>();
  /** By connection, so that a server which is down is waited for only once. */
  const faults = new Map<string, string>();
  await pMap(
    plan.tables,
    async (target, table) => {
      if (!isSinkTarget(target) || !isOver(table)) return;
      await store.delete((await store.list(runKeys.parts(runId, table))).map(({ key }) => key));
      const shipment = await readShipment(store, runId, table);
      if (!shipment || (await store.get(runKeys.released(runId, table)))) return;

      const { connection } = target.writer.sink!;
      const delivery = deliveryOf(runId, table, target, shipment);
      try {
        await sinks.use(target, (sink) =>
          faults.has(connection) ? Promise.reject(new Error(faults.get(connection))) : sink.release(delivery),
        );
      } catch (error) {
        const { message } = failureOf(error);
        faults.set(connection, message);
        notes.set(table, `What delivery ${delivery.id} staged is left for a later sweep to drop: ${message}`);
        return;
      }
      await store.put(runKeys.released(runId, table), new Uint8Array(), { durable: false });
    },
    { concurrency: STORE_CONCURRENCY },
  );
  return notes;
}
