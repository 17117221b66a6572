import { digestOf } from '../../base/ids.js';
import type { Job, Reader, Shard } from '../../contracts/job.js';
import type { Store } from '../../contracts/store.js';

/** Names a job's place in one server's log. One job that is run into two warehouses has two places. */
export function logIdOf(job: Job, reader: Reader, shard: Shard, store: Store): string {
  const name = job.name.toLowerCase().replace(/[^a-z0-9]+/g, '_');
  const readers = job.readers.filter(({ incremental }) => incremental?.log);
  const digest = digestOf([
    job.name,
    store.locationOf(''),
    readers.indexOf(reader),
    shard.label,
    reader.database,
  ]);
  return `${name.slice(0, 30)}_${digest.slice(0, 12)}`;
}
