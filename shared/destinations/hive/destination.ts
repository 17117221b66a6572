import type { TableName } from '../../contracts/catalog.js';
import type { Destination, DestinationKind, DestinationServices } from '../../contracts/destination.js';
import { EMPTY_STATE } from '../../contracts/table-state.js';
import { lakeTableNameOf } from '../../job/names.js';
import { tableLabel } from '../../store/paths.js';
import { commitFiles, ownCommit } from './commit.js';
import { openFileWriter } from './file-writer.js';
import { LakeTable } from './lake-table.js';
import { locationOfFolder, type HiveSpec } from './placement.js';
import { planWrite } from './plan.js';
import { tryPublishPending } from './publish.js';
import { abortUploads } from './uploads.js';

/** A lake of Parquet files in Hive's layout, with a manifest of its own for each table. */
export const HIVE_DESTINATION: DestinationKind<HiveSpec> = { isLake: true, nameOf: lakeTableNameOf, open };

async function open(services: DestinationServices): Promise<Destination<HiveSpec>> {
  const { store } = services;
  // `plan` goes on with the version that `readState` saw, and `commit` with the one that `inspect` saw.
  const seen = new Map<string, LakeTable>();
  const look = async (name: TableName) => {
    const table = await LakeTable.open(store, name);
    seen.set(tableLabel(name), table);
    return table;
  };
  const recall = async (name: TableName) => {
    const table = seen.get(tableLabel(name));
    seen.delete(tableLabel(name));
    return table ?? LakeTable.open(store, name);
  };

  return {
    describe: async ({ draft }) => ({
      mode: draft.isRefresh ? 'overwrite' : draft.writer.mode,
      onRepeat: draft.windowId === undefined ? undefined : 'replaces',
      isAtomic: true,
      baseVersion: 0,
      notes: [],
      spec: { layout: 'plain' },
    }),

    async readState({ name }, { mends }) {
      const table = await look(name);
      if (mends) await tryPublishPending(table, services);
      return table.manifest?.state ?? EMPTY_STATE;
    },

    plan: async (target, request) => planWrite(await recall(target.name), target, request, services),
    openWriter: (table, options) => openFileWriter(table, options, services),

    async inspect(runTable) {
      const table = await look(runTable.target.name);
      return { version: table.version, mayBeCommitted: (await ownCommit(table, runTable)) !== undefined };
    },

    commit: async (commit) => commitFiles(await recall(commit.target.name), commit, services),
    release: (tables) => abortUploads(tables, store).then(() => new Map()),

    async keepUp(runTable, upkeep) {
      const { name, mode, spec, watermarks, hasNewMasks, partition } = runTable.target;
      const isIncrement = mode === 'append' && watermarks.length > 0;
      if (!upkeep.hasChanged || !isIncrement || spec.layout !== 'versions' || hasNewMasks) return;
      const table = await LakeTable.open(store, name);
      const own = table.publishedVersion === table.version && (await ownCommit(table, runTable));
      if (!own) return;
      const compacted = await (await import('./compact.js')).compact(table, own, runTable, upkeep, services);
      const folder = (await compacted.get('partition', partition))?.folder;
      return folder === undefined ? undefined : { location: locationOfFolder(store, folder) };
    },
    close: async () => {},
  };
}
