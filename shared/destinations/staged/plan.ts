import { sumOf } from '../../base/collections.js';
import { digestOf } from '../../base/ids.js';
import { counted } from '../../base/wording.js';
import { NO_SERVER } from '../../contracts/connection.js';
import type { Job } from '../../contracts/job.js';
import type { SinkTable } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import type { Described } from '../../engine/plan/describe.js';
import type { Plan, SinkTarget, Target } from '../../engine/plan/plan.js';
import type { PlanServices } from '../../engine/plan/servers.js';
import { convertForSink } from '../../transform/plan-pipeline.js';
import type { PipelineSpec } from '../../transform/spec.js';
import { isSameStream } from '../commit-rules.js';
import type { Watermark } from '../hive/manifest.js';
import { resolveClaim } from './intents.js';
import type { PartLimits } from './part-writer.js';
import { claimsTo, readLedger, type Ledger } from './sink-state.js';
import { writableServer, type Sinks } from './sinks.js';

/** Seconds of work for a server, so that a transaction is short and a retry has little to redo. */
const LARGEST_PART: PartLimits = { rowCount: 250_000, sizeBytes: 32 * 1024 * 1024 };
/** Below this, a part's round trips cost more than a second loader saves. */
const LEAST_PART_ROWS = 20_000;
/** How many parts a table is cut into if it can be, so that loaders can share it evenly. */
const WANTED_PARTS = 8;
const PACED_PART_SECONDS = 20;

/** Asks the sink what its table can hold, and has each pipeline convert to that. */
export async function fitToSink(
  job: Job,
  draft: { target: Target; pipelines: readonly PipelineSpec[] },
  inputs: readonly Described[],
  sinks: Sinks,
  services: PlanServices,
): Promise<{ target: SinkTarget; pipelines: PipelineSpec[] }> {
  const { writer, fields } = draft.target;
  const request = {
    table: writer.table ?? inputs[0]!.name?.table ?? job.name,
    fields,
    keyColumns: draft.pipelines[0]!.keyColumns,
  };
  const table = await sinks.use({ writer }, (sink) => sink.describe(request));
  const pipelines = draft.pipelines.map((spec, index) => convertForSink(spec, inputs[index]!.table, table));
  const connection = await services.connection(writer.sink!.connection);
  const sink = {
    table,
    server: writableServer(connection),
    database: connection.database,
    partLimits: partLimitsOf(
      job.speed,
      sumOf(inputs, (input) => input.table.estimatedRows),
    ),
  };
  const replacementId = replacementIdOf(job, draft.target, table, inputs);
  const target = { ...draft.target, fields: pipelines[0]!.fields, sink, replacementId, notes: table.notes };
  return { target, pipelines };
}

function replacementIdOf(job: Job, target: Target, table: SinkTable, inputs: readonly Described[]) {
  const { writer, timeLabel, unmarkedSources, windowId } = target;
  const { effect } = writer.sink!;
  if (effect?.kind === 'replaces') return digestOf(effect.partition);
  if (effect?.kind === 'adds' && !table.isUpsert)
    return timeLabel && windowId && digestOf([windowId, writer.sink!.settings]);
  if (writer.mode === 'overwrite') return digestOf([writer.sink!.settings, timeLabel]);
  // Watermarks keep incremental runs in order.
  if (!table.isUpsert || unmarkedSources.length === 0) return undefined;
  const rows = inputs.map(({ reader, rules }) => [reader.select, reader.filter, reader.settings, rules]);
  return digestOf([job.name, writer.sink!.settings, writer.where, timeLabel, unmarkedSources, rows]);
}

function partLimitsOf({ writerRows = Infinity, writerBytes = Infinity }: Job['speed'], rows: number) {
  const forSharing = Math.max(LEAST_PART_ROWS, rows / WANTED_PARTS);
  return {
    rowCount: Math.ceil(Math.min(LARGEST_PART.rowCount, forSharing, writerRows * PACED_PART_SECONDS)),
    sizeBytes: Math.min(LARGEST_PART.sizeBytes, writerBytes * PACED_PART_SECONDS),
  };
}

/** With `sinks`, it first learns how any commit of this job ended that a crash left in doubt. */
export async function ledgerOf(
  streams: readonly Watermark[],
  target: SinkTarget,
  store: Store,
  sinks: Sinks | undefined,
): Promise<Ledger> {
  let ledger = await readLedger(store, target.name);
  // Another version of the job may have had another filter, and its watermark is still this one's start.
  const isOurs = (other: Watermark) =>
    streams.some(
      (own) => isSameStream(own, other) || (own.job === other.job && own.jobVersion !== other.jobVersion),
    );
  for (const claim of claimsTo(ledger, isOurs)) {
    if (!sinks || !claim.delivery.table.isAtomic) continue;
    ledger = await sinks.use(target, (sink) => resolveClaim(store, target.name, claim, sink));
  }
  return ledger;
}

/** How many loaders each connection gets, and why. */
export async function chooseLoaders(
  job: Job,
  writerCount: number,
  tables: readonly Target[],
  services: PlanServices,
): Promise<{ loaderLimits: Plan['loaderLimits']; reasons: string[] }> {
  const loaderLimits: Record<string, number> = {};
  const reasons: string[] = [];
  for (const { writer, sink } of tables) {
    const name = writer.sink?.connection;
    if (name === undefined || Object.hasOwn(loaderLimits, name)) continue;
    const own = job.writers.filter((each) => each.sink?.connection === name);
    const given = own.flatMap(({ parallelism }) => parallelism ?? []);
    const wanted = given.length > 0 ? Math.min(writerCount, Math.max(...given)) : writerCount;
    const { maxReaders } = await services.connection(name);
    const count = (loaderLimits[name] = name === NO_SERVER ? 1 : Math.min(wanted, maxReaders));
    reasons.push(
      name === NO_SERVER
        ? `1 loader for ${writer.sink!.kind}, which keeps the rows in order.`
        : `${counted(count, 'loader')} for ${sink!.server}: one for each writer, within the connection's limit of ` +
            `${maxReaders}, and no more than there are parts.`,
    );
  }
  return { loaderLimits, reasons };
}
