import { groupBy, sumOf } from '../../base/collections.js';
import { startOfRun } from '../../base/ids.js';
import { DAY_MS, floorTo, HOUR_MS } from '../../base/time.js';
import type { DirtyGroup, Report, RowCounts } from '../../contracts/report.js';
import type { Warehouse } from '../../contracts/services.js';
import { addRows } from '../../engine/finalize/audit.js';
import { historyFolders, readStatus } from '../../engine/run/history.js';
import { isFinal } from '../../engine/run/recent.js';
import { parseTableLabel, runKeys, runOfHistoryEntry, warehouseKeys } from '../../store/paths.js';
import { mapConcurrently, readRecord } from '../../store/records.js';
import { readUndoneRuns } from '../../store/undone.js';

/** Each costs a request the first time that it is counted. */
export const MOST_AUDITED_RUNS = 5000;
const MOST_LISTED_RUNS = 50;

export interface AuditQuery {
  readonly days: number;
  readonly job?: string;
  readonly table?: string;
}

export interface AuditCounts extends RowCounts {
  /** Of the rows written, those that a failed table never committed. */
  readonly uncommitted: number;
  /** And those whose commit has been undone. */
  readonly rolledBack: number;
  readonly runCount: number;
  readonly failedCount: number;
}

/** What one run did to one table. */
export interface AuditLine {
  readonly runId: string;
  /** Ids tell the time only to the second. */
  readonly startedAtMs: number;
  readonly job: string;
  readonly table: string;
  readonly status: 'committed' | 'failed' | 'undone';
  /** The version of a lake table that the run made. */
  readonly version?: number;
  readonly rows: RowCounts;
  readonly dirty: readonly DirtyGroup[];
}

/** One table's dirty rows of one column and reason, in all of the period's runs. */
export interface DirtyCause extends DirtyGroup {
  readonly table: string;
  readonly runCount: number;
  readonly newestRunId: string;
}

export interface Audit {
  readonly totals: AuditCounts;
  readonly tables: readonly (AuditCounts & { readonly name: string })[];
  readonly periodMs: number;
  /** Every hour or UTC day, oldest first. A run counts where it began. */
  readonly periods: readonly (AuditCounts & { readonly startMs: number })[];
  /** The newest with dirty rows or a variance. */
  readonly flawed: readonly AuditLine[];
  /** The commonest first. */
  readonly causes: readonly DirtyCause[];
  /** Set if the period has more than `MOST_AUDITED_RUNS`: those before this time are left out. */
  readonly cutAt?: string;
  /** The period's runs whose reports have expired, and which are therefore left out. */
  readonly expiredCount: number;
}

/** Adds up runs' reports, and remembers those that can no longer change. */
export class Auditor {
  private readonly known = new Map<string, AuditLine[]>();

  constructor(private readonly warehouse: Warehouse) {}

  async audit({ days, job, table }: AuditQuery, nowMs: number): Promise<Audit> {
    const periodMs = days > 2 ? DAY_MS : HOUR_MS;
    const periodCount = (days * DAY_MS) / periodMs;
    const sinceMs = floorTo(periodMs, nowMs) - (periodCount - 1) * periodMs;
    const folders = await historyFolders(this.warehouse.store, job);
    const all = (await mapConcurrently(folders, (folder) => this.runsSince(folder, sinceMs))).flat();
    const runIds = all.sort().reverse().slice(0, MOST_AUDITED_RUNS);
    if (this.known.size > 4 * MOST_AUDITED_RUNS) this.known.clear();
    const detailed = new Set(await this.warehouse.store.listFolders(warehouseKeys.runs));
    const kept = runIds.filter((runId) => detailed.has(runId));
    const reported = (await mapConcurrently(kept, (runId) => this.linesOf(runId)))
      .flat()
      .filter((line) => table === undefined || line.table === table)
      .sort((a, b) => b.startedAtMs - a.startedAtMs);
    const lines = await this.withRollbacks(reported);

    const byPeriod = groupBy(lines, ({ runId }) => floorTo(periodMs, startOfRun(runId).getTime()));
    const starts = Array.from({ length: periodCount }, (_, index) => sinceMs + index * periodMs);
    return {
      totals: countsOf(lines),
      tables: [...groupBy(lines, (line) => line.table)]
        .map(([name, same]) => ({ name, ...countsOf(same) }))
        .sort((a, b) => Math.abs(b.variance) - Math.abs(a.variance) || b.dirty - a.dirty || b.read - a.read),
      periodMs,
      periods: starts.map((startMs) => ({ startMs, ...countsOf(byPeriod.get(startMs) ?? []) })),
      flawed: lines.filter(({ rows }) => rows.dirty > 0 || rows.variance !== 0).slice(0, MOST_LISTED_RUNS),
      causes: causesOf(lines),
      expiredCount: runIds.length - kept.length,
      cutAt: all.length > runIds.length ? startOfRun(runIds.at(-1)!).toISOString() : undefined,
    };
  }

  /** A rollback leaves the run's report as it is, and may undo only some of its tables. */
  private async withRollbacks(lines: readonly AuditLine[]): Promise<AuditLine[]> {
    const marked = await readUndoneRuns(this.warehouse.store);
    const doubted = lines.filter(({ runId, version }) => version !== undefined && marked.has(runId));
    const found = await mapConcurrently(
      groupBy(doubted, (line) => line.table),
      async ([label, same]) => {
        const table = await this.warehouse.lake.open(parseTableLabel(label)!).catch(() => undefined);
        return same.filter(({ version }) => table?.isUndone(version!) ?? true);
      },
    );
    const undone = new Set(found.flat());
    return lines.map((line) => (undone.has(line) ? { ...line, status: 'undone' } : line));
  }

  private async runsSince(folder: string, sinceMs: number): Promise<string[]> {
    for (let limit = 16; ; limit *= 8) {
      const runIds = (await this.warehouse.store.listKeys(folder, limit)).map(runOfHistoryEntry);
      const inside = runIds.filter((runId) => startOfRun(runId).getTime() >= sinceMs);
      if (inside.length < limit || limit > MOST_AUDITED_RUNS) return inside;
    }
  }

  private async linesOf(runId: string): Promise<AuditLine[]> {
    const known = this.known.get(runId);
    if (known) return known;
    // Most runs have one round, whose report is then the last word.
    const first = await readRecord<Report>(this.warehouse.store, runKeys.report({ runId, round: 0 }));
    const report = first?.isResumable ? (await readStatus(this.warehouse.store, runId)).report : first;
    if (!report) return [];
    const job = report.job.name;
    const lines = report.tables.map(({ name, sink, status, version, rows, dirty }) => ({
      ...{ runId, job, status, rows, dirty },
      startedAtMs: Date.parse(report.startedAt),
      table: name,
      version: sink ? undefined : version,
    }));
    if (isFinal(report)) this.known.set(runId, lines);
    return lines;
  }
}

function countsOf(lines: readonly AuditLine[]): AuditCounts {
  const failed = lines.filter((line) => line.status === 'failed');
  const runsAmong = (some: readonly AuditLine[]) => new Set(some.map((line) => line.runId)).size;
  return {
    ...addRows(lines.map((line) => line.rows)),
    uncommitted: sumOf(failed, (line) => line.rows.written),
    rolledBack: sumOf(lines, (line) => (line.status === 'undone' ? line.rows.written : 0)),
    runCount: runsAmong(lines),
    failedCount: runsAmong(failed),
  };
}

function causesOf(newestFirst: readonly AuditLine[]): DirtyCause[] {
  const found = newestFirst.flatMap(({ runId, table, dirty }) =>
    dirty.map((group) => ({ runId, table, ...group })),
  );
  return [...groupBy(found, ({ table, column, reason }) => JSON.stringify([table, column, reason])).values()]
    .map((same) => {
      const { runId, ...cause } = same[0]!;
      return {
        ...cause,
        count: sumOf(same, (each) => each.count),
        runCount: same.length,
        newestRunId: runId,
      };
    })
    .sort((a, b) => b.count - a.count);
}
