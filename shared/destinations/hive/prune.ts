import { tableKeys } from '../../store/paths.js';
import type { LakeTable } from './lake-table.js';

/** Deletes old manifests that nothing needs any more. The table's version must have been published. */
export async function pruneManifests(table: LakeTable, nowMs: number): Promise<void> {
  const { expiredThrough } = table.manifest!;
  // An unfinished publisher's note names the version from which its work is repeated.
  if (expiredThrough === 0 || (await table.store.listKeys(tableKeys.publishers(table.name), 1))[0]) return;
  const expired = await table.log.unlessPruned(expiredThrough);
  if (!expired) return;
  // Rollbacks can go back to that version's state, and must then find its write, to say that it has expired.
  const kept = expired.state.lastWrite || expiredThrough;
  await table.log.prune(kept, (manifest) => manifest.committedAtMs, nowMs);
}
