import * as z from 'zod/mini';
import { CommitRefusedError } from '../../shared/base/errors.js';
import { bindJob } from '../../shared/job/bind.js';
import { copiedWindows, HISTORY_RUNS } from '../../shared/operations/backfill/backfill.js';
import { parseTime } from '../../shared/operations/backfill/time.js';
import { usualConcurrency, windowsOf } from '../../shared/operations/backfill/windows.js';
import type { JobCall } from '../backend/backend.js';
import { type Context, count, endpoint, optionalText, text } from './endpoint.js';

const vars = z.record(text, text);
const jobCall = { job: text, vars };
const backfillOrder = {
  ...jobCall,
  from: text,
  to: text,
  force: z.boolean(),
  concurrency: z.optional(count(64)),
};

export type Actions = ReturnType<typeof createActions>;

/** What the dashboard can do, and what it asks first in order to say what that would be. */
// eslint-disable-next-line @typescript-eslint/explicit-module-boundary-types -- The browser's types are inferred from it.
export function createActions({ backend, knownJobs, tasks }: Context) {
  const callOf = async (input: Pick<JobCall, 'vars'> & { job: string }): Promise<JobCall> => ({
    ...(await knownJobs.require(input.job)),
    vars: input.vars,
  });

  async function planBackfill(order: z.output<z.ZodMiniObject<typeof backfillOrder>>) {
    const call = await callOf(order);
    const windows = windowsOf(call.file, { ...order, env: backend.environment });
    const history = order.force ? [] : await backend.listRuns({ job: order.job, limit: HISTORY_RUNS });
    const { job } = bindJob(call.file, {
      vars: call.vars,
      env: backend.environment,
      at: new Date(windows[0]!.at),
    });
    return { call, windows, history, concurrency: order.concurrency ?? usualConcurrency(job) };
  }

  return {
    start: endpoint({ ...jobCall, at: optionalText, force: z.boolean() }, async (order) => {
      const call = await callOf(order);
      const at = order.at ? parseTime('The logical time', order.at, call.file.timeZone).first : undefined;
      const { force } = order;
      return {
        runId: await tasks.launch((watch) => backend.run({ ...call, at, force, trigger: 'manual' }, watch)),
      };
    }),

    resume: endpoint({ runId: text, vars }, async (order) => ({
      runId: await tasks.launch((watch) => backend.resume(order, watch)),
    })),

    stop: endpoint({ runId: text }, ({ runId }) => tasks.stop(runId).then(() => null)),

    findWindows: endpoint(backfillOrder, async (order) => {
      const { windows, history, concurrency } = await planBackfill(order);
      const copied = copiedWindows(history);
      const ended = windows.filter(({ end }) => Date.parse(end) <= Date.now());
      const wanted = ended.filter(({ workId }) => !copied.has(workId));
      return {
        concurrency,
        wantedCount: wanted.length,
        copiedCount: ended.length - wanted.length,
        openCount: windows.length - ended.length,
        start: windows[0]!.start,
        end: windows.at(-1)!.end,
      };
    }),

    backfill: endpoint(backfillOrder, async (order) => {
      const { call, windows, ...options } = await planBackfill(order);
      tasks.startBackfill(call, windows, { ...options, force: order.force });
      return null;
    }),

    stopBackfill: endpoint({ job: text }, ({ job }) => tasks.stopBackfill(job).then(() => null)),

    findRollbacks: endpoint(jobCall, async (order) => backend.findRollbacks(await callOf(order))),

    /** `runId` is the run that the user was shown, so that a second click or a newer run undoes no other. */
    rollBack: endpoint({ ...jobCall, runId: text }, async (order) => {
      const call = await callOf(order);
      const rollbacks = await backend.findRollbacks(call);
      if (rollbacks[0]!.runId !== order.runId) {
        throw new CommitRefusedError(
          `Run ${order.runId} is no longer the last to have committed, so nothing was undone. Look again at what a rollback would undo.`,
        );
      }
      for (const rollback of rollbacks) await backend.rollBack(call, rollback);
      return null;
    }),
  };
}
