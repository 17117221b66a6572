import { CommitRefusedError, FORCE, REFRESH } from '../../base/errors.js';
import { counted, someOf } from '../../base/wording.js';
import type { Commit } from '../../contracts/destination.js';
import { tableLabel } from '../../store/paths.js';
import type { LakeTable } from './lake-table.js';
import type { Entries } from './manifest.js';
import type { HiveSpec } from './placement.js';

type Partitions = [path: string, entry: Entries['partition']][];

/** The partitions that an overwrite has no rows for, although it has read all the rows that they would hold. */
export async function vanishedPartitions(
  table: LakeTable,
  { job, target }: Commit<HiveSpec>,
  isHandled: (path: string) => boolean,
): Promise<Partitions> {
  const { subset, isRefresh, partition, writer } = target;
  if (!isRefresh && (target.mode !== 'overwrite' || writer.partitionBy.length === 0)) return [];
  const left = (await table.partitionsUnder(isRefresh ? '' : partition)).filter(([path]) => !isHandled(path));
  if (isRefresh || !subset) return left;
  if (subset.isMoving) return [];

  // A filtered run answers for the partitions that the same filter filled, and for no others.
  const isOwn = ([, { replacedBy }]: Partitions[number]) => {
    const theirs = replacedBy?.subset;
    return (
      theirs?.job === job.name && theirs.conditions === subset.conditions && theirs.sources === subset.sources
    );
  };
  const others = left.filter((each) => !isOwn(each));
  if (others.length > 0 && subset.isFixed && !target.spec.keepsOldPartitions) {
    const latest = await table.list('latest');
    const isEdited = latest.some(([name, { jobVersion }]) => name === job.name && jobVersion !== job.version);
    const stale = others.filter(([, { replacedBy }]) =>
      replacedBy?.subset ? replacedBy.subset.job === job.name : replacedBy && latest.length === 1,
    );
    if (isEdited && stale.length > 0) throw staleError(target, stale);
  }
  return left.filter(isOwn);
}

/** The edit may have narrowed a mirror, or moved on to the next year of a history. */
function staleError({ name }: Commit<HiveSpec>['target'], stale: Partitions): CommitRefusedError {
  return new CommitRefusedError(
    `The job has no rows for ${counted(stale.length, 'partition')} of ${tableLabel(name)} that an earlier version of it or of sailfan wrote: ` +
      `${someOf(stale.map(([path]) => path))}. To drop them, run once with ${REFRESH}. To keep them, run once with ${FORCE}.`,
  );
}
