import type { RunRef } from '../run/ids.js';
import { runKeys } from '../run/keys.js';
import { writeRecord } from '../run/records.js';
import { signalNames, Signals } from '../run/round.js';
import type { Services } from '../services.js';

const HEARTBEAT_MS = 5000;

export interface LaneProgress {
  /** In all of the lane's steps. It can fall, when a step is done again. */
  readonly rowsRead: number;
  readonly isWaiting: boolean;
  readonly updatedAtMs: number;
}

/** Tells others how far a lane has come, and learns of a stop or of a table that has failed elsewhere. */
export class Heartbeat {
  rowsRead = 0;
  /** By table, for those with a count threshold. */
  readonly dirty = new Map<number, number>();
  private readonly announced = new Map<number, string>();
  private readonly stopper = new AbortController();
  private timer?: NodeJS.Timeout;
  private beating?: Promise<void>;

  constructor(
    private readonly ids: RunRef & { lane: number },
    public signals: Signals,
    private readonly services: Services,
  ) {}

  /** Fires when the run is stopped. */
  get stopSignal(): AbortSignal {
    return this.stopper.signal;
  }

  start(keepAlive: () => Promise<void>): void {
    this.timer = setInterval(() => {
      // Nothing that is committed depends on a heartbeat, so one that fails is only missed.
      this.beating ??= Promise.allSettled([
        this.listen(),
        keepAlive(),
        this.report(false),
        this.announceDirty(),
      ]).then(() => (this.beating = undefined));
    }, HEARTBEAT_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await this.beating;
  }

  report(isWaiting: boolean): Promise<void> {
    const progress: LaneProgress = { rowsRead: this.rowsRead, isWaiting, updatedAtMs: this.services.now() };
    return writeRecord(this.services.store, `${runKeys.progress(this.ids)}${this.ids.lane}.json`, progress, {
      durable: false,
    });
  }

  private async listen(): Promise<void> {
    this.signals = await Signals.read(this.services.store, this.ids);
    if (this.signals.isStopped) this.stopper.abort();
  }

  private async announceDirty(): Promise<void> {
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
