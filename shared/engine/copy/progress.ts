import type { RunRef } from '../../base/ids.js';
import type { Services } from '../../contracts/services.js';
import { runKeys } from '../../store/paths.js';
import { writeRecord } from '../../store/records.js';
import { signalNames } from '../run/round.js';

export interface LaneProgress {
  /** In all of the lane's steps. It can fall, when a step is done again. */
  readonly rowsRead: number;
  readonly isWaiting: boolean;
  readonly updatedAtMs: number;
}

/** Tells others how far a lane has come, and how many dirty rows it has found. */
export class LaneReporter {
  private rowsRead = 0;
  /** By table, for those with a count threshold. */
  readonly dirty = new Map<number, number>();
  private readonly announced = new Map<number, string>();

  constructor(
    private readonly ids: RunRef & { lane: number },
    private readonly services: Services,
    private readonly onProgress: (rowsRead: number) => void,
  ) {}

  countRows(rowCount: number): void {
    this.onProgress((this.rowsRead += rowCount));
  }

  report(isWaiting: boolean): Promise<void> {
    const progress: LaneProgress = { rowsRead: this.rowsRead, isWaiting, updatedAtMs: this.services.now() };
    return writeRecord(this.services.store, `${runKeys.progress(this.ids)}${this.ids.lane}.json`, progress, {
      durable: false,
    });
  }

  async announceDirty(): Promise<void> {
    const { store } = this.services;
    for (const [table, count] of this.dirty) {
      const key = runKeys.signals(this.ids) + signalNames.dirty(table, this.ids.lane, count);
      const former = this.announced.get(table);
      if (key === former) continue;
      await writeRecord(store, key, {}, { durable: false });
      this.announced.set(table, key);
      if (former !== undefined) await store.delete([former]);
    }
  }
}
