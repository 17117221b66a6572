import type { Outcome, RunTable, Target } from '../../contracts/destination.js';
import type { Store } from '../../contracts/store.js';
import type { WatermarkMove } from '../../contracts/table-state.js';
import { closedMarkerOf, overlapKeysOf } from '../../store/overlap-files.js';
import { tableKeys } from '../../store/paths.js';
import { writeRecord } from '../../store/records.js';
import type { TableTotals } from '../finalize/audit.js';
import type { RecordedFile } from './overlap-filter.js';
import { rowCountOf } from './plan-overlap.js';

function isOverLimit({ to, overlapLimit = Infinity }: WatermarkMove): boolean {
  return to.overlap !== undefined && rowCountOf(to.overlap) > overlapLimit;
}

/** The table as it is committed: with the files that the lanes recorded in its watermarks. */
export function withOverlaps(target: Target, recorded: readonly RecordedFile[]): Target {
  const watermarks = target.watermarks.map((planned, place): WatermarkMove => {
    const { from, to } = planned;
    const added = recorded.flatMap(({ watermark, ...file }) => (watermark === place ? [file] : []));
    if (!to.overlap || (added.length === 0 && to.mark === from?.mark)) return planned;
    const move = {
      ...planned,
      to: { ...to, overlap: { ...to.overlap, files: [...to.overlap.files, ...added] } },
    };
    return isOverLimit(move) ? { from, to: { ...to, overlap: undefined } } : move;
  });
  return { ...target, watermarks };
}

/**
 * Follows a table's lasting outcome, and deletes the run's files that no watermark names. A file that one does name is
 * deleted by the destination, once no state that the table can go back to needs it.
 */
export async function cleanUpOverlaps(
  { runId, target }: RunTable,
  { status }: Outcome,
  { isComplete, overlapFiles: recorded }: Pick<TableTotals, 'isComplete' | 'overlapFiles'>,
  store: Store,
): Promise<void> {
  // A resume that reads its scan again for another table no longer counts the receipts that this one committed.
  if (status === 'committed' && !isComplete) return;
  if (!target.watermarks.some(({ from, to }) => from?.overlap ?? to.overlap)) return;
  const moves = status === 'committed' ? withOverlaps(target, recorded).watermarks : [];
  const kept = new Set(overlapKeysOf(moves.map(({ to }) => to)));
  const own = await store.listKeys(tableKeys.runOverlaps(target.name, runId));
  // Fingerprints of values that are now masked do not wait for that.
  const unmasked = overlapKeysOf(
    moves.flatMap(({ from, note, reopened }) => (target.hasNewMasks && (note ?? reopened) ? [from!] : [])),
  );
  await store.delete([...own, ...unmasked].filter((key) => !kept.has(key)));
  // The run found nothing new, so it had no commit in which to drop the overlap.
  for (const { to } of moves.filter(isOverLimit))
    await writeRecord(store, closedMarkerOf(to.overlap!.files.at(-1)!.key), { mark: to.mark });
}
