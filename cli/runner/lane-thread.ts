import { parentPort, workerData } from 'node:worker_threads';
import { failureOf, type Failure } from '../../shared/base/errors.js';
import type { RunEvent } from '../../shared/contracts/report.js';
import type { Item } from '../../shared/engine/steps/items.js';
import { openServices, type Setup } from './services.js';
import { runItem, together } from './steps.js';

export interface ThreadOrder {
  readonly setup: Setup;
  readonly items: readonly Item[];
}

export type ThreadMessage =
  | { readonly type: 'progress'; readonly item: number; readonly rowCount: number }
  | { readonly type: 'event'; readonly event: RunEvent }
  | { readonly type: 'ended'; readonly failure?: Failure };

const { setup, items } = workerData as ThreadOrder;
const send = (message: ThreadMessage) => parentPort!.postMessage(message);
const onProgress = (item: number, rowCount: number) => send({ type: 'progress', item, rowCount });

// The only message that a thread is sent is to stop.
const stopper = new AbortController();
parentPort!.once('message', () => stopper.abort());

async function runItems(): Promise<void> {
  const services = await openServices(setup, (event) => send({ type: 'event', event }));
  await together(
    items.map((item) => (signal) => runItem(item, services, { signal, onProgress })),
    stopper.signal,
  );
}

runItems().then(
  () => send({ type: 'ended' }),
  (error: unknown) => send({ type: 'ended', failure: failureOf(error) }),
);
