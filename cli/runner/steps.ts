import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { failureOf, TransientError } from '../../shared/base/errors.js';
import type { Services } from '../../shared/contracts/services.js';
import { recordItemFailure, runItemStep, type Item, placeOf } from '../../shared/engine/steps/items.js';
import type { StepResult } from '../../shared/engine/steps/step-result.js';

/** A killed run loses at most this much of each lane's work, and each step adds a file. */
const STEP_MS = 60_000;

/** Calls one step of the engine. A fault that may pass is tried again for about half a minute. */
export function callStep<T>(step: (deadline: number) => Promise<T>, signal?: AbortSignal): Promise<T> {
  return pRetry(() => step(Date.now() + STEP_MS), {
    retries: 5,
    signal,
    shouldRetry: ({ error }) => error instanceof TransientError,
  });
}

/** Calls a step until it is done, with the waits that it asks for. An abort ends the loop quietly. */
export async function repeatStep(
  step: (deadline: number, failures: number) => Promise<StepResult>,
  signal: AbortSignal,
): Promise<void> {
  try {
    for (let failures = 0; ;) {
      const result = await callStep((deadline) => step(deadline, failures), signal);
      if (result.status === 'done') return;
      failures = result.failures;
      await sleep(result.waitSeconds * 1000, undefined, { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

export interface LaneWatch {
  readonly signal: AbortSignal;
  readonly onProgress: (item: number, rowCount: number) => void;
}

/** Takes a lane or a loader to its end. It rejects only if the Store cannot even take the record of its failure. */
export async function runItem(ref: Item, services: Services, watch: LaneWatch): Promise<void> {
  const { signal } = watch;
  const onProgress = (rowCount: number) => watch.onProgress(placeOf(ref), rowCount);
  try {
    await repeatStep(
      (deadline, failures) => runItemStep({ ...ref, failures }, deadline, services, { signal, onProgress }),
      signal,
    );
  } catch (error) {
    await recordItemFailure(ref, failureOf(error), services).catch(() => Promise.reject(error as Error));
  }
}

/** Runs tasks side by side. The first to fail stops the others, and is thrown once they have all ended. */
export async function together(
  tasks: readonly ((signal: AbortSignal) => Promise<void>)[],
  outer: AbortSignal,
): Promise<void> {
  const failed = new AbortController();
  const signal = AbortSignal.any([outer, failed.signal]);
  // Each lane listens to it, and a job may have hundreds.
  setMaxListeners(0, signal);
  await Promise.all(tasks.map((task) => task(signal).catch((error: unknown) => failed.abort(error))));
  failed.signal.throwIfAborted();
}
