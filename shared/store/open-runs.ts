import type { Store } from '../contracts/store.js';
import { warehouseKeys } from './paths.js';

/** The runs that are under way, can be resumed, or have not yet dropped what they staged. */
export async function openRunIds(store: Store): Promise<string[]> {
  return (await store.listKeys(warehouseKeys.openRuns)).map((key) =>
    key.slice(warehouseKeys.openRuns.length),
  );
}
