import type { RunRef } from '../../base/ids.js';
import type { Store } from '../../contracts/store.js';
import { Signals } from '../run/round.js';

const HEARTBEAT_MS = 5000;

/** Every few seconds it tells others that a step is alive, and learns of a stop or of a table that failed elsewhere. */
export class Heartbeat {
  private readonly stopper = new AbortController();
  private timer?: NodeJS.Timeout;
  private beating?: Promise<void>;

  constructor(
    private readonly store: Store,
    private readonly ref: RunRef,
    public signals: Signals,
  ) {}

  /** Fires when the run is stopped. */
  get stopSignal(): AbortSignal {
    return this.stopper.signal;
  }

  start(beat: () => Promise<unknown>[]): void {
    this.timer = setInterval(() => {
      // Nothing that is committed depends on a heartbeat, so one that fails is only missed.
      this.beating ??= Promise.allSettled([this.listen(), ...beat()]).then(() => (this.beating = undefined));
    }, HEARTBEAT_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await this.beating;
  }

  private async listen(): Promise<void> {
    this.signals = await Signals.read(this.store, this.ref);
    if (this.signals.isStopped) this.stopper.abort();
  }
}
