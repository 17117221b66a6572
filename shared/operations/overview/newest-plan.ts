import type { Store } from '../../contracts/store.js';
import type { RunPlan } from '../../engine/plan/plan.js';
import { readRecentRuns } from '../../engine/run/recent.js';
import { runKeys, warehouseKeys } from '../../store/paths.js';
import { readRecord } from '../../store/records.js';

/** Undefined if none of the job's recent runs came as far as a plan. */
export async function readNewestPlan(store: Store, job: string): Promise<RunPlan | undefined> {
  const { runs } = await readRecentRuns(store, warehouseKeys.jobHistory(job));
  const planned = runs.find((run) => run.workId !== undefined);
  return planned && readRecord<RunPlan>(store, runKeys.plan(planned.runId));
}
