import { setTimeout as sleep } from 'node:timers/promises';
import { failureOf, TransientError, type Failure } from '../../base/errors.js';
import { randomId } from '../../base/ids.js';
import type { Services } from '../../contracts/services.js';
import type { Part, Sink } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import { checkWatermarks, movesWatermark } from '../../destinations/commit-rules.js';
import { checkIsFreshest } from '../../destinations/staged/earlier-writes.js';
import { claimRows } from '../../destinations/staged/intents.js';
import { loadedParts } from '../../destinations/staged/load.js';
import { plainBytesOf } from '../../destinations/staged/part-writer.js';
import { readLedger } from '../../destinations/staged/sink-state.js';
import { Sinks } from '../../destinations/staged/sinks.js';
import { readParquet } from '../../formats/parquet/read-file.js';
import { runKeys } from '../../store/paths.js';
import { requireRecord } from '../../store/records.js';
import { mapInFull } from '../../store/rules.js';
import type { StepOptions } from '../copy/lane-step.js';
import { raiseSignal, signalNames, Signals } from '../run/round.js';
import { ReaderTicket } from '../steps/connection-lease.js';
import { cutOffAt } from '../steps/cut-off.js';
import { again, BACK_OFF_SECONDS, DONE, failureAfter, queueSeconds, type StepResult } from '../steps/step-result.js';
import { Throttle } from '../steps/throttle.js';
import type { LoaderPlan, LoaderRef, LoadTask } from './loaders.js';
import { LoaderPulse, readLoader } from './progress.js';

const RIVAL_WAIT_SECONDS = 5;

const TOO_LONG =
  'The server did not take one part before its Lambda ran out of time. Look there for a lock that holds it up.';

/** Why a step ends with parts left. */
type Pause = 'due' | 'rival';

/**
 * Loads parts until the deadline, and marks each as loaded. Any number of attempts may run at once, or die
 * at any line: the sink bears a part that comes twice.
 */
export async function runLoadStep(
  { failures, ...ref }: LoaderRef & { readonly failures: number },
  deadline: number,
  services: Services,
  options: StepOptions = {},
): Promise<StepResult> {
  const { store } = services;
  const { runId, loader } = ref;
  const [plan, last, signals] = await Promise.all([
    requireRecord<LoaderPlan>(store, runKeys.loader(ref, ref.loadId, loader)),
    readLoader(store, ref),
    Signals.read(store, ref),
  ]);
  if (signals.isStopped) return DONE;

  const pulse = new LoaderPulse(ref, last, signals, services);
  options.onProgress?.(pulse.rowsLoaded);
  const { connection: name } = plan.tasks[0]!.target.writer.sink!;
  const { isLimitShared, maxReaders } = await services.connection(name);
  const ticket = new ReaderTicket(plan.tasks[0]!.target.sink.server, randomId(), services);
  if (isLimitShared && !(await ticket.take(maxReaders))) {
    await pulse.report();
    return again(queueSeconds(runId, services.now()), failures);
  }

  const cutOff = cutOffAt(options.hardDeadline, services.now(), TOO_LONG, [pulse.stopSignal, options.signal]);
  const { signal } = cutOff;
  const sinks = new Sinks(services);
  const throttle = new Throttle(plan.speed, services.now());
  const isOpen = (table: number) => !pulse.signals.has(signalNames.loadFailed(table));
  let partCount = 0;

  const partOf = ({ delivery }: LoadTask, { index, file }: LoadTask['parts'][number]): Part => ({
    index,
    rowCount: file.rowCount,
    async *read() {
      for await (const batch of readParquet(store, file, delivery.fields)) {
        const writtenBytes = plan.speed.writerBytes === undefined ? 0 : plainBytesOf(batch);
        throttle.charge(
          { readRows: 0, readBytes: 0, writtenRows: batch.rowCount, writtenBytes },
          services.now(),
        );
        const pauseMs = throttle.pausedUntilMs - services.now();
        if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
        signal.throwIfAborted();
        yield batch;
      }
    },
  });

  /** False while another run may be sending the same rows. */
  const begin = async ({ target, delivery }: LoadTask, sink: Sink): Promise<boolean> => {
    await checkIsFreshest(store, target, plan.readAtMs);
    if (!delivery.table.isAtomic) {
      if (!(await claimRows({ runId, target, delivery, sink, sinceMs: plan.plannedAtMs }, services)))
        return false;
    } else if (movesWatermark(target)) {
      // The commit decides. This only spares the server a load that is sure to be refused.
      checkWatermarks((await readLedger(store, target.name)).watermarks, target);
    }
    await sink.prepare(delivery);
    return true;
  };

  const loadTask = async (task: LoadTask, sink: Sink): Promise<Pause | undefined> => {
    const { table, delivery } = task;
    const loaded = await loadedParts(store, runId, table);
    for (const [place, part] of task.parts.filter(({ index }) => !loaded.has(index)).entries()) {
      if (!isOpen(table)) break;
      if (partCount > 0 && services.now() >= deadline) return 'due';
      if (place === 0 && !(await begin(task, sink))) return 'rival';
      await sink.loadPart(delivery, partOf(task, part), signal);
      await store.put(runKeys.loadedParts(runId, table) + part.index, new Uint8Array());
      partCount++;
      pulse.rowsLoaded += part.file.rowCount;
      options.onProgress?.(pulse.rowsLoaded);
    }
    return undefined;
  };

  pulse.start(() => (isLimitShared ? ticket.renew() : Promise.resolve()));
  try {
    for (; pulse.task < plan.tasks.length; pulse.task++) {
      const task = plan.tasks[pulse.task]!;
      try {
        const pause = await sinks.use(task.target, (sink) => loadTask(task, sink));
        if (pause) return again(pause === 'rival' ? RIVAL_WAIT_SECONDS : 0);
      } catch (error) {
        if (pulse.stopSignal.aborted || options.signal?.aborted) return DONE;
        const retries = partCount > 0 ? 0 : failures;
        const waitSeconds = BACK_OFF_SECONDS[retries];
        if (error instanceof TransientError && waitSeconds !== undefined) {
          const failure = failureOf(error);
          await services.notify({ type: 'loadRetried', runId, loader, failure, waitSeconds });
          return again(waitSeconds, retries + 1);
        }
        await failLoads(store, ref, [task], failureAfter(error, retries));
      }
    }
    return DONE;
  } finally {
    cutOff.cancel();
    await Promise.all([pulse.stop(), sinks.close()]);
    // A ticket that cannot be deleted runs out by itself, and nothing that is committed depends on progress.
    await Promise.allSettled([ticket.release(), pulse.report()]);
  }
}

/** For a caller whose own retries of a step are spent. Finalize then fails the tables that lack a part. */
export async function recordLoaderFailure(
  ref: LoaderRef,
  failure: Failure,
  { store }: Services,
): Promise<void> {
  const { tasks } = await requireRecord<LoaderPlan>(store, runKeys.loader(ref, ref.loadId, ref.loader));
  await failLoads(store, ref, tasks, failure);
}

async function failLoads(store: Store, ref: LoaderRef, tasks: readonly LoadTask[], failure: Failure) {
  await mapInFull(tasks, ({ table }) => raiseSignal(store, ref, signalNames.loadFailed(table), { failure }));
}
