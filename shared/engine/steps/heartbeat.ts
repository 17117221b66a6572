import type { RunRef } from '../../base/ids.js';
import type { Services } from '../../contracts/services.js';
import { Signals } from '../run/round.js';

const HEARTBEAT_MS = 5000;

/** Gives a sign of life every few seconds, and learns of a stop or of a table that has failed elsewhere. */
export abstract class Pulse {
  private readonly stopper = new AbortController();
  private timer?: NodeJS.Timeout;
  private beating?: Promise<void>;

  constructor(
    private readonly ref: RunRef,
    public signals: Signals,
    protected readonly services: Services,
  ) {}

  /** Fires when the run is stopped. */
  get stopSignal(): AbortSignal {
    return this.stopper.signal;
  }

  start(keepAlive: () => Promise<void>): void {
    this.timer = setInterval(() => {
      // Nothing that is committed depends on a heartbeat, so one that fails is only missed.
      this.beating ??= Promise.allSettled([this.listen(), keepAlive(), ...this.beat()]).then(
        () => (this.beating = undefined),
      );
    }, HEARTBEAT_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await this.beating;
  }

  protected abstract beat(): Promise<unknown>[];

  private async listen(): Promise<void> {
    this.signals = await Signals.read(this.services.store, this.ref);
    if (this.signals.isStopped) this.stopper.abort();
  }
}
