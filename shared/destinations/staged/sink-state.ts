import type { TableName } from '../../contracts/catalog.js';
import type { Load } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import type { Target } from '../../engine/plan/plan.js';
import { sinkKeys } from '../../store/paths.js';
import { claimRecord, readRecord, requireRecord, writeRecord } from '../../store/records.js';
import { isSameStream, supersedeWatermarks } from '../commit-rules.js';
import type { Watermark } from '../hive/manifest.js';

/** A run's word that it may commit a delivery at any moment, and how the watermarks move if it does. */
export interface Claim {
  readonly runId: string;
  readonly delivery: Load;
  readonly watermarks: Target['watermarks'];
}

/**
 * One version of what sailfan knows of a sink's table. A sink and the Store cannot commit together, so a
 * claim comes before the sink's commit and stays until someone has learned how that ended. Writing the next
 * version with put-if-absent is a compare-and-swap.
 */
export interface Ledger {
  readonly version: number;
  readonly watermarks: readonly Watermark[];
  readonly claims: readonly Claim[];
  /** The run whose commit last moved the watermarks. */
  readonly lastRunId?: string;
}

export async function readLedger(store: Store, name: TableName): Promise<Ledger> {
  const hint = await readRecord<{ version: number }>(store, sinkKeys.ledgerHint(name));
  let ledger: Ledger = hint
    ? await requireRecord<Ledger>(store, sinkKeys.ledger(name, hint.version))
    : { version: 0, watermarks: [], claims: [] };
  for (;;) {
    const next = await readRecord<Ledger>(store, sinkKeys.ledger(name, ledger.version + 1));
    if (!next) return ledger;
    ledger = next;
  }
}

/** Tries for the next version, and returns whichever stands. */
export async function proposeLedger(store: Store, name: TableName, changed: Ledger): Promise<Ledger> {
  const version = changed.version + 1;
  const winner = await claimRecord(store, sinkKeys.ledger(name, version), { ...changed, version });
  await writeRecord(store, sinkKeys.ledgerHint(name), { version }, { durable: false });
  return winner;
}

/** Ends a run's claim, if it still stands, and returns the ledger without it. */
export async function settleClaim(
  store: Store,
  name: TableName,
  runId: string,
  wasCommitted: boolean,
): Promise<Ledger> {
  for (let ledger = await readLedger(store, name); ;) {
    const claim = ledger.claims.find((each) => each.runId === runId);
    if (!claim) return ledger;
    ledger = await proposeLedger(store, name, {
      ...ledger,
      watermarks: wasCommitted ? supersedeWatermarks(ledger.watermarks, claim.watermarks) : ledger.watermarks,
      lastRunId: wasCommitted ? runId : ledger.lastRunId,
      claims: ledger.claims.filter((each) => each !== claim),
    });
  }
}

/** Whether a run has moved the watermarks, which a sink that keeps no record cannot say. */
export async function hasCommitted(
  store: Store,
  { name, baseVersion }: Target,
  runId: string,
): Promise<boolean> {
  for (let version = baseVersion + 1; ; version++) {
    const ledger = await readRecord<Ledger>(store, sinkKeys.ledger(name, version));
    if (!ledger || ledger.lastRunId === runId) return ledger !== undefined;
  }
}

/** The claims to any wanted stream, under the filter that they had or the one that they will have. */
export function claimsTo(ledger: Ledger, isWanted: (stream: Watermark) => boolean): Claim[] {
  return ledger.claims.filter(({ watermarks }) =>
    watermarks.some(({ from, to }) => isWanted(to) || (from !== undefined && isWanted(from))),
  );
}

export function isStreamOf({ watermarks }: Target, stream: Watermark): boolean {
  return watermarks.some(({ from, to }) => isSameStream(to, stream) || isSameStream(from ?? to, stream));
}
