import { DAY_MS } from '../../base/time.js';
import { isPastRetention, rowTimeLevels } from '../../transform/retention.js';
import { partitionPathOf } from './data-files.js';
import type { ContentFile } from './format/manifests.js';
import { decodeBound } from './format/values.js';
import type { IcebergTarget } from './spec.js';

/** Tells the files that `retain_days` drops. One from before a change of `partition_by` goes when its newest row is too old. */
export function retentionOf(target: IcebergTarget, nowMs: number): (file: ContentFile) => boolean {
  const { partitionSpec, fields } = target.spec;
  const { retainDays } = target.writer;
  if (retainDays === undefined) return () => false;
  const id = partitionSpec.fields[rowTimeLevels(target).indexOf(true)]!['source-id'];
  const isDate = fields.find((field) => field.id === id)!.type.kind === 'date';

  return (file) => {
    if (file.specId === partitionSpec['spec-id'])
      return isPastRetention(target, partitionPathOf(file), nowMs, nowMs);
    const bound = file.upperBounds?.[id];
    if (bound === undefined || file.nullCounts?.[id] !== 0) return false;
    const newest = Number(decodeBound('long', Buffer.from(bound, 'latin1')));
    const day = isDate ? newest : Math.floor(newest / 1000 / DAY_MS);
    return (day + 1 + retainDays) * DAY_MS <= nowMs;
  };
}
