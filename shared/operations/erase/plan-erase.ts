import { unique } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Codec } from '../../contracts/job.js';
import type { LakeTableState } from '../../contracts/lake.js';
import type { Warehouse } from '../../contracts/services.js';
import type { Store } from '../../contracts/store.js';
import { readQuarantineFile } from '../../engine/maintenance/stored-rows.js';
import { openRunIds } from '../../store/open-runs.js';
import type { RunPlan } from '../../engine/plan/plan.js';
import { isAmong } from '../../job/names.js';
import { runKeys, tableKeys, tableLabel } from '../../store/paths.js';
import { mapConcurrently, readRecord } from '../../store/records.js';
import { columnsOf } from '../../transform/condition/condition.js';
import { type JobTables, tablesWithRows } from '../job-tables.js';
import { parseWhere } from './condition.js';

/** The rows to erase from one table. */
export interface Erasure {
  readonly job: string;
  readonly table: TableName;
  readonly where: string;
  /** The columns that the condition names and the table does not have. A test of one is false. */
  readonly missing: readonly string[];
  readonly codec: Codec;
}

export interface ErasePlan {
  readonly erasures: readonly Erasure[];
  /** The tables that have none of the condition's columns, and so are not searched. */
  readonly skipped: readonly TableName[];
  /** The runs that may have staged some of the rows. An erase stops them and drops their files. */
  readonly unfinishedRuns: readonly string[];
}

/** Finds which of a job's tables a condition applies to. It reads no row of the lake. */
export async function planErase(
  { where, ...which }: JobTables & { where: string },
  warehouse: Warehouse,
): Promise<ErasePlan> {
  const { store, destinationOf } = warehouse;
  const tested = unique(columnsOf(parseWhere(where)));
  const staging = new Map<string, { runIds: string[]; columns: string[] }>();
  for (const runId of await openRunIds(store)) {
    const plan = await readRecord<RunPlan>(store, runKeys.plan(runId));
    for (const { name, fields, partitionKeys, hiddenColumns, lineage } of plan?.tables ?? []) {
      const known = staging.get(tableLabel(name)) ?? { runIds: [], columns: [] };
      const written = [...fields, ...partitionKeys].map((field) => field.name);
      const columns = unique([
        ...known.columns,
        ...written,
        ...hiddenColumns,
        ...lineage.renames.map(({ source }) => source),
      ]);
      staging.set(tableLabel(name), { runIds: [...known.runIds, runId], columns });
    }
  }

  const codec = (which.job.writers.find((writer) => destinationOf(writer).isLake) ?? which.job.writers[0]!)
    .codec;
  const found = await mapConcurrently(await tablesWithRows(which, warehouse), async (table) => {
    const state = (await warehouse.lake.open(table))?.current.state;
    checkTestsAllNames(table, state, tested);
    const columns = [
      ...(await storedColumns(table, state, store)),
      ...(staging.get(tableLabel(table))?.columns ?? []),
    ];
    return { table, columns, missing: tested.filter((column) => !isAmong(columns, column)) };
  });
  const withRows = found.filter(({ columns }) => columns.length > 0);
  if (withRows.length === 0)
    throw new InvalidJobError(
      `Job "${which.job.name}" has stored no rows in ${store.locationOf('')}, so nothing can be erased there.`,
    );
  const nowhere = tested.filter((column) => withRows.every(({ missing }) => missing.includes(column)));
  if (nowhere.length > 0) {
    const { table, columns } = withRows[0]!;
    throw new InvalidJobError(
      `--where tests ${someOf(nowhere)}, which none of the tables has. ${tableLabel(table)} has ${someOf(unique(columns), 20)}.`,
    );
  }

  const searched = withRows.filter(({ missing }) => missing.length < tested.length);
  return {
    erasures: searched.map(({ table, missing }) => ({ job: which.job.name, table, where, missing, codec })),
    skipped: withRows.filter((each) => !searched.includes(each)).map(({ table }) => table),
    unfinishedRuns: unique(searched.flatMap(({ table }) => staging.get(tableLabel(table))?.runIds ?? [])),
  };
}

/** A rename at the source can only be guessed at, and an erase cannot be undone, so the user names each column. */
function checkTestsAllNames(
  table: TableName,
  state: LakeTableState | undefined,
  tested: readonly string[],
): void {
  for (const { name, output = name, formerOutputs = [] } of state?.definitions?.flatMap(
    ({ columns }) => columns,
  ) ?? []) {
    const testedOutputs = isAmong(tested, name) ? [...tested, output] : tested;
    const names = [output, ...formerOutputs];
    const untested = names.filter((each) => !isAmong(testedOutputs, each));
    if (untested.length === 0 || untested.length === names.length) continue;
    throw new InvalidJobError(
      `${output} seems to be ${someOf(formerOutputs)} in the older rows of ${tableLabel(table)}, so --where would miss some rows. ` +
        `Add the same test for ${someOf(untested)} with OR, or test another column, such as the key.`,
    );
  }
}

/** Every name under which a table or its quarantine has had a column, in the lake or in the source. */
async function storedColumns(
  name: TableName,
  state: LakeTableState | undefined,
  store: Store,
): Promise<string[]> {
  const columns = [...(state?.fields ?? []), ...(state?.partitionKeys ?? [])].map((field) => field.name);
  for (const { masks, renames } of Object.values(state?.lineages ?? {}))
    columns.push(
      ...masks.map(({ column }) => column),
      ...renames.flatMap(({ source, name }) => [source, name]),
    );
  // The newest run may have had a column that no commit has yet.
  const newest = (await store.listKeys(tableKeys.quarantine(name))).sort().at(-1);
  const [row] = (newest && (await readQuarantineFile(store, newest))) || [];
  return [...columns, ...Object.keys(row?.row ?? {})];
}
