import pMap from 'p-map';
import { groupBy } from '../../base/collections.js';
import type { Target } from '../../contracts/destination.js';
import type { LakeFile, TableAdmin, TableVersion } from '../../contracts/lake.js';
import type { Warehouse } from '../../contracts/services.js';
import type { Store } from '../../contracts/store.js';
import type { Plan } from '../../engine/plan/plan.js';
import { readPlan } from '../../engine/run/start.js';
import { tableLabel } from '../../store/paths.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { isSameName } from '../../transform/names.js';
import { readNewestPlan } from './newest-plan.js';

// A mask changes only what is written after it. Older files, folders, plans and dirty rows hold the column in clear.

export const WITHHELD = '(withheld)';

/** What the pages keep back of one lake table. */
export class Withholding {
  private readonly byRun = new Map<string, Promise<{ name: string; isInClear: boolean }[]>>();

  private constructor(
    private readonly table: TableAdmin | undefined,
    private readonly store: Store,
    /** The source's columns that the newest write masked or left out, even if it has been rolled back. */
    readonly hidden: readonly string[],
  ) {}

  static async of(table: TableAdmin | undefined, store: Store): Promise<Withholding> {
    for (let version = table?.current.version ?? 0; version > 0; version--) {
      const { action, state } = await table!.versionAt(version);
      if (action.type === 'write')
        return new Withholding(table, store, [...state.hiddenColumns, ...table!.current.state.hiddenColumns]);
    }
    return new Withholding(table, store, []);
  }

  /** The columns and partition keys that a run wrote in clear, and that are hidden now. */
  async columnsOf(runId: string): Promise<string[]> {
    return (await this.fromHidden(runId)).filter(({ isInClear }) => isInClear).map(({ name }) => name);
  }

  /** The partition of a file, as it may be shown. */
  async pathOf({ partition, runId }: LakeFile): Promise<string> {
    return partition === '' ? partition : pathWithout(await this.columnsOf(runId), partition);
  }

  /** The partitions that a version changed. */
  partitionsOf({ added, removed }: TableVersion): Promise<string[]> {
    const named = [...groupBy([...removed, ...added], (file) => file.partition)].filter(
      ([path]) => path !== '',
    );
    return pMap(named, ([, [first]]) => this.pathOf(first!), { concurrency: STORE_CONCURRENCY });
  }

  /** A commit's note may list older runs' partitions. */
  async notesOf(runId: string, notes: readonly string[]): Promise<readonly string[]> {
    if (!notes.some(mayNamePartition)) return notes;
    const keys = (await this.fromHidden(runId)).map(({ name }) => name);
    return notes.map((note) => textWithout(keys, note));
  }

  private async fromHidden(runId: string) {
    if (this.hidden.length === 0) return [];
    if (!this.byRun.has(runId)) {
      this.byRun.set(
        runId,
        readPlan(this.store, runId).then((plan) => this.fromHiddenIn(plan)),
      );
    }
    return this.byRun.get(runId)!;
  }

  private fromHiddenIn({ scans, tables }: Plan) {
    return scans.flatMap((scan) =>
      scan.tables.flatMap((index, place) => {
        const target = tables[index]!;
        if (tableLabel(target.name) !== tableLabel(this.table!.name)) return [];
        return scan.inputs
          .flatMap((input) => input.pipelines[place]!.columns)
          .filter(({ source }) => source !== undefined && isAmong(this.hidden, source))
          .map(({ name, source }) => ({ name, isInClear: !isAmong(target.hiddenColumns, source!) }));
      }),
    );
  }
}

/** For a run's tables: the source's columns that it copied in clear, and that the table or the job hides now. */
export async function hiddenSince(
  { store, lake }: Warehouse,
  plan: Plan,
): Promise<(target: Target) => Promise<string[]>> {
  const newest = (await readNewestPlan(store, plan.job.name))?.tables ?? [];
  const byTable = new Map(newest.map(({ name, hiddenColumns }) => [tableLabel(name), hiddenColumns]));
  return async ({ name, writer, hiddenColumns }) => {
    const inLake = writer.sink ? [] : (await Withholding.of(await lake.open(name), store)).hidden;
    return [...inLake, ...(byTable.get(tableLabel(name)) ?? [])].filter(
      (column) => !isAmong(hiddenColumns, column),
    );
  };
}

/** A path without the values of these partition keys. */
export function pathWithout(keys: readonly string[], path: string): string {
  return path.replace(/([^/=]+)=[^/]*/g, (level, key: string) =>
    isAmong(keys, key) ? `${key}=${WITHHELD}` : level,
  );
}

/** As in `town=Oslo`, or as a metastore has it, `values:[Oslo]`. */
const BEFORE_VALUE = /\bvalues[:=] ?(?=\[)|=/g;

export function mayNamePartition(text: string): boolean {
  return text.search(BEFORE_VALUE) >= 0;
}

/** Prose without the values of these partition keys. A value has no sure end there, so the rest goes with it. */
export function textWithout(keys: readonly string[], text: string): string {
  for (const { 0: mark, index } of text.matchAll(BEFORE_VALUE)) {
    const isKey = (key: string) => mark !== '=' || isSameName(text.slice(0, index).slice(-key.length), key);
    if (keys.some(isKey)) return text.slice(0, index) + mark + WITHHELD;
  }
  return text;
}

export function isAmong(names: readonly string[], name: string): boolean {
  return names.some((each) => isSameName(each, name));
}
