import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { groupBy } from '../../shared/collections.js';
import { SailfanError } from '../../shared/errors.js';
import { holdSnapshots } from '../../shared/lane/snapshots.js';
import type { StartedRun } from '../../shared/run/start.js';
import type { Services } from '../../shared/services.js';
import type { ThreadMessage, ThreadOrder } from './lane-thread.js';
import type { Setup } from './services.js';
import { repeatStep, runLane, together, type LaneWatch } from './steps.js';

/** Runs all of a round's lanes at once, and holds their snapshots meanwhile. */
export async function runLanes(
  run: StartedRun,
  setup: Setup,
  services: Services,
  watch: LaneWatch,
): Promise<void> {
  const ref = { runId: run.runId, round: run.round };
  const lanes = Array.from({ length: run.laneCount }, (_, lane) => ({ ...ref, lane }));
  const threadCount = Math.min(lanes.length, availableParallelism());
  const tasks =
    threadCount > 1
      ? [...groupBy(lanes, ({ lane }) => lane % threadCount).values()].map(
          (some) => (signal: AbortSignal) =>
            runThread({ setup, lanes: some }, services, { ...watch, signal }),
        )
      : lanes.map((lane) => (signal: AbortSignal) => runLane(lane, services, { ...watch, signal }));
  if (!run.holdsSnapshots) return together(tasks, watch.signal);

  const lanesEnded = new AbortController();
  const hold = (signal: AbortSignal) =>
    repeatStep((deadline) => holdSnapshots(ref, deadline, services, { signal }), signal);
  await together(
    [
      (signal) => together(tasks, signal).finally(() => lanesEnded.abort()),
      (signal) => hold(AbortSignal.any([signal, lanesEnded.signal])),
    ],
    watch.signal,
  );
}

async function runThread(order: ThreadOrder, services: Services, watch: LaneWatch): Promise<void> {
  if (watch.signal.aborted) return;
  const thread = new Worker(new URL('lane-thread.js', import.meta.url), { workerData: order });
  const stop = () => thread.postMessage('stop');
  watch.signal.addEventListener('abort', stop);
  try {
    await new Promise<void>((resolve, reject) => {
      const fail = (cause: string) => reject(new SailfanError(`A thread of lanes ended early: ${cause}`));
      thread.on('error', (error) => fail(error.message));
      thread.on('exit', (status) => fail(`its exit status was ${status}.`));
      thread.on('message', (message: ThreadMessage) => {
        if (message.type === 'progress') watch.onProgress(message.lane, message.rowsRead);
        else if (message.type === 'event') void services.notify(message.event);
        else if (message.failure) reject(Object.assign(new Error(), message.failure));
        else resolve();
      });
    });
  } finally {
    watch.signal.removeEventListener('abort', stop);
    await thread.terminate();
  }
}
