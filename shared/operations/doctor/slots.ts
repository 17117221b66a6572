import { SailfanError } from '../../base/errors.js';
import { formatBytes } from '../../base/wording.js';
import type { Job } from '../../contracts/job.js';
import type { PlanServices } from '../../engine/plan/servers.js';
import { askLogs } from '../slots.js';
import { attempt, type Check } from './check.js';

const MEND =
  "A slot that nobody reads keeps WAL until the server's disk is full. Unless another job or warehouse uses it, remove " +
  "it with `sailfan drop-slot` and that job's file, or with SELECT pg_drop_replication_slot('NAME').";

/** Lists sailfan's slots in these jobs' databases that none of the jobs uses. */
export async function checkSlots(jobs: readonly Job[], services: PlanServices): Promise<Check[]> {
  const { store } = services;
  const isFollowing = jobs.some(({ readers }) => readers.some(({ incremental }) => incremental?.log));
  if (!store || !isFollowing) return [];
  const question = { area: 'log', subject: 'replication slots', mend: MEND, severity: 'warning' } as const;
  const check = await attempt(question, async () => {
    const logs = [];
    for (const job of jobs)
      logs.push(
        ...(await askLogs(job, { ...services, store }, async (changes, id) => ({
          id,
          kept: await changes.listKept?.(),
        }))),
      );
    const used = new Set(logs.map(({ id }) => id));
    const idle = logs.flatMap(({ kept = [] }) => kept).filter(({ id }) => !used.has(id));
    if (idle.length === 0) return 'sailfan has no slot there that these jobs do not use.';
    const lines = new Set(idle.map(({ name, heldBytes }) => `${name} (${formatBytes(heldBytes)} of WAL)`));
    throw new SailfanError(`None of the jobs that were checked uses ${[...lines].join(', ')}.`);
  });
  return [check];
}
