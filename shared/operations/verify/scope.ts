import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { chunksOf, unique } from '../../base/collections.js';
import { TransientError } from '../../base/errors.js';
import type { Target } from '../../contracts/destination.js';
import type { Job } from '../../contracts/job.js';
import type { QueryView, TableAdmin, VisibleFile, VisiblePartition } from '../../contracts/lake.js';
import { isSameStream, type Watermark } from '../../contracts/table-state.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { partitionValues } from '../../transform/partition-path.js';
import { runTimeLevels } from '../../transform/retention.js';

interface Write {
  readonly version: number;
  readonly job: string;
  /** The watermarks that it moved. */
  readonly moved: readonly Watermark[];
}

/**
 * Whose rows a file holds. A `sibling` is this job with other variables, on the same source table. The rows of an
 * `unknown` owner are compared, since they may be this run's. A `mixed` file has this run's rows among others that the
 * source is not expected to have.
 */
export type Owner = 'own' | 'other window' | 'sibling' | 'other' | 'unknown' | 'mixed';

/** Tells what a run of the job answers for in a table from what other runs put there by design. */
export class Scope {
  private readonly otherStreams: Watermark[];
  private readonly hasOtherJobs: boolean;
  private history?: Promise<Map<string, Write>>;

  constructor(
    private readonly job: Job,
    private readonly target: Target,
    private readonly stored: TableAdmin | undefined,
    private readonly view: QueryView,
  ) {
    this.hasOtherJobs = view.latestWrites.some((write) => write.job !== job.name);
    this.otherStreams = (stored?.current.state.watermarks ?? []).filter(
      (other) => target.watermarks.length > 0 && !target.watermarks.some(({ to }) => isSameStream(other, to)),
    );
  }

  private get isShared(): boolean {
    return this.hasOtherJobs || this.otherStreams.length > 0;
  }

  /** Whether a partition is under the job's fixed one. An incremental job's rows are under those of all its runs. */
  contains({ path, isStray, isForeign }: VisiblePartition): boolean {
    const { target } = this;
    if (isStray || target.partition === '' || `${path}/`.startsWith(`${target.partition}/`)) return true;
    if (target.watermarks.length === 0) return false;
    if (!this.isShared && !isForeign) return true;
    const [isTime, values] = [runTimeLevels(target, Date.parse(this.job.time.at)), partitionValues(path)];
    return target.writer.partition.every(({ value }, level) => isTime[level] || value === values[level]);
  }

  /** Whether a partition that it `contains` should be gone if the source has no rows for it. */
  async answersFor({ isForeign, replacedBy, isReplacedBy }: VisiblePartition): Promise<boolean> {
    const { subset, writer, timeLabel } = this.target;
    const addsRows = writer.mode === 'append' || writer.mode === 'merge';
    if (!subset || addsRows || writer.partitionBy.length === 0 || isForeign) return true;
    if (isReplacedBy) return isReplacedBy(this.target);
    const theirs = replacedBy?.subset;
    if (theirs) {
      if (theirs.job !== subset.job) return false;
      if (theirs.conditions === subset.conditions && theirs.sources === subset.sources) return true;
      // The first run after an edit drops the partitions of the old filter, unless it is told to keep them.
      const latest = this.view.latestWrites.find(({ job }) => job === subset.job);
      return subset.isFixed && latest?.jobVersion !== subset.jobVersion;
    }
    const write = this.hasOtherJobs && replacedBy ? (await this.writes()).get(replacedBy.runId) : undefined;
    if (write && write.job !== subset.job) return false;
    return timeLabel === undefined ? subset.isFixed || subset.isMoving : replacedBy?.timeLabel === timeLabel;
  }

  /** `isOfWindow` is given if a run has appended the window which is being verified. */
  async ownerOf(
    file: VisibleFile,
    { replacedBy }: VisiblePartition,
    isOfWindow?: (file: VisibleFile) => boolean,
  ): Promise<Owner> {
    const { target, job } = this;
    const { runId, isMixed } = file;
    if (target.writer.mode === 'merge') return target.isMirror ? 'own' : 'mixed';
    if (target.writer.mode !== 'append' || isOfWindow?.(file)) return 'own';
    if (isMixed && (isOfWindow ?? this.isShared)) return 'mixed';
    if (runId === undefined) return 'own';
    const ofThisJob = isOfWindow ? 'other window' : 'own';
    // Another job that overwrites an incremental table and keeps its watermark has rewritten this job's rows.
    if (!this.isShared || (target.watermarks.length > 0 && runId === replacedBy?.runId)) return ofThisJob;
    const write = (await this.writes()).get(runId);
    if (!write) return isOfWindow ? 'other window' : 'unknown';
    if (write.job !== job.name) return 'other';
    const others = write.moved.filter((moved) =>
      this.otherStreams.some((other) => isSameStream(other, moved)),
    );
    if (others.length === 0)
      return write.moved.length > 0 || this.otherStreams.length === 0 ? ofThisJob : 'unknown';
    if (others.length < write.moved.length) return 'unknown';
    const isSameSource = others.every(({ source }) =>
      target.watermarks.some(({ to }) => to.source === source),
    );
    return isSameSource ? 'sibling' : 'other';
  }

  /** Numbers runs in the order of their commits. Those that the table has forgotten come first, by when they began. */
  async rank(runIds: readonly string[]): Promise<Map<string, number>> {
    const writes = await this.writes();
    const versionOf = (runId: string) => writes.get(runId)?.version ?? 0;
    const sorted = unique(runIds).sort((a, b) => versionOf(a) - versionOf(b) || (a < b ? -1 : 1));
    return new Map(sorted.map((runId, rank) => [runId, rank]));
  }

  /** By run. It reads every version, so it is asked only when the newest cannot answer. */
  private writes(): Promise<Map<string, Write>> {
    return (this.history ??= writesTo(this.stored!));
  }
}

async function writesTo(table: TableAdmin): Promise<Map<string, Write>> {
  const writes = new Map<string, Write>();
  const read = (version: number) =>
    table.versionAt(version).then(
      ({ action, state }) => ({ version, action, watermarks: state.watermarks }),
      // It may have been pruned meanwhile.
      (error: unknown) => (error instanceof TransientError ? Promise.reject(error) : undefined),
    );
  let before: readonly Watermark[] = [];
  for (const versions of chunksOf(await table.versionNumbers(), STORE_CONCURRENCY)) {
    for (const found of await pMap(versions, read)) {
      if (found?.action.type === 'write') {
        const moved = found.watermarks.filter((mark) => !before.some((old) => isDeepStrictEqual(old, mark)));
        writes.set(found.action.runId, { version: found.version, job: found.action.job, moved });
      }
      before = found?.watermarks ?? [];
    }
  }
  return writes;
}
