import { CommitRefusedError, failureOf, InvalidJobError, SailfanError, TransientError } from '../../base/errors.js';
import { formatCount } from '../../base/wording.js';
import type { Load } from '../../contracts/sink.js';
import { decideOnRows, type Decision, type Outcome, type Settling } from '../../engine/finalize/decide.js';
import type { LoadTask } from '../../engine/load/loaders.js';
import type { SinkTarget } from '../../engine/plan/plan.js';
import { readFailure, signalNames } from '../../engine/run/round.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import { movesWatermark } from '../commit-rules.js';
import { checkIsFreshest, recordFreshness } from './earlier-writes.js';
import { claimRows } from './intents.js';
import { deliveryOf, loadedParts, readShipment, type Shipment } from './load.js';
import { hasCommitted, settleClaim } from './sink-state.js';

const GO = { verdict: 'commit', atVersion: 0 } as const;

/** Commits a sink's table or gives it up, or else says which of its parts must be loaded first. */
export async function settleSink(
  table: number,
  target: SinkTarget,
  settling: Settling,
): Promise<Outcome | LoadTask> {
  const { ref, services } = settling;
  const { store } = services;
  const key = runKeys.decision(ref, table);
  const proposed = (await readRecord<Decision>(store, key)) ?? (await decide(table, target, settling));
  if (!('verdict' in proposed)) return proposed;

  const decision = await claimRecord(store, key, proposed);
  const shipment = await readShipment(store, ref.runId, table);
  if (decision.verdict === 'commit') {
    return commit(target, deliveryOf(ref.runId, table, target, shipment!), settling);
  }
  const { failure, isFinal } = decision;
  if (!shipment || target.sink.table.isAtomic) return { status: 'failed', failure, isFinal };
  const loaded = await loadedParts(store, ref.runId, table);
  const message = `${failure.message} Some rows may have been written. Parts sent whole: ${formatCount(loaded.size)} of ${formatCount(shipment.files.length)}.`;
  return { status: 'failed', failure: { ...failure, message }, isFinal, isUnpublished: true };
}

async function decide(table: number, target: SinkTarget, settling: Settling): Promise<Decision | LoadTask> {
  const { ref, plan, signals, stop, services } = settling;
  const { store } = services;
  // An earlier round may have committed and then lost the sink's answer. That can only be finished.
  for (let round = 0; round < ref.round; round++) {
    const earlier = await readRecord<Decision>(store, runKeys.decision({ ...ref, round }, table));
    if (earlier?.verdict === 'commit') return GO;
  }
  const abort = await decideOnRows(table, settling);
  // A stop is the one reason that may yet give way, below.
  if (abort && abort.failure !== stop?.failure) return abort;

  const { files } = await settling.tallyOf(table);
  const shipment = stop
    ? await readShipment(store, ref.runId, table)
    : await claimRecord<Shipment>(store, runKeys.shipment(ref.runId, table), { files });
  if (!shipment) return abort!;
  const loaded = await loadedParts(store, ref.runId, table);
  const parts = shipment.files.flatMap((file, index) => (loaded.has(index) ? [] : [{ index, file }]));
  // Rows that all show already are committed even by a stop, or the next run would send them again.
  if (parts.length === 0 && (!stop || (!target.sink.table.isAtomic && loaded.size > 0))) return GO;
  if (abort) return abort;
  if (!signals.has(signalNames.loadFailed(table))) {
    return { table, target, delivery: deliveryOf(plan.runId, table, target, shipment), parts };
  }
  const failure = await readFailure(store, ref, signalNames.loadFailed(table));
  // A resume spares a sink that is not atomic a repeat. Another's server is better rid of what is staged.
  const lasting = [
    CommitRefusedError,
    ...(target.sink.table.isAtomic ? [SailfanError, InvalidJobError] : []),
  ];
  return { verdict: 'abort', failure, isFinal: lasting.some(({ name }) => name === failure.name) };
}

async function commit(target: SinkTarget, delivery: Load, settling: Settling): Promise<Outcome> {
  const { ref, stop, sinks, services } = settling;
  const { isAtomic, label } = delivery.table;
  const end = async (outcome: Outcome) => {
    const wasCommitted = outcome.status === 'committed';
    if (movesWatermark(target)) await settleClaim(services.store, target.name, ref.runId, wasCommitted);
    if (wasCommitted) {
      const written = { rowCount: delivery.rowCount, committedAtMs: services.now() };
      await recordFreshness(services.store, target, settling.plan, written);
    }
    return outcome;
  };
  const committed = (notes: readonly string[]) =>
    end({ status: 'committed', location: label, unusedPartitions: [], notes });

  try {
    let failure = isAtomic && stop?.isFinal ? stop.failure : undefined;
    if (!failure) {
      const tried = await tryCommit(target, delivery, settling).catch((error: unknown) =>
        error instanceof TransientError ? Promise.reject(error) : failureOf(error),
      );
      if (!('message' in tried)) return await committed(tried);
      failure = tried;
    }
    // A twin may have committed, or be about to. Only the sink can tell, and make it stay so.
    const { wasCommitted } = await sinks.use(target, (sink) => sink.release(delivery));
    if (isAtomic ? wasCommitted : await hasCommitted(services.store, target, ref.runId))
      return await committed([]);
    return await end({ status: 'failed', failure, isFinal: true, isUnpublished: !isAtomic || undefined });
  } catch (error) {
    if (error instanceof TransientError && !stop) throw error;
    const { name, message } = failureOf(error);
    const doubt = ` It is not known whether ${label} took the commit. A resume settles that, and loads nothing twice.`;
    return {
      status: 'failed',
      failure: { name, message: message + doubt },
      isFinal: false,
      isUnpublished: true,
    };
  }
}

async function tryCommit(target: SinkTarget, delivery: Load, settling: Settling) {
  const { ref, plan, sinks, services, signal } = settling;
  await checkIsFreshest(services.store, target, plan.startedAtMs);
  return sinks.use(target, async (sink) => {
    if (!(await claimRows({ runId: ref.runId, target, delivery, sink, sinceMs: 0 }, services))) {
      throw new CommitRefusedError(`Another run is sending the same rows to ${delivery.table.label}.`);
    }
    if (delivery.partCount === 0) await sink.prepare(delivery);
    return sink.commit(delivery, signal ?? new AbortController().signal);
  });
}
