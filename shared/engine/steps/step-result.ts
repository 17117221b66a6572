import { startOfRun } from '../../base/ids.js';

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

/** Longer as the wait goes on, to spare the execution's history, and uneven, so that waiting lanes part. */
export function queueSeconds(runId: string, nowMs: number): number {
  const ageSeconds = (nowMs - startOfRun(runId).getTime()) / 1000;
  return Math.min(60, Math.max(1, ageSeconds / 20)) * (0.5 + Math.random());
}
