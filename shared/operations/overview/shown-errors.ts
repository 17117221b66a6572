import pMap from 'p-map';
import { unique } from '../../base/collections.js';
import type { Target } from '../../contracts/destination.js';
import type { Warehouse } from '../../contracts/services.js';
import type { Plan, RunPlan } from '../../engine/plan/plan.js';
import { runKeys, tableLabel } from '../../store/paths.js';
import { readRecord, STORE_CONCURRENCY } from '../../store/records.js';
import { readNewestPlan } from './newest-plan.js';
import { isAmong, mayNamePartition, textWithout, Withholding } from './withheld.js';

/** Takes the partitions of hidden columns out of one job's errors. It remembers what is hidden, so it serves one reply. */
export class ShownErrors {
  private newest?: Promise<RunPlan | undefined>;
  private readonly byRun = new Map<string | undefined, Promise<string[]>>();
  private readonly byTable = new Map<string, Promise<readonly string[]>>();

  constructor(
    private readonly warehouse: Warehouse,
    private readonly job: string,
  ) {}

  /** Anything that may have an error: a run's summary, one of its tables, or a backfill's window. */
  async of<T extends { readonly error?: string; readonly runId?: string }>(
    item: T,
    runId = item.runId,
  ): Promise<T> {
    if (item.error === undefined || !mayNamePartition(item.error)) return item;
    if (!this.byRun.has(runId)) this.byRun.set(runId, this.keysOf(runId));
    return { ...item, error: textWithout(await this.byRun.get(runId)!, item.error) };
  }

  ofEach<T extends { readonly error?: string; readonly runId?: string }>(
    items: readonly T[],
    runId?: string,
  ): Promise<T[]> {
    return pMap(items, (item) => this.of(item, runId), { concurrency: STORE_CONCURRENCY });
  }

  /** For what an action throws. */
  async rethrow(thrown: Error, runId?: string): Promise<never> {
    thrown.message = (await this.of({ error: thrown.message }, runId)).error;
    throw thrown;
  }

  /** What the run, the job or their tables hide, by the source's names and by the writer's. */
  private async keysOf(runId: string | undefined): Promise<string[]> {
    const { store } = this.warehouse;
    const own = runId === undefined ? undefined : await readRecord<RunPlan>(store, runKeys.plan(runId));
    const newest = await (this.newest ??= readNewestPlan(store, this.job));
    const plans = [own ?? [], newest ?? []].flat();
    const targets = plans.flatMap(({ tables }) => tables);
    const inLake = await pMap(targets, (target) => this.hiddenIn(target), { concurrency: STORE_CONCURRENCY });
    const hidden = unique([...targets.flatMap(({ hiddenColumns }) => hiddenColumns), ...inLake.flat()]);
    return unique([...hidden, ...plans.flatMap((plan) => madeFrom(hidden, plan))]);
  }

  private async hiddenIn({ name, writer }: Target): Promise<readonly string[]> {
    if (writer.sink || writer.partitionBy.length === 0) return [];
    const label = tableLabel(name);
    const read = async () =>
      (await Withholding.of(await this.warehouse.lake.open(name), this.warehouse.store)).hidden;
    if (!this.byTable.has(label)) this.byTable.set(label, read());
    return this.byTable.get(label)!;
  }
}

function madeFrom(sources: readonly string[], { scans }: Plan): string[] {
  return scans
    .flatMap(({ inputs }) => inputs.flatMap(({ pipelines }) => pipelines.flatMap(({ columns }) => columns)))
    .flatMap(({ name, source }) => (source !== undefined && isAmong(sources, source) ? name : []));
}
