import type { PartitionBy } from '../../shared/contracts/job.js';
import type { Value } from '../columns/vectors.js';
import { start } from './pipelines.js';

/** Partitions rows of an id and one value of `type` by that value, as `k`. */
export function partitioning(type: string, unit?: PartitionBy['unit']) {
  const apply = start({
    columns: { id: 'int', a: type },
    writer: { partitionBy: [{ column: 'A', name: 'k', unit }] },
  });
  return (values: Value[]) => apply(values.map((value, id) => [id, value]));
}
