import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { failureOf, TransientError } from '../../shared/errors.js';
import type { StepResult } from '../../shared/lane/step-result.js';
import { recordLaneFailure, runLaneStep, type LaneRef } from '../../shared/lane/step.js';
import type { Services } from '../../shared/services.js';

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
  readonly onProgress: (lane: number, rowsRead: number) => void;
}

/** Takes a lane to its end. It rejects only if the Store cannot even take the record of its failure. */
export async function runLane(ref: LaneRef, services: Services, watch: LaneWatch): Promise<void> {
  const { signal } = watch;
  const onProgress = (rowsRead: number) => watch.onProgress(ref.lane, rowsRead);
  try {
    await repeatStep(
      (deadline, failures) => runLaneStep({ ...ref, failures }, deadline, services, { signal, onProgress }),
      signal,
    );
  } catch (error) {
    await recordLaneFailure(ref, failureOf(error), services).catch(() => Promise.reject(error as Error));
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
