export interface StepResult {
  readonly status: 'done' | 'again';
  /** Whole seconds to wait before the next call. */
  readonly waitSeconds: number;
  /** Faults in a row with no progress between them. The next call takes it. */
  readonly failures: number;
}

export const DONE: StepResult = { status: 'done', waitSeconds: 0, failures: 0 };

export function again(waitSeconds: number, failures = 0): StepResult {
  return { status: 'again', waitSeconds: Math.ceil(waitSeconds), failures };
}
