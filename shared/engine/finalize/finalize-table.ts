import { SailfanError } from '../../base/errors.js';
import { formatCount } from '../../base/wording.js';
import { TasksFirst, type Failed, type Outcome, type RunTable } from '../../contracts/destination.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import type { LoadTask } from '../load/loaders.js';
import { withLogEnds } from '../log/settle.js';
import { withOverlaps } from '../overlap/settle.js';
import { lastHeartbeatMs } from '../run/history.js';
import { signalNames } from '../run/round.js';
import { decide, type Decision, type Finalizing } from './decide.js';

/** Whether no resume can change it. */
export function isLasting(outcome: Outcome): boolean {
  return outcome.status === 'committed' || outcome.isFinal;
}

/** Commits one table or gives it up. Any number of callers may do this at once, and all get one outcome. */
export async function finalizeTable(
  table: number,
  finalizing: Finalizing,
): Promise<Outcome | { readonly status: 'needs-load'; readonly task: LoadTask }> {
  const { ref, plan, services } = finalizing;
  const { store } = services;
  const [outcomeKey, decisionKey] = [runKeys.outcome(ref.runId, table), runKeys.decision(ref, table)];
  const known = await readRecord<Outcome>(store, outcomeKey);
  if (known) return known;

  const runTable = { runId: ref.runId, table, target: plan.tables[table]! };
  let decision = await readRecord<Decision>(store, decisionKey);
  if (!decision) {
    const proposed = await decide(runTable, finalizing);
    if (proposed.verdict === 'load') return { status: 'needs-load', task: proposed.task };
    decision = await claimRecord(store, decisionKey, proposed);
  }
  const outcome = await (decision.verdict === 'commit'
    ? commit(runTable, decision.atVersion, finalizing).catch((error: unknown) => {
        if (error instanceof TasksFirst) return error;
        throw error;
      })
    : abort(runTable, decision, finalizing));
  if (outcome instanceof TasksFirst)
    return { status: 'needs-load', task: { table, target: runTable.target, tasks: outcome.tasks } };
  return isLasting(outcome) ? claimRecord(store, outcomeKey, outcome) : outcome;
}

async function commit(
  runTable: RunTable,
  decidedAtVersion: number,
  finalizing: Finalizing,
): Promise<Outcome> {
  const { plan, stop, signal, services, destinations } = finalizing;
  // A process that slept until its run had been given up and had expired finds no decision, and makes a new one.
  if (!(await services.store.get(runKeys.plan(plan.runId), { start: 0, end: 1 })))
    throw new SailfanError(
      `Run ${plan.runId} ended long ago, and its records have expired. Start a new run.`,
    );
  // Whoever decided saw every receipt, and this caller may have looked before the last was written.
  let totals = await finalizing.totalsOf(runTable.table);
  if (!totals.isComplete) totals = await finalizing.totalsOf(runTable.table, { fresh: true });
  const destination = await destinations.of(runTable.target);
  return destination.commit({
    ...{ ...runTable, job: plan.job, files: totals.files, decidedAtVersion, stop, signal },
    target: withLogEnds(withOverlaps(runTable.target, totals.overlapFiles), totals),
    sourceKeys: totals.sourceKeys,
    canWait: !stop && !finalizing.signals.has(signalNames.loadFailed(runTable.table)),
    readAtMs: plan.startedAtMs,
    lastHeartbeatMs: (rival) => lastHeartbeatMs(services.store, rival),
  });
}

async function abort(
  runTable: RunTable,
  { failure, isFinal }: Failed,
  { destinations }: Finalizing,
): Promise<Outcome> {
  const { target } = runTable;
  const destination = await destinations.of(target);
  const sent = target.isAtomic ? undefined : await destination.tasks?.progress?.(runTable);
  if (!sent) return { status: 'failed', failure, isFinal };
  const message = `${failure.message} Some rows may have been written. Parts sent whole: ${formatCount(sent.loadedCount)} of ${formatCount(sent.partCount)}.`;
  return { status: 'failed', failure: { ...failure, message }, isFinal, isPartial: true };
}
