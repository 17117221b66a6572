import type { Store } from '../contracts/store.js';
import type { Manifest } from '../destinations/hive/manifest.js';
import { warehouseKeys } from './paths.js';

// The manifests say what is undone. These marks let a list of jobs or runs know it without opening a table.

export function markUndone(store: Store, runId: string): Promise<void> {
  return store.put(warehouseKeys.undoneRuns + runId, new Uint8Array());
}

/** The runs of which a commit has been rolled back. */
export async function readUndoneRuns(store: Store): Promise<Set<string>> {
  const folder = warehouseKeys.undoneRuns;
  return new Set((await store.listKeys(folder)).map((key) => key.slice(folder.length)));
}

/** Whether a run's version of a table was rolled back. A manifest forgets that as the version expires. */
export function isUndone(
  { undone, expiredThrough }: Manifest,
  version: number,
  isRunMarked: boolean,
): boolean {
  return version > expiredThrough ? undone.includes(version) : isRunMarked;
}
