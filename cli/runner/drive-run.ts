import { once } from 'node:events';
import { sumOf } from '../../shared/collections.js';
import { cleanUpRun, finalizeRun, type Finalized, type Stop } from '../../shared/commit/finalize.js';
import { failureOf } from '../../shared/errors.js';
import { unplannedReport } from '../../shared/run/build-report.js';
import type { RunRef } from '../../shared/run/ids.js';
import type { Report } from '../../shared/run/report.js';
import type { StartedRun } from '../../shared/run/start.js';
import type { Services } from '../../shared/services.js';
import type { RunWatch } from '../backend/backend.js';
import { runLanes } from './lanes.js';
import type { Setup } from './services.js';
import { callStep } from './steps.js';

export interface LocalRun extends RunRef, Pick<Stop, 'job' | 'trigger'> {
  readonly setup: Setup;
  readonly services: Services;
  /** Plans the run, unless it is resumed. */
  readonly begin: () => Promise<StartedRun>;
}

/** Does on one machine what the state machine does on AWS. A run that fails is a report, not a throw. */
export async function driveRun(run: LocalRun, watch: RunWatch): Promise<Report> {
  const { runId, round, setup, services, job, trigger } = run;
  const { signal } = watch;
  const ref = { runId, round };
  let isCommitting = false;
  try {
    // Planning cannot be cut short, but it need not be waited for: a late plan finds the run stopped.
    signal.throwIfAborted();
    const started = await Promise.race([run.begin(), rejectOnAbort(signal)]);
    watch.onPlanned?.(started);

    const rowsByLane = new Map<number, number>();
    await runLanes(started, setup, services, {
      signal,
      onProgress(lane, rowsRead) {
        rowsByLane.set(lane, rowsRead);
        const total = sumOf(rowsByLane.values(), (rows) => rows);
        watch.onProgress?.({ rowsRead: total, estimatedRows: started.estimatedRows });
      },
    });
    signal.throwIfAborted();
    isCommitting = true;
    return await settle((deadline) => finalizeRun(ref, deadline, services), signal);
  } catch (error) {
    const stop = { failure: failureOf(error), discard: signal.aborted, job, trigger };
    try {
      return await settle((deadline) => cleanUpRun(ref, stop, deadline, services));
    } catch {
      // The warehouse cannot take a report either, and the first failure says why.
      const report = unplannedReport(runId, stop.failure, stop, services.now());
      return isCommitting ? { ...report, isUnsettled: true, isResumable: true } : report;
    }
  }
}

/** Calls Finalize or Cleanup until it has a report. */
export async function settle(
  step: (deadline: number) => Promise<Finalized>,
  signal?: AbortSignal,
): Promise<Report> {
  for (;;) {
    const result = await callStep(step, signal);
    if (result.status === 'done') return result.report;
  }
}

async function rejectOnAbort(signal: AbortSignal): Promise<never> {
  await once(signal, 'abort');
  throw signal.reason;
}
