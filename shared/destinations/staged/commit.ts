import { failureOf, TransientError, type Failure, ConflictError } from '../../base/errors.js';
import type { Commit, DestinationServices, Outcome } from '../../contracts/destination.js';
import { duplicateNotes, type Load } from '../../contracts/sink.js';
import { movesWatermark } from '../commit-rules.js';
import { checkIsNewest, recordWrite } from './earlier-writes.js';
import { recordIntent } from './intents.js';
import { readLoad, type SinkSpec, stateNameOf } from './load.js';
import type { SinkPool } from './sink-pool.js';
import { endIntent, hasChangedState, storeDefinition } from './sink-state.js';

/** Commits a load whose parts have all been sent, and then records that in the warehouse. */
export async function commitLoad(
  commit: Commit<SinkSpec>,
  services: DestinationServices,
  sinks: SinkPool,
): Promise<Outcome> {
  const { runId, target, stop } = commit;
  const { store } = services;
  const load = (await readLoad(store, commit))!;
  const { isAtomic, label } = load.table;

  const committed = async (ownNotes: readonly string[]): Promise<Outcome> => {
    const notes = [...duplicateNotes(load.skippedCount), ...ownNotes];
    if (movesWatermark(target)) await endIntent(store, stateNameOf(target), runId, true);
    else if (target.definition) await storeDefinition(store, commit);
    await recordWrite(store, commit, { rowCount: load.rowCount, committedAtMs: services.now() });
    const outcome = { status: 'committed', location: label, unusedPartitions: [], notes } as const;
    if (target.mode !== 'replace' || load.rowCount > 0) return outcome;
    return {
      ...outcome,
      hasDroppedRows: true,
      notes: [`The run has no rows, so none are left of those that it replaces in ${label}.`, ...notes],
    };
  };
  // A twin may have committed, or be about to. Only the sink can tell, and make it stay so.
  const giveUp = async (failure: Failure): Promise<Outcome> => {
    const { wasCommitted } = await sinks.use(target, (sink) => sink.release(load));
    if (isAtomic ? wasCommitted : await hasChangedState(store, commit)) return committed([]);
    if (movesWatermark(target)) await endIntent(store, stateNameOf(target), runId, false);
    return { status: 'failed', failure, isFinal: true, isPartial: !isAtomic || undefined };
  };

  try {
    if (isAtomic && stop?.isFinal) return await giveUp(stop.failure);
    return await commitInSink(commit, load, services, sinks).then(committed, (error: unknown) =>
      error instanceof TransientError ? Promise.reject(error) : giveUp(failureOf(error)),
    );
  } catch (error) {
    if (error instanceof TransientError && !stop) throw error;
    const { name, message } = failureOf(error);
    const doubt = ` It is not known whether ${label} took the commit. A resume settles that, and loads nothing twice.`;
    return { status: 'failed', failure: { name, message: message + doubt }, isFinal: false, isPartial: true };
  }
}

async function commitInSink(
  commit: Commit<SinkSpec>,
  load: Load,
  services: DestinationServices,
  sinks: SinkPool,
): Promise<readonly string[]> {
  const { target, readAtMs, signal = new AbortController().signal } = commit;
  await checkIsNewest(services.store, target, readAtMs);
  return sinks.use(target, async (sink) => {
    if (!(await recordIntent({ ...commit, load, sink, sinceMs: 0 }, services))) {
      throw new ConflictError(`Another run is sending the same rows to ${load.table.label}.`);
    }
    if (load.partCount === 0) await sink.prepare(load);
    return sink.commit(load, signal);
  });
}
