import { sumOf } from '../../base/collections.js';
import { digestOf } from '../../base/ids.js';
import type { Load } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import type { SinkTarget } from '../../engine/plan/plan.js';
import { runKeys } from '../../store/paths.js';
import { readRecord } from '../../store/records.js';
import type { DataFile } from '../hive/manifest.js';

/** Stored once a table has passed its gate, and before its sink hears of the run. */
export interface Shipment {
  /** A file for each part. */
  readonly files: readonly DataFile[];
}

export function readShipment(store: Store, runId: string, table: number): Promise<Shipment | undefined> {
  return readRecord<Shipment>(store, runKeys.shipment(runId, table));
}

export function deliveryOf(runId: string, table: number, target: SinkTarget, { files }: Shipment): Load {
  return {
    id: digestOf([runId, table]).slice(0, 16),
    table: target.sink.table,
    fields: target.fields,
    partCount: files.length,
    rowCount: sumOf(files, (file) => file.rowCount),
  };
}

/** The indexes of the parts that a loader has seen to their end, in any round. */
export async function loadedParts(store: Store, runId: string, table: number): Promise<Set<number>> {
  const folder = runKeys.loadedParts(runId, table);
  return new Set((await store.list(folder)).map(({ key }) => Number(key.slice(folder.length))));
}
