import { groupBy, sumOf } from '../../base/collections.js';
import type { Failure } from '../../base/errors.js';
import type { Json } from '../../base/json.js';
import type { Field } from '../../columns/types.js';
import type { CatalogAddress } from '../../contracts/catalog-address.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Job, Reader, Writer } from '../../contracts/job.js';
import type { Trigger } from '../../contracts/report.js';
import type { SinkTable } from '../../contracts/sink.js';
import type { SourceTable } from '../../contracts/source.js';
import type { Watermark } from '../../destinations/hive/manifest.js';
import type { PartLimits } from '../../destinations/staged/part-writer.js';
import type { PipelineSpec } from '../../transform/plan-pipeline.js';

/** Everything that a run will do. Plain data with no password in it. */
export interface Plan {
  readonly job: Job;
  /** The job's readers, and their variants for tables with settings of their own. */
  readonly readers: readonly Reader[];
  readonly feeds: readonly Feed[];
  readonly tables: readonly Target[];
  /** Tables that cannot be copied. They fail the run and hold back no other. */
  readonly refused: readonly RefusedTable[];
  readonly parallelism: { readonly reader: number; readonly writer: number };
  readonly reasons: readonly string[];
  readonly lanes: readonly Lane[];
  /** By the connections of sinks: how many loaders may write at once. */
  readonly loaderLimits: Readonly<Record<string, number>>;
  /** For a database administrator: each feed's first query, and the grants that all of them need. */
  readonly queries: readonly string[];
  readonly grants: readonly string[];
}

export interface RunPlan extends Plan {
  readonly runId: string;
  readonly trigger: Trigger;
  /** Before any row was read. It orders this run against its rivals. */
  readonly startedAtMs: number;
  /** Where a local run's job file is, so that a resume can read its passwords again. */
  readonly jobFile?: string;
  /** For the run's summary. A local run has none, since its variables may hold a password. */
  readonly vars?: Readonly<Record<string, string>>;
}

/** Source tables that are read once and added together, and the lake tables that receive their rows. */
export interface Feed {
  readonly inputs: readonly Input[];
  /** Places in `Plan.tables`. */
  readonly tables: readonly number[];
}

/** One table on one shard. */
export interface Input {
  /** A place in `Plan.readers`. */
  readonly reader: number;
  readonly connection: string;
  /** Names the shard and the table. */
  readonly origin: string;
  readonly table: SourceTable;
  /** One for each of the feed's tables. */
  readonly pipelines: readonly PipelineSpec[];
  /** Set when a snapshot or a watermark holds on one replica alone. */
  readonly pinnedReplica?: number;
  /** Inputs with the same name here share a snapshot. */
  readonly snapshot?: string;
  /**
   * Splits and cursors hold key values. Where the job hides the key they are stored `sealed` with the
   * mask key or, if there is none, `never`.
   */
  readonly keyStorage: 'clear' | 'sealed' | 'never';
}

/** One table of the lake or of a sink. */
export interface Target {
  readonly name: TableName;
  readonly source: string;
  readonly writer: Writer;
  readonly dirty: Job['dirty'];
  readonly fields: readonly Field[];
  readonly partitionKeys: readonly Field[];
  readonly hiddenColumns: readonly string[];
  /** The path of the fixed partition, or '' if there is none. */
  readonly partition: string;
  /** The run's files are laid out for this catalog or for none, so whoever ends the run must use the same. */
  readonly catalog?: CatalogAddress;
  /** With `versions`, an overwrite writes a new folder and repoints the catalog. */
  readonly layout: 'plain' | 'versions';
  /** Whether the run reads every row, so that a partition which gets none has vanished. */
  readonly isWholeCopy: boolean;
  /** The values of the time variables that choose the rows, if any do. */
  readonly timeLabel?: string;
  /** Equal for two appends that take the same rows, the second of which replaces the first. */
  readonly windowId?: string;
  /** Each source's watermark as the run found it, and as it leaves it. */
  readonly watermarks: readonly { readonly from?: Watermark; readonly to: Watermark }[];
  /** The sources that are copied with no watermark. */
  readonly unmarkedSources: readonly string[];
  /** The run's commit, if it makes one, comes after this version. */
  readonly baseVersion: number;
  readonly notes: readonly string[];
  /** Absent for the lake. */
  readonly sink?: {
    readonly table: SinkTable;
    /** The host and port that take the writes. */
    readonly server: string;
    /** The connection's own. */
    readonly database?: string;
    readonly partLimits: PartLimits;
  };
  /** Equal for two runs that write the same rows of a sink, where the later read must stand, and only once. */
  readonly replacementId?: string;
}

export type SinkTarget = Target & Required<Pick<Target, 'sink'>>;

export function isSinkTarget(target: Target): target is SinkTarget {
  return target.sink !== undefined;
}

export interface RefusedTable {
  readonly name: string;
  readonly source: string;
  readonly failure: Failure;
}

export interface PlannedSplit {
  readonly feed: number;
  readonly input: number;
  /** Counts from 0 in each feed. */
  readonly index: number;
  readonly label: string;
  readonly range: Json;
  readonly replica: number;
  /** That replica's host and port, for people. */
  readonly server: string;
  readonly estimatedRows: number;
}

/** One item of the Map: one connection at a time, working through its splits in order. */
export interface Lane {
  readonly splits: readonly PlannedSplit[];
}

/** The part of the plan that one lane needs, so that it does not read the whole. */
export interface LanePlan {
  readonly speed: Job['speed'];
  readonly readers: readonly Reader[];
  readonly holdsSnapshots: boolean;
  readonly tasks: readonly LaneTask[];
}

/** A lane's share of one feed. */
export interface LaneTask {
  readonly feed: number;
  /** By their place in the feed. */
  readonly inputs: Readonly<Record<number, Input>>;
  readonly tables: readonly { readonly index: number; readonly target: Target }[];
  readonly splits: readonly PlannedSplit[];
}

export function holdsSnapshots(plan: Plan): boolean {
  return plan.feeds.some(usesSnapshot);
}

export function estimatedRowsOf(plan: Plan): number {
  return sumOf(plan.lanes, (lane) => sumOf(lane.splits, (split) => split.estimatedRows));
}

export function usesSnapshot(feed: Feed): boolean {
  return feed.inputs.some((input) => input.snapshot !== undefined);
}

export function lanePlanOf(plan: Plan, lane: Lane): LanePlan {
  const tasks = [...groupBy(lane.splits, (split) => split.feed)].map(([feed, splits]) => ({
    feed,
    inputs: Object.fromEntries(splits.map(({ input }) => [input, plan.feeds[feed]!.inputs[input]!])),
    tables: plan.feeds[feed]!.tables.map((index) => ({ index, target: plan.tables[index]! })),
    splits,
  }));
  return { speed: plan.job.speed, readers: plan.readers, holdsSnapshots: holdsSnapshots(plan), tasks };
}
