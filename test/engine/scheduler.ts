import { TransientError } from '../../shared/base/errors.js';
import type { Around } from '../store/memory-store.js';

/**
 * What can happen to one operation. A crash ends its process, so that all it asks for afterwards fails;
 * a freeze leaves the process alive but long delayed, while its caller takes it for dead.
 */
export const FAULTS = ['fail', 'lose the reply', 'repeat', 'crash before', 'crash after', 'freeze'] as const;
/** A stall is a freeze that the caller waits out, which matters only among rivals. */
export type Fault = (typeof FAULTS)[number] | 'stall';

export interface Step {
  process: number;
  operation: string;
  key: string;
  fault?: Fault;
}

interface Process {
  id: number;
  isDead: boolean;
  wakesAt: number;
  giveUp(error: Error): void;
}

export function seededRandom(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Far more than any schedule needs, so that work which never ends is a failure and not a hang. */
const MOST_OPERATIONS = 20_000;

/** Runs the operations of many processes one at a time, in a seeded order, and injects faults into them. */
export class Scheduler {
  operationCount = 0;
  readonly trace: Step[] = [];
  afterEach = async (_operation: string) => {};
  private readonly waiting = [];
  private liveCount = 0;
  private processCount = 0;

  constructor(
    private readonly random: () => number,
    private readonly faultAt: (operation: number) => Fault | undefined,
  ) {}

  /**
   * One Lambda call, whose operations go through `around`. It rejects when the process crashes or freezes,
   * though a frozen one goes on later.
   */
  call<T>(body: (around: Around) => Promise<T>): Promise<T> {
    return new Promise((succeed, giveUp) => {
      const process: Process = { id: this.processCount++, isDead: false, wakesAt: 0, giveUp };
      this.liveCount++;
      body(
        (operation, key, run) =>
          new Promise((resolve, reject) =>
            this.waiting.push({ process, operation, key, run, resolve, reject }),
          ),
      )
        .then(succeed, giveUp)
        .finally(() => this.liveCount--);
    });
  }

  /** Until others have done this many operations, or have none left to do. */
  pause(operationCount: number): Promise<void> {
    const process = { wakesAt: this.operationCount + operationCount };
    return new Promise((resolve) => this.waiting.push({ process, resolve }));
  }

  /** Until `work` has ended and so has every process, the frozen ones too. */
  async drive<T>(work: Promise<T>): Promise<T> {
    let hasEnded = false;
    work.finally(() => (hasEnded = true)).catch(() => {});
    for (;;) {
      await new Promise(setImmediate);
      if (this.operationCount > MOST_OPERATIONS) throw new Error('The work never ends.');
      if (this.waiting.length > 0) await this.runOne();
      else if (hasEnded && this.liveCount === 0) return work;
    }
  }

  private async runOne() {
    const awake = this.waiting.filter(({ process }) => process.wakesAt <= this.operationCount);
    const ready = awake.length > 0 ? awake : this.waiting;
    const next = ready[Math.floor(this.random() * ready.length)];
    this.waiting.splice(this.waiting.indexOf(next), 1);
    const { process, operation, key, run, resolve, reject } = next;
    if (!run) return resolve();
    if (process.isDead) return reject(new TransientError('The process is dead.'));

    const fault = this.faultAt(this.operationCount++);
    this.trace.push({ process: process.id, operation, key, fault });
    const error = fault && new TransientError(`Injected: ${fault}.`);
    if (fault === 'freeze' || fault === 'stall') {
      process.wakesAt = this.operationCount + this.random() * 300;
      if (fault === 'freeze') process.giveUp(error);
      return void this.waiting.push(next);
    }
    try {
      if (fault === 'repeat') await run();
      const result = fault === 'fail' || fault === 'crash before' ? undefined : await run();
      if (fault === undefined || fault === 'repeat') resolve(result);
      else reject(error);
    } catch (failure) {
      reject(failure);
    }
    if (fault?.startsWith('crash')) {
      process.isDead = true;
      process.giveUp(error);
    }
    await this.afterEach(operation);
  }
}
