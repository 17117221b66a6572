import { InvalidJobError } from '../../base/errors.js';
import type { Warehouse } from '../../contracts/services.js';
import { readReceipts } from '../../engine/copy/receipt.js';
import { totalsOfTables } from '../../engine/finalize/audit.js';
import type { RunPlan } from '../../engine/plan/plan.js';
import { readDirty, type DirtyTable } from '../../engine/run/dirty.js';
import { latestRound, readRound } from '../../engine/run/round.js';
import { readPlan } from '../../engine/run/start.js';
import { tableLabel } from '../../store/paths.js';
import type { DirtyRow } from '../../transform/pipeline.js';
import { hiddenSince, isAmong, pathWithout, WITHHELD } from './withheld.js';

export interface QuarantinedRow extends DirtyRow {
  readonly source: string;
}

/** A run's dirty rows by cause, without the values of columns that have been masked since. */
export async function readDirtySamples(warehouse: Warehouse, runId: string): Promise<DirtyTable[]> {
  const { store } = warehouse;
  const [plan, tables] = await Promise.all([readPlan(store, runId), readDirty(store, runId)]);
  const hiddenIn = await hiddenSince(warehouse, plan);
  const shown: DirtyTable[] = [];
  for (const table of tables) {
    const target = plan.tables.find(({ name }) => tableLabel(name) === table.name)!;
    const withhold = withholding(plan, await hiddenIn(target));
    const groups = table.groups.map((group) => ({
      ...group,
      samples: group.samples.map((sample) => {
        const { source, key, value } = withhold({ ...sample, ...group, row: {} });
        return { source, key, value };
      }),
    }));
    shown.push({ ...table, groups });
  }
  return shown;
}

/** All of one table's dirty rows, read a file at a time. It throws at once if they are gone. */
export async function readDirtyRows(
  warehouse: Warehouse,
  runId: string,
  label: string,
): Promise<AsyncIterable<QuarantinedRow>> {
  const { store } = warehouse;
  const plan = await readPlan(store, runId);
  const index = plan.tables.findIndex(({ name }) => tableLabel(name) === label);
  if (index < 0) throw new InvalidJobError(`Run ${runId} has no table ${label}.`);
  const round = await readRound(store, await latestRound(store, runId));
  const { quarantine } = totalsOfTables(plan, round, await readReceipts(store, runId))[index]!;
  const hiddenIn = await hiddenSince(warehouse, plan);
  const withhold = withholding(plan, await hiddenIn(plan.tables[index]!));
  const read = async (key: string) => {
    const body = await store.get(key);
    if (body) return body.toString().split('\n').slice(0, -1);
    throw new InvalidJobError(`The dirty rows of run ${runId} have been purged.`);
  };
  const first = quarantine[0] === undefined ? [] : await read(quarantine[0]);

  return (async function* () {
    for (const [place, file] of quarantine.entries()) {
      for (const line of place === 0 ? first : await read(file)) {
        yield withhold(JSON.parse(line) as QuarantinedRow);
      }
    }
  })();
}

function withholding(plan: RunPlan, columns: readonly string[]): (dirty: QuarantinedRow) => QuarantinedRow {
  // The value of a malformed record is the whole record, with every column in it.
  const hidesValues =
    columns.length > 0 && plan.readers.some(({ kind }) => kind === 'file' || kind === 'kafka');
  return ({ source, key, column, reason, value, row }) => {
    const withheld = hidesValues ? [...columns, column] : columns;
    const shown = isAmong(withheld, column) ? WITHHELD : value;
    const place = key.file ? { ...key, file: pathWithout(columns, key.file) } : key;
    return {
      source,
      key: without(withheld, place),
      column,
      reason,
      value: shown,
      row: without(withheld, row),
    };
  };
}

function without(withheld: readonly string[], cells: DirtyRow['row']): DirtyRow['row'] {
  return Object.fromEntries(
    Object.entries(cells).map(([name, value]) => [name, isAmong(withheld, name) ? WITHHELD : value]),
  );
}
