import type { Job } from '../../contracts/job.js';
import type { CommonKeys, ThresholdKeys } from '../schema/common.js';
import type { Site } from '../site.js';

const DEFAULT_SAMPLES = 50;

export function buildDirty({ keys, site }: { keys: CommonKeys; site: Site }): Job['dirty'] {
  return statedDirty(keys, site, keys) ?? { maxCount: 0, samples: samplesOf(keys) };
}

/** The limits that these keys set, if they set any. A threshold that stands alone decides alone. */
export function statedDirty(keys: ThresholdKeys, site: Site, common: CommonKeys): Job['dirty'] | undefined {
  const { dirty_records_count_threshold: count, dirty_record_percentage_threshold: respelled } = keys;
  const fraction = keys.dirty_records_percentage_threshold ?? respelled;
  if (respelled !== undefined && respelled !== fraction) {
    site
      .at('dirty_record_percentage_threshold')
      .fault('This is another spelling of "dirty_records_percentage_threshold". Keep one of the two.');
  }
  if ((count ?? fraction) === undefined || common.dirty_record_skip_enabled === false) return undefined;
  const limit = (threshold = -1) => (threshold < 0 ? undefined : threshold);
  return { maxCount: limit(count), maxFraction: limit(fraction), samples: samplesOf(common) };
}

function samplesOf(common: CommonKeys): number {
  return common.max_dirty_records_stored_num ?? DEFAULT_SAMPLES;
}
