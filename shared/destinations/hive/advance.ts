import { randomId } from '../../base/ids.js';
import { DAY_MS } from '../../base/time.js';
import type { CatalogAddress } from '../../contracts/catalog-address.js';
import { droppedOverlapKeys } from '../../store/overlap-files.js';
import type { LakeTable } from './lake-table.js';
import type { Action, Change, Manifest, LakeState } from './manifest.js';

/** Bounds the work that expiry adds to one commit. The next commit, or a sweep, goes on from there. */
const MOST_EXPIRED_AT_ONCE = 200;

export interface Proposal {
  readonly action: Action;
  readonly state: LakeState;
  readonly changes: readonly Change[];
  readonly catalog?: CatalogAddress;
  readonly keepReplacedDays: number;
}

/** A version that changes no entry and no state. */
export function unchanged({ manifest }: LakeTable, action: Action): Proposal {
  const { state, catalog, keepReplacedDays } = manifest!;
  return { action, state, changes: [], catalog, keepReplacedDays };
}

/**
 * Commits the next version of a table. When a rival takes that number first, `propose` is asked again
 * about the rival's version. It returns undefined if there is nothing to commit, or throws to refuse.
 *
 * Expiry rides on the same compare-and-swap, so a rollback can never revive a file that is being deleted.
 */
export async function advance(
  start: LakeTable,
  nowMs: number,
  propose: (table: LakeTable) => Promise<Proposal | undefined>,
  expireBeforeMs?: number,
): Promise<LakeTable> {
  for (let table = start; ;) {
    const proposal = await propose(table);
    if (!proposal) return table;

    const previous = table.manifest;
    const { action } = proposal;
    const undoes = action.type === 'rollback' || action.type === 'compact' ? action.undoes : undefined;
    const undone = [...(previous?.undone ?? []), ...(undoes === undefined ? [] : [undoes])];
    const due = await versionsDue(table, expireBeforeMs ?? nowMs - proposal.keepReplacedDays * DAY_MS);
    const expiredThrough = due.at(-1) ?? previous?.expiredThrough ?? 0;
    const { root, addedPages, replacedPages } = await table.storeChanges(proposal.changes);
    const manifest: Manifest = {
      ...proposal,
      version: table.version + 1,
      id: randomId(),
      committedAtMs: nowMs,
      joinsCatalog: previous !== undefined && proposal.catalog !== previous.catalog,
      root,
      replacedPages,
      replacedOverlaps: droppedOverlapKeys(previous?.state.watermarks ?? [], proposal.state.watermarks),
      expiredThrough,
      undone: undone.filter((version) => version > expiredThrough),
      expires: due.map((version) => ({ version, wasUndone: undone.includes(version) })),
    };

    const winner = await table.log.claim(manifest);
    if (winner.id === manifest.id) return table.at(winner);
    await table.store.delete(addedPages);
    table = await table.at(winner).newest();
  }
}

/** The oldest unexpired versions that were committed before a time. */
export async function versionsDue(table: LakeTable, beforeMs: number): Promise<number[]> {
  const due: number[] = [];
  const first = (table.manifest?.expiredThrough ?? 0) + 1;
  for (let version = first; version <= table.version && due.length < MOST_EXPIRED_AT_ONCE; version++) {
    if ((await table.manifestAt(version)).committedAtMs >= beforeMs) break;
    due.push(version);
  }
  return due;
}
