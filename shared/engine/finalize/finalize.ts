import pMap from 'p-map';
import type { Failure } from '../../base/errors.js';
import type { RunRef } from '../../base/ids.js';
import type { Report } from '../../contracts/report.js';
import type { EndingServices } from '../../contracts/services.js';
import type { Store } from '../../contracts/store.js';
import { releaseSinks } from '../../destinations/staged/release.js';
import { Sinks } from '../../destinations/staged/sinks.js';
import { ownerOfFile, runKeys, tableKeys, warehouseKeys } from '../../store/paths.js';
import { claimRecord, readRecord, requireRecord, STORE_CONCURRENCY } from '../../store/records.js';
import { readReceipts } from '../copy/receipt.js';
import { planLoad, type Loaders, type LoadTask } from '../load/loaders.js';
import { readLoaders } from '../load/progress.js';
import { isSinkTarget, type RunPlan } from '../plan/plan.js';
import { buildReport, unplannedReport, type KnownOfRun, type Settled } from '../run/build-report.js';
import { recordInHistory } from '../run/history.js';
import { raiseSignal, readRound, signalNames, Signals } from '../run/round.js';
import { partialChangeOf, summaryOf } from '../run/summary.js';
import { tallyTables } from './audit.js';
import { committedFiles, isLasting, type Outcome, type Settling } from './decide.js';
import { settleTable } from './finalize-table.js';

export type Finalized = { readonly status: 'again' } | { readonly status: 'done'; readonly report: Report };

/** Finalize goes on once these loaders have ended. */
export type LoadFirst = { readonly status: 'load' } & Loaders;

export interface Stop extends KnownOfRun {
  readonly failure: Failure;
  /** Drops staged files at once. Without it they are kept for a resume. */
  readonly discard: boolean;
}

const TABLE_CONCURRENCY = 16;

/** Audits, gates and commits each table of a run whose lanes have ended, and reports. It can be repeated. */
export async function finalizeRun(
  ref: RunRef,
  deadline: number,
  services: EndingServices,
  signal?: AbortSignal,
): Promise<Finalized | LoadFirst> {
  const report = await readRecord<Report>(services.store, runKeys.report(ref));
  if (report) return announce(ref, report, services);
  const plan = await requireRecord<RunPlan>(services.store, runKeys.plan(ref.runId));
  return settleRun({ ref, plan, signal, services }, deadline);
}

/**
 * Ends a run that failed or was stopped. Its lanes are told to stop; a table that Finalize had decided to
 * commit is committed, and every other is left as it was.
 */
export async function cleanUpRun(
  ref: RunRef,
  stop: Stop,
  deadline: number,
  services: EndingServices,
): Promise<Finalized> {
  const { store } = services;
  const report = await readRecord<Report>(store, runKeys.report(ref));
  if (report) return announce(ref, report, services);

  const { failure, discard } = await raiseSignal(store, ref, signalNames.stop, {
    failure: stop.failure,
    discard: stop.discard,
  });
  const plan = await readRecord<RunPlan>(store, runKeys.plan(ref.runId));
  // With a stop, no table waits to be loaded.
  if (plan)
    return (await settleRun(
      { ref, plan, stop: { failure, isFinal: discard }, services },
      deadline,
    )) as Finalized;
  // A plan that is written from now on finds the stop, so its lanes read nothing.
  const unplanned = unplannedReport(ref.runId, failure, stop, services.now());
  return announce(ref, await claimRecord(store, runKeys.report(ref), unplanned), services);
}

type Ending = Pick<Settling, 'ref' | 'plan' | 'stop' | 'signal' | 'services'>;

async function settleRun(ending: Ending, deadline: number): Promise<Finalized | LoadFirst> {
  const sinks = new Sinks(ending.services);
  return settleTables(ending, sinks, deadline).finally(() => sinks.close());
}

async function settleTables(ending: Ending, sinks: Sinks, deadline: number): Promise<Finalized | LoadFirst> {
  const { ref, plan, services } = ending;
  const { store } = services;
  const [round, signals] = await Promise.all([readRound(store, ref), Signals.read(store, ref)]);
  const stop = ending.stop ?? (signals.isStopped ? await readStop(store, ref) : undefined);
  const count = async () => {
    const receipts = await readReceipts(store, ref.runId);
    return { receipts, tallies: tallyTables(plan, round, receipts) };
  };
  let counted = await count();
  const settling: Settling = {
    ...{ ...ending, signals, stop, sinks },
    async tallyOf(table, options) {
      const latest = options?.fresh ? (counted = await count()) : counted;
      return latest.tallies[table]!;
    },
  };

  const outcomes: Outcome[] = [];
  const loads: LoadTask[] = [];
  let isLate = false;
  let fault: { error: unknown } | undefined;
  await pMap(
    plan.tables.keys(),
    async (table) => {
      if (fault || isLate) return;
      // Every call settles something new, however long it takes to pass over what earlier calls settled.
      const isLast =
        services.now() >= deadline && (await store.get(runKeys.decision(ref, table))) === undefined;
      await settleTable(table, settling).then(
        (outcome) => ('parts' in outcome ? loads.push(outcome) : (outcomes[table] = outcome)),
        (error: unknown) => (fault ??= { error }),
      );
      isLate ||= isLast && outcomes[table] !== undefined;
    },
    { concurrency: TABLE_CONCURRENCY },
  );
  if (fault) throw fault.error;
  if (outcomes.filter(Boolean).length + loads.length < plan.tables.length) return { status: 'again' };
  if (loads.length > 0) return { status: 'load', ...(await planLoad(ref, plan, loads, services)) };

  if (outcomes.some(({ status }, table) => status === 'committed' && !counted.tallies[table]!.isComplete)) {
    counted = await count();
  }
  const loadingRounds = Array.from(
    { length: plan.tables.some(isSinkTarget) ? ref.round + 1 : 0 },
    (_, each) => each,
  );
  const loaders = (await pMap(loadingRounds, (each) => readLoaders(store, { ...ref, round: each }))).flat();
  const settled = {
    plan,
    outcomes,
    ...counted,
    loaders,
    unreleased: await releaseSinks(plan, (table) => isLasting(outcomes[table]!), store, sinks),
  };
  await discardLeftovers(settled, store);
  const report = await claimRecord(store, runKeys.report(ref), buildReport(settled, store, services.now()));
  return announce(ref, report, services);
}

async function readStop(store: Store, ref: RunRef): Promise<Settling['stop']> {
  const { failure, discard } = await requireRecord<Stop>(store, runKeys.signals(ref) + signalNames.stop);
  return { failure, isFinal: discard };
}

/**
 * Removes what lost attempts and failed tables staged. A table that may be resumed is left alone, since a
 * lane that is still alive may yet write a receipt for any of its files.
 */
async function discardLeftovers({ plan, outcomes, tallies }: Settled, store: Store): Promise<void> {
  const committed = new Set(
    outcomes.flatMap((outcome, table) => committedFiles(outcome, tallies[table]!).map((file) => file.key)),
  );
  const leftovers = (await store.listStaged('')).filter(({ key }) => {
    const owner = ownerOfFile(key);
    return owner?.runId === plan.runId && isLasting(outcomes[owner.table]!) && !committed.has(key);
  });
  await pMap(leftovers, (file) => store.abort(file), { concurrency: STORE_CONCURRENCY });

  const withDirtyRows = [...tallies.keys()].filter(
    (table) => outcomes[table]!.status === 'committed' && tallies[table]!.rows.dirty > 0,
  );
  await pMap(
    withDirtyRows,
    async (table) => {
      const counted = new Set(tallies[table]!.quarantine);
      const stored = await store.list(tableKeys.runQuarantine(plan.tables[table]!.name, plan.runId));
      await store.delete(stored.map(({ key }) => key).filter((key) => !counted.has(key)));
    },
    { concurrency: TABLE_CONCURRENCY },
  );
}

/** All that follows from a stored report, repeated in case its writer died before it was through. */
async function announce(ref: RunRef, report: Report, services: EndingServices): Promise<Finalized> {
  const { store } = services;
  const { runId } = report;
  const summary = summaryOf(report);
  const announced = runKeys.announced(ref);
  if ((await store.get(announced)) === undefined) {
    await recordInHistory(store, summary);
    const committed = report.tables.filter(
      (table) => table.version !== undefined || (table.sink && table.status === 'committed'),
    );
    await pMap(
      committed,
      ({ splits: _splits, ...table }) =>
        services.notify({ type: 'tableCommitted', runId, job: report.job.name, table }),
      { concurrency: TABLE_CONCURRENCY },
    );
    await services.notify({ type: 'runEnded', summary, partialChange: partialChangeOf(report) });
    if (!report.isResumable && !report.isUnreleased) await store.delete([warehouseKeys.openRuns + runId]);
    await store.put(announced, new Uint8Array(), { durable: false });
  }
  return { status: 'done', report };
}
