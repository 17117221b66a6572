import { sumOf } from '../../base/collections.js';
import { failureOf, TransientError, type Failure } from '../../base/errors.js';
import { randomId, type RunRef } from '../../base/ids.js';
import type { Services } from '../../contracts/services.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, requireRecord } from '../../store/records.js';
import type { LanePlan, LaneTask } from '../plan/plan.js';
import { raiseSignal, readRound, signalNames, Signals } from '../run/round.js';
import { CLOSING_MS, cutOffAt } from '../steps/cut-off.js';
import { again, BACK_OFF_SECONDS, DONE, failureAfter, queueSeconds, type StepResult } from '../steps/step-result.js';
import { Throttle } from '../steps/throttle.js';
import type { StepContext } from './copy-task.js';
import { copyTasks } from './copy-tasks.js';
import { LaneSource } from './lane-source.js';
import { Heartbeat } from './progress.js';
import { readLastReceipt, rowsReadAt, type Position, type Receipt } from './receipt.js';
import { findSnapshots } from './snapshots.js';

export interface LaneRef extends RunRef {
  readonly lane: number;
}

export interface StepOptions {
  /** When the process will be killed. A read that cannot stop at the deadline may go on until near it. */
  readonly hardDeadline?: number;
  /** Ends the step at once, keeping nothing of it. The step then says `done`. */
  readonly signal?: AbortSignal;
  /** The rows that the lane has read, or the loader loaded, in all of its steps. */
  readonly onProgress?: (rowsRead: number) => void;
}

const TOO_LONG =
  'A read did not reach a place from which it could go on before its Lambda ran out of time. If the table has ' +
  'no key, give it one or name an indexed column in "split_pk"; if a filter or a speed limit slows it, ease that.';

/** Waits between steps are whole seconds, so a shorter pause is let go. */
const LEAST_PAUSE_MS = 500;

/**
 * Takes a lane as far as it can go by the deadline, and writes the receipt for that. Any number of
 * attempts may run at once, or die at any line: the lane's state is its last receipt and nothing else.
 */
export async function runLaneStep(
  { failures, ...lane }: LaneRef & { readonly failures: number },
  deadline: number,
  services: Services,
  options: StepOptions = {},
): Promise<StepResult> {
  const { store } = services;
  const startedAtMs = services.now();
  const [plan, round, last, signals] = await Promise.all([
    requireRecord<LanePlan>(store, runKeys.lane(lane.runId, lane.lane)),
    readRound(store, lane),
    readLastReceipt(store, lane.runId, lane.lane),
    Signals.read(store, lane),
  ]);
  if (signals.isStopped || (last && last.round > lane.round)) return DONE;

  const positions = Object.fromEntries(
    Object.entries(last?.positions ?? {}).filter(
      ([feed, at]) => at.round >= (round.rereadSince[Number(feed)] ?? 0),
    ),
  ) as Record<number, Position>;
  const heartbeat = new Heartbeat(lane, signals, services);
  const countRows = (rowCount: number) => {
    heartbeat.rowsRead += rowCount;
    options.onProgress?.(heartbeat.rowsRead);
  };
  countRows(rowsReadAt(positions));
  if (last && last.pausedUntilMs > startedAtMs + LEAST_PAUSE_MS) {
    await heartbeat.report(false);
    return again(Math.min(60, Math.round((last.pausedUntilMs - startedAtMs) / 1000)), failures);
  }

  const attempt = randomId();
  const settled = new Set(round.settledTables);
  const failedFeeds = new Set<number>();
  const isOpen = (table: number) =>
    !settled.has(table) && !heartbeat.signals.has(signalNames.tableDoomed(table));
  const hasFailed = ({ feed }: LaneTask) =>
    failedFeeds.has(feed) || heartbeat.signals.has(signalNames.feedFailed(feed));
  const isLeft = (task: LaneTask) =>
    (positions[task.feed]?.split ?? 0) < task.splits.length &&
    !hasFailed(task) &&
    task.tables.some(({ index }) => isOpen(index));

  const cutOff = cutOffAt(options.hardDeadline, startedAtMs, TOO_LONG, [
    heartbeat.stopSignal,
    options.signal,
  ]);
  const sources = new LaneSource(plan.readers, attempt, failures, services);
  const throttle = new Throttle(plan.speed, Math.max(startedAtMs, last?.pausedUntilMs ?? 0));
  const step: StepContext = {
    ids: { ...lane, attempt },
    services,
    sources,
    heartbeat,
    throttle,
    signal: cutOff.signal,
    isOpen,
    hasFailed,
    snapshotOf: findSnapshots(lane, services),
    countRows,
    isDue(outputs) {
      // Every step adds a file to every partition, so a step with `partition_by` takes all the time there is.
      const isPartitioned = outputs.some(({ target }) => target.writer.partitionBy.length > 0);
      const endMs = services.now() + 2 * sumOf(outputs, (output) => output.finishEstimateMs);
      return (
        endMs >= (isPartitioned ? cutOff.lastMomentMs - CLOSING_MS : deadline) ||
        outputs.some((output) => output.isFull)
      );
    },
  };

  const rowsBefore = rowsReadAt(positions);
  heartbeat.start(() => sources.keepAlive());
  const work = await copyTasks(plan.tasks.filter(isLeft), positions, deadline, step).finally(() => {
    cutOff.cancel();
    return Promise.all([heartbeat.stop(), sources.close()]);
  });
  if (heartbeat.stopSignal.aborted || options.signal?.aborted) return DONE;
  Object.assign(positions, work.positions);

  const { runId } = lane;
  if (work.pieces.length > 0) {
    const timing = {
      startedAt: new Date(startedAtMs).toISOString(),
      durationMs: services.now() - startedAtMs,
      rowsRead: rowsReadAt(positions) - rowsBefore,
    };
    const receipt: Receipt = {
      ...{ ...timing, attempt, lane: lane.lane, step: (last?.step ?? -1) + 1, round: lane.round },
      ...{ retries: failures, pieces: work.pieces, positions, pausedUntilMs: throttle.pausedUntilMs },
    };
    const winner = await claimRecord(store, runKeys.receipt(runId, lane.lane, receipt.step), receipt);
    // The winner may have stopped somewhere else, so the loser knows nothing of what is left.
    if (winner.attempt !== attempt) return again(0);
    await services.notify({ type: 'stepEnded', runId, lane: lane.lane, step: timing });
  }

  const retries = work.pieces.length > 0 ? 0 : failures;
  const waitSeconds = BACK_OFF_SECONDS[retries];
  const passing = work.faults.filter(
    ({ error }) => error instanceof TransientError && waitSeconds !== undefined,
  );
  for (const { task, error } of work.faults.filter((fault) => !passing.includes(fault))) {
    await raiseSignal(store, lane, signalNames.feedFailed(task.feed), {
      failure: failureAfter(error, retries),
    });
    failedFeeds.add(task.feed);
  }
  if (passing[0] && waitSeconds !== undefined) {
    const failure = failureOf(passing[0].error);
    await services.notify({ type: 'stepRetried', runId, lane: lane.lane, failure, waitSeconds });
    return again(waitSeconds, retries + 1);
  }
  if (work.mustWait) {
    await heartbeat.report(true);
    return again(queueSeconds(runId, services.now()), retries);
  }
  // A server that stays down must not cost each of a lane's tables its own two minutes.
  if (plan.tasks.some(isLeft)) return again(0, retries);
  if (throttle.pausedUntilMs > services.now() + LEAST_PAUSE_MS) return again(0);
  if (plan.holdsSnapshots) await raiseSignal(store, lane, signalNames.laneEnded(lane.lane), {});
  return DONE;
}

/** For a caller whose own retries of a step are spent. Finalize then fails the lane's unfinished tables. */
export async function recordLaneFailure(lane: LaneRef, failure: Failure, services: Services): Promise<void> {
  await raiseSignal(services.store, lane, signalNames.laneFailed(lane.lane), { failure });
  await raiseSignal(services.store, lane, signalNames.laneEnded(lane.lane), {});
}
