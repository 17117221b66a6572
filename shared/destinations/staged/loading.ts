import type { Batch } from '../../columns/batch.js';
import type { DataFile, DestinationServices, LoadOptions, Task, Tasks } from '../../contracts/destination.js';
import type { Load, Part, Sink } from '../../contracts/sink.js';
import { runKeys } from '../../store/paths.js';
import { checkWatermarks, movesWatermark } from '../commit-rules.js';
import { checkIsNewest } from './earlier-writes.js';
import { recordIntent } from './intents.js';
import {
  claimParts,
  loadedParts,
  loadedRowsOf,
  readLoad,
  type SinkRunTable,
  type SinkSpec,
  stateNameOf,
} from './load.js';
import type { SinkPool } from './sink-pool.js';
import { readSinkState } from './sink-state.js';

/** A staged file that a loader takes to the sink. */
interface StagedPart extends Task {
  /** Counts from 0 in its table. */
  readonly index: number;
  readonly file: DataFile;
}

/** Sends staged parts to their sink, and marks each as loaded. The sink bears a part that comes twice. */
export function sinkLoading(services: DestinationServices, sinks: SinkPool): Tasks<SinkSpec> {
  const { store } = services;

  /** False while another run may be sending the same rows. */
  async function begin(table: SinkRunTable, load: Load, sink: Sink, options: LoadOptions): Promise<boolean> {
    const { target } = table;
    await checkIsNewest(store, target, options.readAtMs);
    if (!target.isAtomic) {
      const request = { ...table, ...options, load, sink, sinceMs: options.plannedAtMs };
      if (!(await recordIntent(request, services))) return false;
    } else if (movesWatermark(target)) {
      // The commit decides. This only spares the server a load that is sure to be refused.
      checkWatermarks((await readSinkState(store, stateNameOf(target))).state, target);
    }
    await sink.prepare(load);
    return true;
  }

  const partOf = ({ index, file }: StagedPart, { fields }: Load, options: LoadOptions): Part => ({
    index,
    rowCount: loadedRowsOf(file),
    async *read() {
      const { readParquet } = await import('../../formats/parquet/read-file.js');
      let batches: AsyncIterable<Batch> = readParquet(store, file, fields);
      if (loadedRowsOf(file) < file.rowCount)
        batches = (await import('./keep-last.js')).withoutSkipped(store, file, batches);
      for await (const batch of batches) {
        await options.pace(batch);
        yield batch;
      }
    },
  });

  return {
    async pending({ files, ...table }) {
      const parts = (await claimParts(store, table, files)).map((file, index) => ({
        index,
        file,
        rowCount: file.rowCount,
      }));
      const loaded = await loadedParts(store, table);
      return parts.filter(({ index }) => !loaded.has(index));
    },

    async *run(table, parts: readonly StagedPart[], options) {
      const { runId, target } = table;
      const loaded = await loadedParts(store, table);
      const pending = parts.filter(({ index }) => !loaded.has(index));
      if (pending.length === 0) return;
      const load = (await readLoad(store, table))!;
      if (!(await sinks.use(target, (sink) => begin(table, load, sink, options)))) {
        yield { kind: 'wait' };
        return;
      }
      for (const part of pending) {
        await sinks.use(target, (sink) => sink.loadPart(load, partOf(part, load, options), options.signal));
        await store.put(runKeys.loadedParts(runId, table.table) + part.index, new Uint8Array());
        yield { kind: 'done', task: part };
      }
    },

    async progress(table) {
      const load = await readLoad(store, table);
      return load && { loadedCount: (await loadedParts(store, table)).size, partCount: load.partCount };
    },
  };
}
