import pMap from 'p-map';
import type { RunRef } from '../../base/ids.js';
import type { Services } from '../../contracts/services.js';
import type { Store } from '../../contracts/store.js';
import { runKeys } from '../../store/paths.js';
import { readRecord, requireRecord, STORE_CONCURRENCY, writeRecord } from '../../store/records.js';
import type { Signals } from '../run/round.js';
import { Pulse } from '../steps/heartbeat.js';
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
  return pMap(objects, ({ key }) => requireRecord<LoaderProgress>(store, key), {
    concurrency: STORE_CONCURRENCY,
  });
}

export function readLoader(store: Store, ref: LoaderRef): Promise<LoaderProgress | undefined> {
  return readRecord<LoaderProgress>(store, keyOf(ref));
}

/** Tells others how far a loader has come. */
export class LoaderPulse extends Pulse {
  task: number;
  rowsLoaded: number;
  private readonly startedAtMs: number;

  constructor(
    private readonly loader: LoaderRef,
    private readonly last: LoaderProgress | undefined,
    signals: Signals,
    services: Services,
  ) {
    super(loader, signals, services);
    this.task = last?.task ?? 0;
    this.rowsLoaded = last?.rowsLoaded ?? 0;
    this.startedAtMs = services.now();
  }

  report(): Promise<void> {
    const { task, rowsLoaded, last } = this;
    const updatedAtMs = this.services.now();
    const durationMs = (last?.durationMs ?? 0) + updatedAtMs - this.startedAtMs;
    const progress: LoaderProgress = {
      rowsLoaded,
      task,
      stepCount: (last?.stepCount ?? 0) + 1,
      durationMs,
      updatedAtMs,
    };
    return writeRecord(this.services.store, keyOf(this.loader), progress, { durable: false });
  }

  protected beat(): Promise<unknown>[] {
    return [this.report()];
  }
}
