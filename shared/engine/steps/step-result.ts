import { failureOf, TransientError, type Failure } from '../../base/errors.js';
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

/** About two minutes in all, which outlasts a restart or an Aurora failover. */
export const BACK_OFF_SECONDS: readonly number[] = [1, 1, 2, 4, 8, 15, 30, 30, 30];

export function failureAfter(error: unknown, retries: number): Failure {
  const { name, message } = failureOf(error);
  return {
    name,
    message: error instanceof TransientError ? `${message} (Tried ${retries + 1} times.)` : message,
  };
}

/** Longer as the wait goes on, to spare the execution's history, and uneven, so that waiting lanes part. */
export function queueSeconds(runId: string, nowMs: number): number {
  const ageSeconds = (nowMs - startOfRun(runId).getTime()) / 1000;
  return Math.min(60, Math.max(1, ageSeconds / 20)) * (0.5 + Math.random());
}
