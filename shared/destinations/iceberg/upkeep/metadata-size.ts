import { stringifyJson } from '../format/metadata.js';
import type { IcebergTable } from '../table.js';
import { heldSnapshotsOf } from './expire.js';

const TOO_LARGE_BYTES = 2_000_000;

/**
 * S3 Tables refuses even to load a table whose metadata passes 5 MB, and by default keeps snapshots for 5 days. A job
 * that runs every 5 minutes gets there sooner. So this removes the oldest, and leaves their files to the catalog.
 */
export async function keepMetadataSmall(table: IcebergTable): Promise<void> {
  const sizeOf = (value: unknown) => Buffer.byteLength(stringifyJson(value));
  let bytes = sizeOf(table.metadata);
  if (bytes < TOO_LARGE_BYTES) return;

  const held = heldSnapshotsOf(table.metadata);
  const oldestFirst = (table.metadata.snapshots ?? []).toSorted(
    (a, b) => a['sequence-number'] - b['sequence-number'],
  );
  const ids: bigint[] = [];
  for (const snapshot of oldestFirst.filter((each) => !held.has(each['snapshot-id']))) {
    if (bytes < TOO_LARGE_BYTES / 2) break;
    bytes -= sizeOf(snapshot);
    ids.push(snapshot['snapshot-id']);
  }
  if (ids.length > 0) await table.update([{ action: 'remove-snapshots', 'snapshot-ids': ids }]);
}
