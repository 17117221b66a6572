import pMap from 'p-map';
import type { Target } from '../../contracts/destination.js';
import type { Warehouse } from '../../contracts/services.js';
import { explainPlan, type PlanExplanation } from '../../engine/plan/explain.js';
import type { Input } from '../../engine/plan/plan.js';
import { readPlan } from '../../engine/run/start.js';
import { STORE_CONCURRENCY } from '../../store/records.js';
import { ShownErrors } from './shown-errors.js';
import { hiddenSince, isAmong, WITHHELD } from './withheld.js';

const NOTE =
  'Its splits and query are withheld: they hold values of a column that is now masked or left out.';

/** A run's plan, without the bounds and watermarks of columns that have been masked since. */
export async function readShownPlan(warehouse: Warehouse, runId: string): Promise<PlanExplanation> {
  const plan = await readPlan(warehouse.store, runId);
  const hidden = await pMap(plan.tables, await hiddenSince(warehouse, plan), {
    concurrency: STORE_CONCURRENCY,
  });
  const boundsOf = ({ table, reader }: Input) => [
    ...table.splitKey,
    ...[plan.readers[reader]!.incremental?.column ?? []].flat(),
  ];
  const isWithheld = plan.scans.map(({ inputs, tables }) =>
    inputs.flatMap(boundsOf).some((column) => tables.some((table) => isAmong(hidden[table]!, column))),
  );
  const withheldTables = new Set(plan.scans.flatMap(({ tables }, scan) => (isWithheld[scan] ? tables : [])));

  const explained = explainPlan({
    ...plan,
    tables: plan.tables.map((target, index) => (withheldTables.has(index) ? withoutMarks(target) : target)),
    queries: plan.queries.map((sql, scan) => (isWithheld[scan] ? '' : sql)),
    lanes: plan.lanes.map(({ splits }) => ({
      splits: splits.map((split) => (isWithheld[split.scan] ? { ...split, label: 'withheld' } : split)),
    })),
  });
  return {
    ...explained,
    refused: await new ShownErrors(warehouse, plan.job.name).ofEach(explained.refused, runId),
  };
}

function withoutMarks(target: Target): Target {
  const without = (watermark: Target['watermarks'][number]['to']) => ({
    ...watermark,
    mark: watermark.mark && WITHHELD,
  });
  return {
    ...target,
    watermarks: target.watermarks.map(({ from, to }) => ({ from: from && without(from), to: without(to) })),
    notes: [...target.notes, NOTE],
  };
}
