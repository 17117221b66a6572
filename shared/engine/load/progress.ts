import type { RunRef } from '../../base/ids.js';
import type { Store } from '../../contracts/store.js';
import { runKeys } from '../../store/paths.js';
import { mapConcurrently, readRecord, requireRecord, writeRecord } from '../../store/records.js';
import type { LoaderRef } from './loaders.js';

export interface LoaderProgress {
  readonly rowsLoaded: number;
  /** The loader is through with its tasks before this one. It only saves looking at them again. */
  readonly task: number;
  readonly stepCount: number;
  /** In all of its steps. */
  readonly durationMs: number;
  readonly updatedAtMs: number;
}

const keyOf = (ref: LoaderRef): string => `${runKeys.loading(ref)}${ref.loadId}-${ref.loader}.json`;

/** The loaders of one round. */
export async function readLoaders(store: Store, ref: RunRef): Promise<LoaderProgress[]> {
  const objects = await store.list(runKeys.loading(ref));
  return mapConcurrently(objects, ({ key }) => requireRecord<LoaderProgress>(store, key));
}

export function readLoader(store: Store, ref: LoaderRef): Promise<LoaderProgress | undefined> {
  return readRecord<LoaderProgress>(store, keyOf(ref));
}

export function writeLoader(store: Store, ref: LoaderRef, progress: LoaderProgress): Promise<void> {
  return writeRecord(store, keyOf(ref), progress, { durable: false });
}
