import pMap from 'p-map';
import { groupBy, unique } from '../../base/collections.js';
import { failureOf, InvalidJobError, TransientError } from '../../base/errors.js';
import { formatBytes, someOf } from '../../base/wording.js';
import type { Job, Reader } from '../../contracts/job.js';
import type { Store } from '../../contracts/store.js';
import { LakeTable } from '../../destinations/hive/lake-table.js';
import { checkWatermarksHold } from '../../destinations/hive/lost-files.js';
import type { Watermark } from '../../destinations/hive/manifest.js';
import { tryPublishPending } from '../../destinations/hive/publish.js';
import { checkHasNoCopy, checkKeepsEarlierRuns, checkSameDestination } from '../../destinations/staged/earlier-writes.js';
import { fitToSink, ledgerOf } from '../../destinations/staged/plan.js';
import { Sinks } from '../../destinations/staged/sinks.js';
import { isAmong } from '../../job/names.js';
import { tableLabel } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import type { PipelineSpec } from '../../transform/plan-pipeline.js';
import { askByServer, describeTables, type Described } from './describe.js';
import { isSinkTarget, type Input, type Plan, type RefusedTable, type Target } from './plan.js';
import { selectTables, type Selected } from './selection.js';
import type { PlanServices, Servers } from './servers.js';
import { defineTarget, fitToLake } from './target.js';
import { findOrigins, findWatermark, streamOf } from './watermarks.js';

export interface PlanOptions {
  /** The largest table that may be read in one query, where a step's time is limited. */
  readonly unsplitLimitBytes?: number;
  /**
   * Lets a reader with no time variable replace a partition older than the job's latest, and an incremental
   * one go on although the lake's files and watermarks disagree. It also lets a sink get rows again.
   */
  readonly force?: boolean;
  /** Finishes what a killed run left half published. Without it, planning writes nothing. */
  readonly mends?: boolean;
  /** For a plan with no Store: incremental readers start where their first runs into this one did. */
  readonly originsIn?: Store;
}

/** A lake table on its way through planning. */
interface Draft {
  readonly target: Target;
  readonly inputs: readonly Described[];
  readonly pipelines: readonly PipelineSpec[];
  /** For each input, the watermark to go on from. */
  readonly starts: readonly (Watermark | undefined)[];
}

/** Works out what is read and where it goes. A table that cannot be copied is refused alone. */
export async function planFeeds(
  job: Job,
  services: PlanServices,
  servers: Servers,
  options: PlanOptions,
): Promise<Pick<Plan, 'readers' | 'feeds' | 'tables' | 'refused'>> {
  const selected = await selectTables(job, servers);
  const described = await describeTables(selected, servers);
  const refused: RefusedTable[] = [];
  const errors: Error[] = [];
  const refuse = (name: string, sources: readonly Selected[], error: Error) => {
    const source = someOf(unique(sources.map((each) => each.name?.table ?? 'the query')), 3);
    refused.push({ name, source, failure: failureOf(error) });
    errors.push(error);
  };

  const outputs = job.writers.flatMap((_, writer) =>
    [...groupBy(selected, (each) => tableLabel(each.outputs[writer]!.name))].map(([name, sources]) => ({
      name,
      sources,
      writer,
    })),
  );
  const sinks = new Sinks(services);
  const drafts = await pMap(
    outputs,
    async ({ name, sources, writer }) => {
      try {
        const inputs = sources.map((each) => valueOf(described.get(each)!));
        return [await draftTable(job, inputs, writer, services, sinks, options)];
      } catch (error) {
        if (error instanceof TransientError) throw error;
        refuse(name, sources, error as Error);
        return [];
      }
    },
    { concurrency: STORE_CONCURRENCY },
  ).finally(() => sinks.close());

  // Tables share a read when they take the same rows: the same sources, from the same watermarks.
  const places = new Map([...described.values()].map((each, place) => [each, place]));
  const sharing = [
    ...groupBy(drafts.flat(), ({ inputs, starts }) =>
      JSON.stringify(inputs.map((input, index) => [places.get(input), starts[index]?.mark])),
    ).values(),
  ];
  const reads = sharing.map((group) =>
    group[0]!.inputs.map((input, index) => ({ ...input, after: group[0]!.starts[index]?.mark })),
  );
  const increments = await askByServer(
    reads.flat().filter(({ reader }) => reader.incremental),
    servers,
    async (source, some, replica) => {
      const requests = some.map(({ table, reader, after }) => ({
        table,
        column: reader.incremental!.column,
        after,
      }));
      return (await source.increments!(requests)).map((increment) => ({ ...increment, replica }));
    },
  );

  const readers = unique(selected.map((each) => each.reader));
  const tables: Target[] = [];
  const feeds = [];
  for (const [place, group] of sharing.entries()) {
    try {
      const marks = reads[place]!.map((read) =>
        increments.has(read) ? valueOf(increments.get(read)!) : undefined,
      );
      const inputs: Input[] = [];
      for (const [index, read] of reads[place]!.entries()) {
        const pipelines = group.map((draft) => draft.pipelines[index]!);
        const input = { ...read, table: marks[index]?.table ?? read.table };
        inputs.push(
          await planInput(input, pipelines, marks[index]?.replica, readers, services, servers, options),
        );
      }
      feeds.push({ inputs, tables: group.map((_, index) => tables.length + index) });
      for (const { target, inputs: sources, starts } of group) {
        const watermarks = marks.flatMap((increment, index) =>
          increment
            ? [
                {
                  from: starts[index],
                  to: {
                    ...streamOf(job, sources[index]!),
                    mark: increment.mark,
                    destination: target.sink?.database,
                    origin: starts[index] ? starts[index].origin : increment.origin,
                  },
                },
              ]
            : [],
        );
        tables.push({ ...target, watermarks });
      }
    } catch (error) {
      if (error instanceof TransientError) throw error;
      for (const { target, inputs } of group) refuse(tableLabel(target.name), inputs, error as Error);
    }
  }

  if (tables.length === 0) throw errors[0]!;
  return { readers, feeds, tables, refused: refused.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

function valueOf<T>(answer: T | Error): T {
  if (answer instanceof Error) throw answer;
  return answer;
}

async function draftTable(
  job: Job,
  inputs: readonly Described[],
  writer: number,
  services: PlanServices,
  sinks: Sinks,
  { force = false, mends = false, originsIn }: PlanOptions,
): Promise<Draft> {
  const defined = defineTarget(job, inputs, writer);
  const { target, pipelines } = defined.target.writer.sink
    ? await fitToSink(job, defined, inputs, sinks, services)
    : defined;
  const { store } = services;
  const streams = inputs.filter(({ reader }) => reader.incremental).map((input) => streamOf(job, input));
  if (!store) {
    const starts = originsIn ? await findOrigins(streams, originsIn, target.name) : [];
    return { target, inputs, pipelines, starts };
  }
  if (pipelines.some((pipeline) => pipeline.needsMaskKey)) await services.maskKey();

  const label = tableLabel(target.name);
  if (isSinkTarget(target)) {
    if (streams.length === 0) {
      await checkKeepsEarlierRuns(store, job, target, force);
      return { target, inputs, pipelines, starts: [] };
    }
    const { watermarks, version } = await ledgerOf(streams, target, store, mends ? sinks : undefined);
    const starts = streams.map((stream) =>
      findWatermark(stream, streams, { watermarks, unmarkedSources: [] }, label),
    );
    if (!force) checkSameDestination(target, starts);
    if (!force && starts.every((start) => !start))
      await checkHasNoCopy(
        store,
        target,
        streams.map(({ source }) => source),
      );
    return { target: { ...target, baseVersion: version }, inputs, pipelines, starts };
  }

  const table = await LakeTable.open(store, target.name);
  if (mends) await tryPublishPending(table, services);
  const catalog = services.chooseCatalog(target.writer.metastoreUris);
  if (streams.length > 0 && !force) await checkWatermarksHold(table);
  return {
    target: await fitToLake(job, { ...target, catalog }, inputs, { table, services, force }),
    inputs,
    pipelines,
    starts: streams.map((stream) => findWatermark(stream, streams, table.manifest?.state, label)),
  };
}

async function planInput(
  { reader, shard, origin, table }: Described,
  pipelines: readonly PipelineSpec[],
  markedReplica: number | undefined,
  readers: readonly Reader[],
  services: PlanServices,
  servers: Servers,
  { unsplitLimitBytes = Infinity }: PlanOptions,
): Promise<Input> {
  const isHidden = (column: string) => pipelines.every(({ hiddenColumns }) => isAmong(hiddenColumns, column));
  if (reader.incremental && isHidden(reader.incremental.column)) {
    throw new InvalidJobError(
      `${reader.incremental.column} of ${origin} is masked or left out, but its highest value would be stored ` +
        'as the watermark. Copy that column as it is, or use another for "incremental".',
    );
  }
  const isUnlisted = (column: string) => !table.fields.some(({ name }) => name === column);
  const keyStorage = !table.splitKey.some((column) => isHidden(column) || isUnlisted(column))
    ? 'clear'
    : await services.maskKey().then(
        () => 'sealed' as const,
        (error: unknown) => (error instanceof TransientError ? Promise.reject(error) : ('never' as const)),
      );
  if (!table.isSplittable && table.estimatedBytes > unsplitLimitBytes) {
    throw new InvalidJobError(
      `${origin} has about ${formatBytes(table.estimatedBytes)} and no key to split on, so it must be read in ` +
        `one Lambda call, which is sure of only ${formatBytes(unsplitLimitBytes)}. Give it a primary key, name ` +
        'an indexed column whose values do not change in "split_pk", or copy it with `sailfan run`.',
    );
  }

  const holder =
    reader.consistency === 'snapshot'
      ? await servers.ask(reader, shard.connection, (source, replica) =>
          Promise.resolve(source.holdSnapshot ? replica : undefined),
        )
      : undefined;
  const pinnedReplica = markedReplica ?? holder;
  return {
    reader: readers.indexOf(reader),
    connection: shard.connection,
    origin,
    table,
    pipelines,
    pinnedReplica,
    snapshot:
      holder === undefined ? undefined : JSON.stringify([shard.connection, pinnedReplica, reader.database]),
    keyStorage,
  };
}
