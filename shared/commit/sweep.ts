import pMap from 'p-map';
import type { RunPlan } from '../plan/plan.js';
import { readStatus } from '../run/history.js';
import { startOfRun } from '../run/ids.js';
import { runKeys, warehouseKeys } from '../run/keys.js';
import { readRecord, STORE_CONCURRENCY } from '../run/records.js';
import { readRound } from '../run/round.js';
import { claimRound } from '../run/start.js';
import type { Services } from '../services.js';
import { DAY_MS } from './advance.js';
import { cleanUpRun } from './finalize.js';
import { tablesIn } from './job-tables.js';
import { LakeTable } from './lake-table.js';
import { ABANDONED_MS } from './publish.js';
import { expire } from './purge.js';

const RESUMABLE_DAYS = 3;

const SWEEPER = 'sweep';

/** Does what nobody stayed to do: ends abandoned runs, finishes publishing, and expires old files. */
export async function sweep(deadline: number, services: Services): Promise<{ status: 'done' | 'again' }> {
  const { store } = services;
  if ((await sweepRuns(deadline, services)).status === 'again') return { status: 'again' };

  const databases = await store.listFolders(warehouseKeys.tables);
  const names = (await Promise.all(databases.map((database) => tablesIn(store, database)))).flat();
  await pMap(
    names,
    async (name) => {
      const table = await LakeTable.open(store, name);
      if (table.manifest)
        await expire(table, services.now() - table.manifest.keepReplacedDays * DAY_MS, services);
    },
    // One table that cannot be swept must not keep the others from it.
    { concurrency: STORE_CONCURRENCY, stopOnError: false },
  );
  return { status: 'done' };
}

/** Reports runs that died with nobody to clean up, and drops what failed runs staged once it is too old. */
export async function sweepRuns(deadline: number, services: Services): Promise<{ status: 'done' | 'again' }> {
  const { store } = services;
  for (const { key } of await store.list(warehouseKeys.openRuns)) {
    const runId = key.slice(warehouseKeys.openRuns.length);
    if (services.now() - startOfRun(runId).getTime() < ABANDONED_MS) continue;
    if ((await sweepRun(runId, deadline, services)) && services.now() >= deadline) return { status: 'again' };
  }
  return { status: 'done' };
}

/** Returns whether there was anything to do. */
async function sweepRun(runId: string, deadline: number, services: Services): Promise<boolean> {
  const { store } = services;
  const plan = await readRecord<RunPlan>(store, runKeys.plan(runId));
  const failure = {
    name: 'SailfanError',
    message: 'The run gave no sign of life for an hour. Its process was probably killed.',
  };
  if (!plan) {
    await cleanUpRun({ runId, round: 0 }, { failure, discard: true }, deadline, services);
    await store.delete([warehouseKeys.openRuns + runId]);
    return true;
  }

  const { round, report, progress } = await readStatus(store, runId);
  const ref = { runId, round };
  const last = await readRound(store, ref);
  const idleMs = services.now() - Date.parse(report?.endedAt ?? progress!.updatedAt);
  const isTooOld = idleMs >= RESUMABLE_DAYS * DAY_MS;
  if (!report) {
    if (idleMs < ABANDONED_MS && last.owner !== SWEEPER) return false;
    await cleanUpRun(ref, { failure, discard: isTooOld || last.owner === SWEEPER }, deadline, services);
  } else if (!report.isResumable || last.owner === SWEEPER) {
    await cleanUpRun(ref, { failure, discard: true }, deadline, services);
    await store.delete([warehouseKeys.openRuns + runId]);
  } else {
    if (!isTooOld) return false;
    // Discarding takes a round of its own, so that it cannot cross a resume.
    const next = { runId, round: round + 1 };
    if ((await claimRound(next, SWEEPER, plan, last, services)).owner !== SWEEPER) return false;
    const message = `It was not resumed in ${RESUMABLE_DAYS} days, so its staged files were dropped. ${report.error}`;
    const quiet = { ...services, notify: () => Promise.resolve() };
    await cleanUpRun(next, { failure: { name: report.errorName!, message }, discard: true }, deadline, quiet);
  }
  return true;
}
