import { sumOf } from '../../base/collections.js';
import { missingFromBoth, type MissingKey } from '../../columns/batch.js';
import type { Services } from '../../contracts/services.js';
import type { SourceBatch } from '../../contracts/source.js';
import type { Upload } from '../../contracts/store.js';
import { checkKeyFits, placeFiles } from '../../destinations/hive/placement.js';
import { PartWriter } from '../../destinations/staged/part-writer.js';
import { checkOf } from '../../destinations/staged/sinks.js';
import { TableWriter, writeEmptyFile } from '../../formats/parquet/table-writer.js';
import { dataFileName, runKeys, tableKeys } from '../../store/paths.js';
import { joinPartitions } from '../../transform/partition-path.js';
import { createPipeline, type Pipeline } from '../../transform/pipeline.js';
import type { Input, LaneTask, PlannedSplit, Target } from '../plan/plan.js';
import { Quarantine } from './quarantine.js';
import type { Piece, SplitCounts } from './receipt.js';

/** What a lane's writers may hold together, which leaves room in 384 MB for Node, the source and uploads. */
const WRITER_MEMORY_BYTES = 128 * 1024 * 1024;

/** Takes a feed's batches to one table's staged files, for one step, and counts every row. */
export class Output {
  readonly table: number;
  readonly target: Target;
  private readonly writer: TableWriter | PartWriter;
  private readonly quarantine: Quarantine;
  private readonly splits: SplitCounts[] = [];
  private readonly openFile: (partition: string) => Promise<Upload>;
  private current?: { input: Input; pipeline: Pipeline; partitionIds: number[] };
  /** Each input's pipeline numbers its partitions in its own way, and the writer needs one numbering. */
  private readonly partitionIds = new Map<string, number>();
  private readonly partitionPaths: string[] = [];
  private zeroDates = 0;
  private missingKeys?: readonly MissingKey[];

  constructor(
    private readonly task: LaneTask,
    private readonly place: number,
    ids: { runId: string; lane: number; attempt: string },
    private readonly services: Services,
  ) {
    ({ index: this.table, target: this.target } = task.tables[place]!);
    const { target, table } = this;
    const folderOf = placeFiles(target, ids.runId, services);
    const unique = `${ids.lane}-${ids.attempt}`;
    let fileCount = 0;
    this.openFile = async (path) => {
      const name = dataFileName(ids.runId, table, `${unique}-${fileCount++}`);
      const key = (await folderOf(joinPartitions(target.partition, path))) + name;
      checkKeyFits(services.store, target, key);
      return services.store.stage(key);
    };
    const options = {
      fields: target.fields,
      memoryBytes: Math.floor(WRITER_MEMORY_BYTES / task.tables.length),
    };
    this.writer = target.sink
      ? new PartWriter(
          services.store,
          runKeys.parts(ids.runId, table) + unique,
          target.sink.partLimits,
          options,
        )
      : new TableWriter({ ...options, codec: target.writer.codec, openFile: this.openFile });
    this.quarantine = new Quarantine(
      services.store,
      tableKeys.runQuarantine(target.name, ids.runId) + unique,
    );
  }

  get dirtyCount(): number {
    return sumOf(this.splits, (split) => split.dirty);
  }

  get finishEstimateMs(): number {
    return this.writer.finishEstimateMs;
  }

  get isFull(): boolean {
    return this.writer.isSpillFull;
  }

  async beginSplit(split: PlannedSplit): Promise<void> {
    const input = this.task.inputs[split.input]!;
    if (this.current?.input !== input) {
      const spec = input.pipelines[this.place]!;
      const maskKey = spec.needsMaskKey ? await this.services.maskKey() : undefined;
      this.current = {
        input,
        pipeline: createPipeline(spec, {
          maskKey,
          origin: input.origin,
          check: await checkOf(this.target, this.services),
        }),
        partitionIds: [],
      };
    }
    this.splits.push({ split: split.index, isDone: false, read: 0, written: 0, dirty: 0, filtered: 0 });
  }

  endSplit(): void {
    this.splits.at(-1)!.isDone = true;
  }

  /** Returns how many rows were written. */
  async write(batch: SourceBatch): Promise<number> {
    const { input, pipeline } = this.current!;
    const { clean, partitions, filteredCount, dirtyRows } = pipeline.apply(batch);
    if (dirtyRows.length > 0) await this.quarantine.add(input.origin, dirtyRows);
    if (clean.rowCount > 0)
      await this.writer.write(clean, partitions && this.renumber(partitions, clean.rowCount));

    const counts = this.splits.at(-1)!;
    counts.read += batch.rowCount;
    counts.written += clean.rowCount;
    counts.dirty += dirtyRows.length;
    counts.filtered += filteredCount;
    this.zeroDates += batch.zeroDates;
    const { missingKeys } = batch;
    if (missingKeys) this.missingKeys = missingFromBoth(this.missingKeys ?? missingKeys, missingKeys);
    return clean.rowCount;
  }

  /** A table that is `doomed` keeps its counts and its dirty rows, but has no use for files. */
  async finish(round: number, doomed: boolean): Promise<Piece> {
    const { target } = this;
    if (doomed) await this.writer.abort();
    const written = doomed ? [] : await this.writer.finish();
    // Readers need a file to learn the schema of a partition with no rows. The commit drops it if it has some.
    const needsEmptyFile =
      !target.sink &&
      target.writer.partitionBy.length === 0 &&
      this.splits.some(({ split, isDone }) => split === 0 && isDone);
    if (!doomed && written.length === 0 && needsEmptyFile) {
      written.push({
        partition: '',
        file: await writeEmptyFile(target.fields, await this.openFile('')),
        rowCount: 0,
      });
    }
    await this.quarantine.flush();
    return {
      table: this.table,
      feed: this.task.feed,
      round,
      files: written.map(({ partition, file, rowCount }) => ({
        ...file,
        rowCount,
        partition: joinPartitions(target.partition, partition),
      })),
      splits: this.splits,
      zeroDates: this.zeroDates,
      missingKeys: this.missingKeys,
      dirty: this.quarantine.counts,
      quarantine: this.quarantine.keys,
    };
  }

  /** No receipt will name these files, so one that cannot be removed now waits for the end of the run. */
  async discard(): Promise<void> {
    await Promise.allSettled([this.writer.abort(), this.services.store.delete(this.quarantine.keys)]);
  }

  private renumber({ ids, paths }: { ids: Int32Array; paths: readonly string[] }, rowCount: number) {
    const known = this.current!.partitionIds;
    for (const path of paths.slice(known.length)) {
      if (!this.partitionIds.has(path)) this.partitionIds.set(path, this.partitionPaths.push(path) - 1);
      known.push(this.partitionIds.get(path)!);
    }
    for (let row = 0; row < rowCount; row++) ids[row] = known[ids[row]!]!;
    return { ids, paths: this.partitionPaths };
  }
}
