import { CommitRefusedError } from '../../base/errors.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Services } from '../../contracts/services.js';
import type { Load, Sink } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import type { SinkTarget } from '../../engine/plan/plan.js';
import { readStatus } from '../../engine/run/history.js';
import { checkWatermarks, movesWatermark } from '../commit-rules.js';
import { claimsTo, isStreamOf, proposeLedger, readLedger, settleClaim, type Claim, type Ledger } from './sink-state.js';

/** A live loader gives a sign every few seconds, and waits at most half of this between two tries. */
const LEASE_MS = 60_000;

/** Asks an atomic sink whether another run committed. If it has not yet, the question stops it for good. */
export async function resolveClaim(store: Store, name: TableName, claim: Claim, sink: Sink): Promise<Ledger> {
  return settleClaim(store, name, claim.runId, (await sink.release(claim.delivery)).wasCommitted);
}

export interface Claimant {
  readonly runId: string;
  readonly target: SinkTarget;
  readonly delivery: Load;
  readonly sink: Sink;
  /** A rival that gives a sign after this time is alive. */
  readonly sinceMs: number;
}

/**
 * Makes a run the only one that may show its incremental rows in the sink. It throws if they are there
 * already, or on their way, and is false while it is too early to tell whether a rival has died.
 */
export async function claimRows(
  claimant: Claimant,
  services: Pick<Services, 'store' | 'now'>,
): Promise<boolean> {
  const { runId, target, delivery, sink, sinceMs } = claimant;
  const { store } = services;
  const { name, watermarks } = target;
  if (!movesWatermark(target)) return true;

  for (let ledger = await readLedger(store, name); ;) {
    const [claim] = claimsTo(ledger, (stream) => isStreamOf(target, stream));
    if (claim?.runId === runId) return true;
    checkWatermarks(ledger.watermarks, target);
    if (!claim) {
      const claims = [...ledger.claims, { runId, delivery, watermarks }];
      ledger = await proposeLedger(store, name, { ...ledger, claims });
    } else if (claim.delivery.table.isAtomic) {
      ledger = await resolveClaim(store, name, claim, sink);
    } else {
      const { progress } = await readStatus(store, claim.runId);
      const seenAtMs = progress ? Date.parse(progress.updatedAt) : -Infinity;
      if (seenAtMs > sinceMs) {
        throw new CommitRefusedError(
          `Run ${claim.runId} is sending the same rows to ${delivery.table.label}. The next run goes on from ` +
            'where that one ends.',
        );
      }
      if (services.now() - seenAtMs < LEASE_MS) return false;
      // What it sent cannot be taken back, and is sent again.
      ledger = await settleClaim(store, name, claim.runId, false);
    }
  }
}
