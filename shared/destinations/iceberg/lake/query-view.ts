import { groupBy } from '../../../base/collections.js';
import type { QueryView, VisibleFile, VisiblePartition } from '../../../contracts/lake.js';
import { partitionPathOf } from '../data-files.js';
import { ancestryOf } from '../format/metadata.js';
import { runOfPath } from '../spec.js';
import { actionOf, runsOf, shortWindowId, windowsOf } from '../state.js';
import type { IcebergTable } from '../table.js';
import { partitionLabelOf, type FileIndex, type ListedFile } from './files.js';
import { versionActionOf } from './versions.js';

/** A query reads the current snapshot and nothing else, whoever wrote it. */
export async function queryView(table: IcebergTable, index: FileIndex): Promise<QueryView> {
  const { metadata, state } = table;
  const live = await index.listed(table.snapshot);
  const ancestry = ancestryOf(metadata);
  const actions = new Map(ancestry.map((snapshot) => [snapshot['snapshot-id'], versionActionOf(snapshot)]));
  const conditions = new Map(runsOf(metadata).map((run) => [run.runId, run.conditions]));
  // A file whose snapshot has expired may have come from a compaction.
  const mixed = live.filter(({ snapshotId }) => {
    const action = actions.get(snapshotId);
    return action?.type === 'foreign' ? !action.changesRows : action?.type !== 'write';
  });
  const mixedKeys = new Set(mixed.map(({ file }) => index.keyOf(file.path)));

  const partitionOf = (files: readonly ListedFile[]): VisiblePartition => {
    const { file } = files[0]!;
    const runId = runOfPath(file.path) ?? '';
    const [subset, theirs] = [state.lastWrite?.subset, conditions.get(runId)];
    return {
      path: partitionPathOf(file),
      label: partitionLabelOf(metadata, file),
      isForeign: false,
      replacedBy:
        subset && theirs !== undefined ? { runId, subset: { ...subset, conditions: theirs } } : undefined,
      files: async () =>
        (await index.describe(files)).map((each): VisibleFile => ({
          ...each,
          isMixed: mixedKeys.has(each.key),
        })),
    };
  };
  const byPartition = groupBy(live, ({ file }) => `${file.specId} ${partitionPathOf(file)}`);
  return {
    partitions: [...byPartition.values()].map(partitionOf),
    hasOlderPartitioning: live.some(({ file }) => file.specId !== metadata['default-spec-id']),
    latestWrites: state.jobs.map((job) => ({
      job,
      at: state.lastWrite?.at ?? '',
      jobVersion: state.lastWrite?.subset?.jobVersion,
    })),
    async appendOf(windowId) {
      const window = shortWindowId(windowId);
      if (!windowsOf(metadata).includes(window)) return undefined;
      const action = ancestry.map(actionOf).find((each) => each?.window === window);
      return { runId: action?.type === 'write' ? action.runId : undefined };
    },
  };
}
