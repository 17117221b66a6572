import { sumOf } from '../../base/collections.js';
import type { Target } from '../../contracts/destination.js';
import type { Job } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import type { Store } from '../../contracts/store.js';
import { tableLabel } from '../../store/paths.js';
import { withMaskKey } from '../../transform/lineage.js';
import { convertForSink } from '../../transform/plan-pipeline.js';
import type { PipelineSpec } from '../../transform/spec.js';
import type { Destinations } from '../destinations.js';
import { hasNewMasks } from '../masks/plan-masks.js';
import type { Described } from './describe.js';
import { draftTable } from './draft.js';
import type { PlanServices } from './servers.js';
import { findOrigin, findWatermark } from './watermarks.js';

export interface PlanOptions {
  /** The largest table that may be read in one query, where a step's time is limited. */
  readonly unsplitLimitBytes?: number;
  /**
   * Lets a reader with no time variable replace a partition older than the job's latest, and an incremental
   * one go on although the lake's files and watermarks disagree. It also lets a sink get rows again.
   */
  readonly force?: boolean;
  /** Finishes what a killed run left half committed. Without it, planning writes nothing. */
  readonly mends?: boolean;
  /** For a plan with no Store: incremental readers start where their first runs into this one did. */
  readonly originsIn?: Store;
}

/** A table with its sources, and the pipeline from each. Its watermarks say where to start, but not yet where to end. */
export interface PlannedTable {
  readonly target: Target;
  readonly inputs: readonly Described[];
  readonly pipelines: readonly PipelineSpec[];
}

/** Defines a table from its sources, fits it to its destination, and holds it against what earlier runs wrote. */
export async function planTable(
  job: Job,
  inputs: readonly Described[],
  writerIndex: number,
  { services, destinations }: { services: PlanServices; destinations: Destinations },
  { force = false, mends = false, originsIn }: PlanOptions,
): Promise<PlannedTable> {
  const { draft, pipelines: drafted } = draftTable(job, inputs, writerIndex);
  const destination = destinations.of(draft);
  const { columns, ...writePlan } = await destination.describe({
    job,
    draft,
    sourceTable: inputs[0]!.name?.table,
    keyColumns: drafted[0]!.keyColumns,
    estimatedRows: sumOf(inputs, ({ table }) => table.estimatedRows),
    rowChoice: inputs.map(({ reader, rules }) => [reader.select, reader.filter, reader.settings, rules]),
  });
  const pipelines = drafted.map((spec, index) =>
    columns ? convertForSink(spec, inputs[index]!.table, columns) : spec,
  );
  const described: Target = { ...draft, ...writePlan, fields: columns ? pipelines[0]!.fields : draft.fields };
  if (!services.store && !originsIn) return { target: described, inputs, pipelines };

  const state = await destination.readState(described, { mends });
  const streams = draft.watermarks.map(({ to }) => to);
  const watermarks = streams.map((stream) => ({
    from: originsIn
      ? findOrigin(stream, state)
      : findWatermark(stream, streams, state, tableLabel(draft.name)),
    to: { ...stream, destination: writePlan.server?.database },
  }));
  const target = { ...described, watermarks };
  if (originsIn) return { target, inputs, pipelines };

  const needsMaskKey = pipelines.some((pipeline) => pipeline.needsMaskKey);
  const keyed = needsMaskKey
    ? { ...target, lineage: withMaskKey(target.lineage, await services.maskKey()) }
    : target;
  const masked = { ...keyed, hasNewMasks: await hasNewMasks(keyed, state, services as Services) };
  const sourceColumns = inputs.flatMap(({ table }) => table.fields.map((field) => field.name));
  return { target: await destination.plan(masked, { job, force, sourceColumns }), inputs, pipelines };
}
