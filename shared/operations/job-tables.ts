import { unique } from '../base/collections.js';
import type { TableName } from '../contracts/catalog.js';
import type { Job, Writer } from '../contracts/job.js';
import type { TableAdmin } from '../contracts/lake.js';
import type { Warehouse } from '../contracts/services.js';
import type { Store } from '../contracts/store.js';
import { openRunIds } from '../store/open-runs.js';
import type { RunPlan } from '../engine/plan/plan.js';
import { filterByGlobs } from '../job/table-globs.js';
import { runKeys, tableKeys, tableLabel, warehouseKeys } from '../store/paths.js';
import { mapConcurrently, readRecord } from '../store/records.js';

// The source is never asked which tables a job has: it may be down, or have lost one.

/** A job, and the globs of `--table` if only some of its tables are meant. */
export interface JobTables {
  readonly job: Job;
  readonly tables?: readonly string[];
}

/** A writer's table. For one whose tables keep their names, only the database means anything. */
function nameOf(writer: Writer, job: Job, { destinationOf }: Warehouse): TableName {
  return destinationOf(writer).nameOf(writer, '', job.name);
}

/** The lake tables that a job has committed to, or that it names. */
export async function lakeTablesOf(job: Job, warehouse: Warehouse): Promise<TableAdmin[]> {
  const { lake, destinationOf } = warehouse;
  const writers = job.writers.filter((writer) => destinationOf(writer).isLake);
  const named = new Set(
    writers.flatMap((writer) => (writer.table ? tableLabel(nameOf(writer, job, warehouse)) : [])),
  );
  const isOpenEnded =
    writers.some((writer) => writer.table === undefined) ||
    job.readers.some((reader) => reader.overrides.some((override) => override.writer.table !== undefined));

  const databases = unique(writers.map((writer) => nameOf(writer, job, warehouse).database));
  const names = (await Promise.all(databases.map((database) => lake.listTables(database)))).flat();
  const found = await mapConcurrently(names, async (name) => {
    const isNamed = named.has(tableLabel(name));
    const table = isNamed || isOpenEnded ? await lake.open(name) : undefined;
    return table && (isNamed || (await table.writers()).includes(job.name)) ? [table] : [];
  });
  return found.flat();
}

/** Every table for which the warehouse may hold rows of a job: committed, quarantined or staged. */
export async function tablesWithRows({ job, tables }: JobTables, warehouse: Warehouse): Promise<TableName[]> {
  const { store } = warehouse;
  const names = new Map<string, TableName>();
  const add = (name: TableName) => names.set(tableLabel(name), name);
  for (const { name } of await lakeTablesOf(job, warehouse)) add(name);
  // A table whose every run has failed has quarantine but no commit.
  for (const database of unique(job.writers.map((writer) => nameOf(writer, job, warehouse).database))) {
    for (const table of await store.listFolders(`${warehouseKeys.quarantine}${database}/`)) {
      const name = { database, table };
      if (!names.has(tableLabel(name)) && (await isQuarantineOf(job, name, store))) add(name);
    }
  }
  for (const writer of job.writers) if (writer.table) add(nameOf(writer, job, warehouse));
  for (const runId of await openRunIds(store)) {
    const plan = await readRecord<RunPlan>(store, runKeys.plan(runId));
    if (plan?.job.name === job.name) for (const { name } of plan.tables) add(name);
  }
  return filterByGlobs([...names.values()], tables, (name) => name);
}

async function isQuarantineOf(job: Job, name: TableName, store: Store): Promise<boolean> {
  for (const runId of await store.listFolders(tableKeys.quarantine(name))) {
    if (await store.get(warehouseKeys.historyEntry(job.name, runId))) return true;
  }
  return false;
}
