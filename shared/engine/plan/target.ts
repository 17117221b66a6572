import { isDeepStrictEqual } from 'node:util';
import { unique } from '../../base/collections.js';
import { CommitRefusedError, InvalidJobError } from '../../base/errors.js';
import { digestOf } from '../../base/ids.js';
import { someOf } from '../../base/wording.js';
import { sharedType, typeName, type Field } from '../../columns/types.js';
import type { Job } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import { checkReplaceable, checkSameCatalog } from '../../destinations/commit-rules.js';
import type { LakeTable } from '../../destinations/hive/lake-table.js';
import { catalogOf, describePartition, locationOfFolder, placeFiles, plainFolder } from '../../destinations/hive/placement.js';
import { nextState } from '../../destinations/hive/propose-write.js';
import { checkCatalogTable } from '../../destinations/hive/schema.js';
import { isAmong } from '../../job/names.js';
import { tableLabel } from '../../store/paths.js';
import { partitionPath } from '../../transform/partition-path.js';
import { planPipeline, type PipelineSpec } from '../../transform/plan-pipeline.js';
import type { Described } from './describe.js';
import type { Target } from './plan.js';
import { sourceIdOf } from './watermarks.js';

/** A lake table as the job alone defines it, with the pipeline from each of its sources. */
export function defineTarget(
  job: Job,
  inputs: readonly Described[],
  writerIndex: number,
): { target: Target; pipelines: PipelineSpec[] } {
  const { name, writer, dirty } = inputs[0]!.outputs[writerIndex]!;
  const planned = inputs.map(({ table, rules, reader }) =>
    planPipeline({
      source: table,
      rules,
      writer,
      pairsByPosition: reader.columns !== undefined,
      originColumn: reader.originColumn,
    }),
  );
  const pipelines = planned.map((pipeline) => inOrderOf(planned[0]!, pipeline));
  checkSchemasAgree(inputs, pipelines);

  const timeLabels = unique(inputs.flatMap(({ reader }) => reader.timeLabel ?? []));
  const timeLabel = timeLabels.length > 0 ? timeLabels.join('; ') : undefined;
  const unmarked = inputs.filter(({ reader }) => !reader.incremental);
  if (unmarked.length > 0 && unmarked.length < inputs.length) {
    throw new InvalidJobError(
      `${tableLabel(name)} takes both incremental and whole tables, so each run would add the whole ones ` +
        'again. Make all of its readers incremental, or none.',
    );
  }
  checkSettingsAgree(inputs, writerIndex);
  const isFiltered = ({ reader, rules }: Described) =>
    reader.filter ?? reader.incremental ?? reader.timeLabel ?? rules.where ?? reader.select.by === 'sql';
  const fixedKeys = writer.partition.map((level): Field => ({ name: level.name, type: { kind: 'string' } }));

  const target: Target = {
    name,
    source: someOf(unique(inputs.map((input) => input.origin)), 3),
    writer,
    dirty,
    fields: pipelines[0]!.fields.map((field, place) => ({
      ...field,
      type: pipelines.map(({ fields }) => fields[place]!.type).reduce(sharedType),
    })),
    partitionKeys: [...fixedKeys, ...pipelines[0]!.partitionKeys],
    hiddenColumns: unique(pipelines.flatMap((pipeline) => pipeline.hiddenColumns)),
    partition: partitionPath(writer.partition),
    layout: 'plain',
    isWholeCopy: !inputs.some(isFiltered),
    timeLabel,
    windowId:
      writer.mode === 'append' && unmarked.length > 0
        ? windowIdOf(job, inputs, writerIndex, timeLabel)
        : undefined,
    watermarks: [],
    unmarkedSources: unique(unmarked.map(sourceIdOf)),
    baseVersion: 0,
    notes: [],
  };
  return { target, pipelines };
}

/** Two appends are the same window only if they take the same rows of the same tables to the same place. */
function windowIdOf(job: Job, inputs: readonly Described[], writerIndex: number, timeLabel?: string): string {
  const { schedule, windowEnd, at } = job.time;
  const { partition, where } = inputs[0]!.outputs[writerIndex]!.writer;
  const rows = inputs.map((input) => {
    const { filter, select } = input.reader;
    return [
      sourceIdOf(input),
      filter,
      select.by === 'sql' ? select.sql : null,
      input.rules.where,
      input.rules.constants,
    ];
  });
  return digestOf([job.name, schedule ? windowEnd : (timeLabel ?? at), rows, partition, where]);
}

/** A lake table has one commit and one dirty gate, so overrides cannot set these for a part of it. */
function checkSettingsAgree(inputs: readonly Described[], writerIndex: number): void {
  const settingsOf = ({ outputs }: Described) => {
    const { writer, dirty } = outputs[writerIndex]!;
    return Object.entries({
      '"partition"': writer.partition,
      '"partition_by"': writer.partitionBy,
      '"retain_days"': writer.retainDays,
      '"write_mode"': writer.mode,
      'dirty thresholds': dirty,
    });
  };
  const first = settingsOf(inputs[0]!);
  for (const input of inputs) {
    const differing = settingsOf(input).find(([, value], at) => !isDeepStrictEqual(value, first[at]![1]));
    if (!differing) continue;
    throw new InvalidJobError(
      `${inputs[0]!.origin} and ${input.origin} go to one table, but "overrides" gives them different ` +
        `${differing[0]}. Give both the same, or give each a "table_name" of its own.`,
    );
  }
}

/** Shards that were altered at different times can have the same columns in another order. */
function inOrderOf(model: PipelineSpec, pipeline: PipelineSpec): PipelineSpec {
  const places = new Map(pipeline.fields.map(({ name }, place) => [name.toLowerCase(), place]));
  const order = model.fields.flatMap(({ name }) => places.get(name.toLowerCase()) ?? []);
  if (order.length !== pipeline.fields.length) return pipeline;
  return {
    ...pipeline,
    fields: order.map((place) => pipeline.fields[place]!),
    fileFlows: order.map((place) => pipeline.fileFlows[place]!),
  };
}

function checkSchemasAgree(inputs: readonly Described[], pipelines: readonly PipelineSpec[]): void {
  const columnsOf = ({ fields, partitionKeys }: PipelineSpec) =>
    [...fields, ...partitionKeys].map(
      ({ name, type }) =>
        `${name.toLowerCase()} ${typeName(type)}${type.kind === 'timestamp' && type.utc ? ' (UTC)' : ''}`,
    );
  const first = columnsOf(pipelines[0]!);
  pipelines.forEach((pipeline, index) => {
    const other = columnsOf(pipeline);
    if (other.join() === first.join()) return;
    const only = (input: Described, mine: string[], theirs: string[]) => {
      const extra = mine.filter((column) => !theirs.includes(column));
      return extra.length > 0 ? [`only ${input.origin} has ${someOf(extra)}`] : [];
    };
    const differences = [...only(inputs[0]!, first, other), ...only(inputs[index]!, other, first)];
    throw new InvalidJobError(
      `${inputs[0]!.origin} and ${inputs[index]!.origin} go to one table, but their columns differ: ` +
        `${differences.join('; ')}. Make them agree with "columns", ` +
        '"exclude_columns" or "cast".',
    );
  });
}

/** Holds a target against what the lake has, so that a commit which is sure to be refused reads no row. */
export async function fitToLake(
  job: Job,
  target: Target,
  inputs: readonly Described[],
  lake: { table: LakeTable; services: Pick<Services, 'openCatalog'>; force: boolean },
): Promise<Target> {
  const { table, services } = lake;
  checkSameCatalog(table, target);
  const { state, notes } = await nextState(table, target);
  checkMasksStillMatch(table, target, inputs);

  const entry = target.writer.mode === 'append' ? undefined : await table.get('partition', target.partition);
  if (entry) checkReplaceable(target, target.partition, entry);
  if (entry && !lake.force) await checkHistoryIsKept(job, table, target);

  const catalog = await catalogOf(target, services);
  const known = await catalog?.getTable(target.name);
  if (known) {
    // A column whose type this run changes with every file is checked by `nextState` alone.
    const previous = table.manifest?.state.fields ?? [];
    const unseen = state.fields.filter(({ name }) => !previous.some((field) => field.name === name));
    checkCatalogTable(target.name, known, unseen, target.partitionKeys);
  }
  const plainLocation = locationOfFolder(table.store, plainFolder(target.name, ''));
  if (known?.usesProjection && known.location !== plainLocation) {
    throw new CommitRefusedError(
      `${tableLabel(target.name)} uses partition projection at ${known.location}, so queries would not find ` +
        `files in ${plainLocation}. Set the table's location to that, or use another warehouse.`,
    );
  }
  if (target.writer.partitionBy.length === 0)
    await placeFiles(target, '', { ...services, store: table.store })(target.partition);
  const isVersioned = catalog !== undefined && target.writer.layout === 'auto' && !known?.usesProjection;
  return {
    ...target,
    layout: isVersioned ? 'versions' : 'plain',
    baseVersion: table.publishedVersion,
    notes,
  };
}

/** A reader with no time variable copies today's rows, whatever time the run is given. */
async function checkHistoryIsKept(job: Job, table: LakeTable, target: Target): Promise<void> {
  const latest = await table.get('latest', job.name);
  if (
    target.timeLabel !== undefined ||
    !latest ||
    latest.at <= job.time.at ||
    latest.partition === target.partition
  ) {
    return;
  }
  throw new CommitRefusedError(
    `The reader uses no time variable, so this run would put today's rows in ` +
      `${describePartition(target.name, target.partition)}, which is older than the job's latest, ` +
      `${latest.partition}. If that is what you want, run it with --force ("force": true in an execution's input).`,
  );
}

/** A rule shared by many tables still matches one of them after a column of another was renamed. */
function checkMasksStillMatch(table: LakeTable, target: Target, inputs: readonly Described[]): void {
  const previous = table.manifest?.state;
  if (!previous || previous.lastWrite === 0) return;
  const inSource = inputs.flatMap((input) => input.table.fields.map((field) => field.name));
  const inLake = previous.fields.map((field) => field.name);
  const vanished = previous.hiddenColumns.filter((name) => !isAmong(inSource, name));
  const newlyHidden = target.hiddenColumns.filter((name) => !isAmong(previous.hiddenColumns, name));
  const exposed = target.fields
    .map((field) => field.name)
    .filter((name) => !isAmong(inLake, name) && !isAmong(target.hiddenColumns, name));
  if (vanished.length <= newlyHidden.length || exposed.length === 0) return;
  throw new InvalidJobError(
    `${someOf(vanished)} of ${target.source} was masked or left out and is gone, while ${someOf(exposed)} is new ` +
      'and would be copied in clear. If it was renamed, name it in the rule. If not, leave the new column out ' +
      'for one run with "exclude_columns".',
  );
}
