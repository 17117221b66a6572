import { parentPort, workerData } from 'node:worker_threads';
import { failureOf, type Failure } from '../../shared/errors.js';
import type { LaneRef } from '../../shared/lane/step.js';
import type { RunEvent } from '../../shared/run/report.js';
import { openServices, type Setup } from './services.js';
import { runLane, together } from './steps.js';

export interface ThreadOrder {
  readonly setup: Setup;
  readonly lanes: readonly LaneRef[];
}

export type ThreadMessage =
  | { readonly type: 'progress'; readonly lane: number; readonly rowsRead: number }
  | { readonly type: 'event'; readonly event: RunEvent }
  | { readonly type: 'ended'; readonly failure?: Failure };

const { setup, lanes } = workerData as ThreadOrder;
const send = (message: ThreadMessage) => parentPort!.postMessage(message);
const onProgress = (lane: number, rowsRead: number) => send({ type: 'progress', lane, rowsRead });

// The only message that a thread is sent is to stop.
const stopper = new AbortController();
parentPort!.once('message', () => stopper.abort());

try {
  const services = await openServices(setup, (event) => send({ type: 'event', event }));
  await together(
    lanes.map((lane) => (signal) => runLane(lane, services, { signal, onProgress })),
    stopper.signal,
  );
  send({ type: 'ended' });
} catch (error) {
  send({ type: 'ended', failure: failureOf(error) });
}
