import pMap from 'p-map';
import { TransientError, failureOf } from '../../base/errors.js';
import type { Destination, DestinationServices, RunTable } from '../../contracts/destination.js';
import { icebergKeys, tableLabel } from '../../store/paths.js';
import { STORE_CONCURRENCY, writeRecord } from '../../store/records.js';
import { isSameName } from '../../transform/names.js';
import { checkNameIsFree, type TableAddress, placeInWarehouse } from './address.js';
import { openIcebergCatalog } from './catalog/open.js';
import { commitFiles, hasCommitted } from './commit.js';
import { DataFileWriter } from './data-files.js';
import { mergeTasks, releaseMerge } from './merge/merge.js';
import { ROW_NUMBER, versionFieldOf } from './merge/versions.js';
import { newTableOf, planWrite } from './plan.js';
import { releaseFiles } from './release.js';
import { runFolderOf, type IcebergSpec, type IcebergTarget } from './spec.js';
import { NO_STATE, remembersRunsSince } from './state.js';
import { droppedError, IcebergTable } from './table.js';
import { keepUp } from './upkeep/keep-up.js';
import { tagOf } from './tags.js';

export function openIceberg(services: DestinationServices): Destination<IcebergSpec> {
  const { store, now } = services;
  const catalogOf = (target: IcebergTarget) => openIcebergCatalog(target.catalog, services);
  const load = async (target: IcebergTarget) => IcebergTable.open(await catalogOf(target), target.name, now);
  // `plan` goes on with the version that `readState` saw, `commit` with that of `inspect`, and `keepUp` with
  // that of `release`.
  const seen = new Map<
    string,
    { table: IcebergTable | undefined; mends?: boolean; address?: TableAddress }
  >();
  const recall = ({ name }: IcebergTarget) => {
    const found = seen.get(tableLabel(name));
    seen.delete(tableLabel(name));
    return found;
  };
  const look = async (target: IcebergTarget) => {
    const table = await load(target);
    seen.set(tableLabel(target.name), { table });
    return table;
  };
  const mustLoad = async (target: IcebergTarget) =>
    (await load(target)) ?? Promise.reject(droppedError(target.name));

  return {
    describe: async ({ draft: { writer, isRefresh, windowId }, rowOrder, versionColumn }) => ({
      mode: isRefresh && writer.mode !== 'merge' ? 'overwrite' : writer.mode,
      isAtomic: true,
      hasFileDetails: true,
      // A repeat replaces its window's rows only until they are compacted, so a scheduler's retry must leave them alone.
      onRepeat: windowId === undefined ? undefined : 'doubles',
      catalog: services.chooseCatalog(writer.iceberg!.catalog),
      baseVersion: 0,
      notes: [],
      spec: {
        uuid: '',
        location: '',
        fields: [],
        partitionSpec: { 'spec-id': 0, fields: [] },
        replaces: 'nothing',
        versionColumn,
        isRanked: rowOrder === 'ranked' || undefined,
      },
    }),

    async readState(target, { mends }) {
      const address = await checkNameIsFree(target, store);
      const table = await load(target);
      seen.set(tableLabel(target.name), { table, mends, address });
      return table?.state ?? NO_STATE;
    },

    async plan(target, request) {
      const { table, mends, address } = recall(target)!;
      const planned = await planWrite(table, target, request);
      if (!mends) return planned;
      const key = icebergKeys.address(target.name);
      if (!address && !(await store.get(key)))
        await writeRecord(store, key, { catalog: target.catalog } satisfies TableAddress);
      if (table) return planned;
      const catalog = await catalogOf(target);
      const created = await catalog.create(
        target.name,
        newTableOf(target, { isLowerCase: catalog.maintainsTables }),
      );
      return planWrite(new IcebergTable(catalog, created, now), target, request);
    },

    openWriter: ({ runId, target }, { memoryBytes, rowsBefore = 0, isOfKeys }) =>
      new DataFileWriter({
        fields: isOfKeys
          ? target.key!.map((key) => target.spec.fields.find(({ name }) => isSameName(name, key))!)
          : target.spec.fields,
        ...{ key: target.key, codec: target.writer.codec, memoryBytes },
        tag: tagOf(target),
        firstRowNumber: versionFieldOf(target) === ROW_NUMBER ? rowsBefore : undefined,
        async folder() {
          const uri = target.spec.location + runFolderOf(runId);
          // Only a catalog can say how to reach a table outside the warehouse.
          return placeInWarehouse(store, uri) ?? (await mustLoad(target)).loaded.files.resolve(uri);
        },
      }),

    tasks: mergeTasks(store, mustLoad),

    async inspect({ runId, target }) {
      let table: IcebergTable | undefined;
      try {
        table = await look(target);
      } catch (error) {
        if (error instanceof TransientError) throw error;
        // The commit meets the same fault, and fails this table alone.
        return { version: target.baseVersion, mayBeCommitted: true };
      }
      if (!table) return { version: 0, mayBeCommitted: false };
      const isForgotten = !remembersRunsSince(table.metadata, target.baseVersion);
      return { version: table.version, mayBeCommitted: isForgotten || hasCommitted(table, runId) };
    },

    commit(commit) {
      const table = recall(commit.target)?.table;
      return commitFiles(
        async () => (table && table.version >= commit.decidedAtVersion ? table : mustLoad(commit.target)),
        commit,
        store,
      );
    },

    async release(tables) {
      const notes = new Map<number, string>();
      const release = async ({ runId, table, target }: RunTable<IcebergSpec>) => {
        try {
          await releaseMerge({ runId, table, target }, store);
          await releaseFiles(runId, target, store, () => look(target));
        } catch (error) {
          if (error instanceof TransientError) throw error;
          notes.set(
            table,
            `The run's unused files are left for a later sweep to delete: ${failureOf(error).message}`,
          );
        }
      };
      await pMap(tables, release, { concurrency: STORE_CONCURRENCY });
      return notes;
    },

    async keepUp({ target }, upkeep) {
      const table = recall(target)?.table ?? (await mustLoad(target));
      if (table.metadata['table-uuid'] === target.spec.uuid) await keepUp(table, target, upkeep, store);
    },
    close: async () => {},
  };
}
