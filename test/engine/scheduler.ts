import { AsyncLocalStorage } from 'node:async_hooks';
import { TransientError } from '../../shared/errors.js';

/**
 * What can happen to one operation. A crash ends its process, so that all it asks for afterwards fails;
 * a freeze leaves the process alive but long delayed, while its caller takes it for dead.
 */
export const FAULTS = ['fail', 'lose the reply', 'repeat', 'crash before', 'crash after', 'freeze'] as const;
export type Fault = (typeof FAULTS)[number];

interface Process {
  isDead: boolean;
  frozenUntil: number;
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

/** Runs the operations of many processes one at a time, in a seeded order, and injects faults into them. */
export class Scheduler {
  operationCount = 0;
  readonly trace: string[] = [];
  afterEach = async () => {};
  private readonly current = new AsyncLocalStorage<Process>();
  private readonly waiting = [];
  private liveCount = 0;

  constructor(
    private readonly random: () => number,
    private readonly faultAt: (operation: number) => Fault | undefined,
  ) {}

  /** For the Store, the catalog and the source. A call from outside any process goes straight through. */
  readonly around = (operation: string, key: string, run: () => Promise<any>) => {
    const process = this.current.getStore();
    if (!process) return run();
    return new Promise((resolve, reject) =>
      this.waiting.push({ process, operation, key, run, resolve, reject }),
    );
  };

  /** One Lambda call. It rejects when the process crashes or freezes, though a frozen one goes on later. */
  call<T>(body: () => Promise<T>): Promise<T> {
    return new Promise((resolve, giveUp) => {
      this.liveCount++;
      this.current
        .run({ isDead: false, frozenUntil: 0, giveUp }, body)
        .then(
          (value) => this.current.exit(() => resolve(value)),
          (error) => giveUp(error),
        )
        .finally(() => this.liveCount--);
    });
  }

  /** Until `work` has ended and so has every process, the frozen ones too. */
  async drive<T>(work: Promise<T>): Promise<T> {
    let hasEnded = false;
    work.finally(() => (hasEnded = true)).catch(() => {});
    for (;;) {
      await new Promise(setImmediate);
      if (this.waiting.length > 0) await this.runOne();
      else if (hasEnded && this.liveCount === 0) return work;
    }
  }

  private async runOne() {
    const awake = this.waiting.filter(({ process }) => process.frozenUntil <= this.operationCount);
    const ready = awake.length > 0 ? awake : this.waiting;
    const next = ready[Math.floor(this.random() * ready.length)];
    this.waiting.splice(this.waiting.indexOf(next), 1);
    const { process, operation, key, run, resolve, reject } = next;
    if (process.isDead) return reject(new TransientError('The process is dead.'));

    const fault = this.faultAt(this.operationCount++);
    this.trace.push(`${operation} ${key} ${fault ?? ''}`);
    const error = new TransientError(`Injected: ${fault}.`);
    if (fault === 'freeze') {
      process.frozenUntil = this.operationCount + this.random() * 200;
      process.giveUp(error);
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
    await this.afterEach();
  }
}
