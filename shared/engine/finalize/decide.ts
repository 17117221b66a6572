import { DirtyRowsError, failureOf, type Failure } from '../../base/errors.js';
import type { RunRef } from '../../base/ids.js';
import type { EndingServices } from '../../contracts/services.js';
import type { PartitionFile } from '../../destinations/hive/propose-write.js';
import type { Sinks } from '../../destinations/staged/sinks.js';
import type { RunPlan } from '../plan/plan.js';
import { readFailure, signalNames, type Signals } from '../run/round.js';
import { auditError, dirtyError, missingKeyError, type Tally } from './audit.js';

/** Whether a round commits a table. Finalize and a stop both claim it, and the second obeys the first. */
export type Decision = { readonly verdict: 'commit'; readonly atVersion: number } | Abort;

type Abort = { readonly verdict: 'abort' } & Failed;

interface Failed {
  readonly failure: Failure;
  /** False if a resume could still commit the table, so that its staged files are kept. */
  readonly isFinal: boolean;
  readonly isUnpublished?: boolean;
}

export type Outcome =
  | {
      readonly status: 'committed';
      /** Absent if the run changed nothing. */
      readonly version?: number;
      readonly location: string;
      /** Partitions whose staged files the commit had no use for: empty ones, or those past `retain_days`. */
      readonly unusedPartitions: readonly string[];
      readonly notes: readonly string[];
    }
  | ({ readonly status: 'failed' } & Failed);

/** Whether no resume can change it. */
export function isLasting(outcome: Outcome): boolean {
  return outcome.status === 'committed' || outcome.isFinal;
}

export function committedFiles(outcome: Outcome, tally: Tally): PartitionFile[] {
  if (outcome.status !== 'committed') return [];
  const unused = new Set(outcome.unusedPartitions);
  return tally.files.filter((file) => !unused.has(file.partition));
}

export interface Settling {
  readonly ref: RunRef;
  readonly plan: RunPlan;
  readonly signals: Signals;
  /** Set when the run is being stopped or cleaned up after a failure. */
  readonly stop?: Failed;
  /** With `fresh`, from receipts that are read now. */
  tallyOf(table: number, options?: { fresh: boolean }): Promise<Tally>;
  readonly sinks: Sinks;
  /** Ends a sink's commit early. */
  readonly signal?: AbortSignal;
  readonly services: EndingServices;
}

/** Why a table cannot go on from what the lanes staged, or undefined if it can. */
export async function decideOnRows(table: number, settling: Settling): Promise<Abort | undefined> {
  const { ref, plan, signals, stop, services } = settling;
  const target = plan.tables[table]!;
  const tally = await settling.tallyOf(table);
  const wrong =
    dirtyError(target, tally, ref.runId) ??
    (tally.isComplete ? (auditError(tally) ?? missingKeyError(target, tally)) : undefined);
  if (wrong) return { verdict: 'abort', failure: failureOf(wrong), isFinal: true };
  if (tally.isComplete) return stop && { verdict: 'abort', ...stop };

  const lanes = tally.splits.filter((split) => !split.isDone).map((split) => split.lane);
  const feed = plan.feeds.findIndex(({ tables }) => tables.includes(table));
  const signal = [
    signalNames.tableDoomed(table),
    signalNames.feedFailed(feed),
    ...lanes.map(signalNames.laneFailed),
  ].find((name) => signals.has(name));
  const failure =
    signal === undefined
      ? (stop?.failure ?? {
          name: 'SailfanError',
          message: `Lane ${lanes[0]} ended before it had read all of its splits.`,
        })
      : await readFailure(services.store, ref, signal);
  return {
    verdict: 'abort',
    failure,
    isFinal: stop?.isFinal === true || failure.name === DirtyRowsError.name,
  };
}
