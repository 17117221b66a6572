import * as z from 'zod';
import { InvalidJobError } from '../base/errors.js';
import { newRunId, RUN_ID_PATTERN, type RunRef } from '../base/ids.js';
import type { Store } from '../contracts/store.js';
import { latestRound, readRound } from '../engine/run/round.js';
import type { Execution, ExecutionInput } from './deployment.js';

const USAGE =
  'Give {"job": "orders"}, with "at" and "vars" if you like, or {"resume": "RUN ID"}, or a whole job file.';

/** A parent state machine adds this, to link its execution with ours. */
const PARENT = { AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID: z.string().optional() };

const ResumeInput = z.strictObject({
  ...PARENT,
  resume: z.string().regex(RUN_ID_PATTERN, 'Expected a run id, such as 20270103T020000Z-1a2b3c4d5e'),
});

export const JobFields = z.strictObject({
  job: z.union([z.string(), z.record(z.string(), z.unknown())], "Expected a job's name or a job"),
  at: z.iso.datetime({ offset: true, error: 'Expected a time such as 2027-01-03T02:00:00Z' }).optional(),
  vars: z
    .record(z.string(), z.union([z.string(), z.int().transform(String)], 'Expected a string'))
    .optional(),
  force: z.boolean().optional(),
  refresh: z.boolean().optional(),
  fromHive: z.string().optional(),
  tables: z.array(z.string()).optional(),
});

const StartInput = JobFields.extend({
  ...PARENT,
  $schema: z.string().optional(),
  trigger: z.enum(['schedule', 'backfill']).optional(),
});

/** Its messages name keys and never values, since a wrong input may hold a password anywhere. */
export function parseOrRefuse<T>(schema: z.ZodType<T>, input: unknown, mend: string): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `"${path.join('.')}": ${message}.` : `${message}.`,
  );
  throw new InvalidJobError(`The input is wrong. ${faults.join(' ')} ${mend}`);
}

export function parseExecutionInput(input: unknown): ExecutionInput {
  if (typeof input === 'object' && input !== null && 'resume' in input)
    return parseOrRefuse(ResumeInput, input, USAGE);
  const data = parseOrRefuse(StartInput, input, USAGE);
  if (data.trigger === 'schedule' && (typeof data.job !== 'string' || !data.at)) {
    throw new InvalidJobError(
      '"trigger": "schedule" needs a deployed job\'s name and the scheduled time in "at".',
    );
  }
  return data;
}

/** Derived from the execution alone, so that a retried Plan, Cleanup and the status event all get the same id. */
export function runIdOf({ arn, startedAt }: Execution): string {
  return newRunId(new Date(startedAt), arn);
}

/** The round that an execution works on. Undefined for a resume that has not yet begun its round. */
export async function roundOf(execution: Execution, store: Store): Promise<RunRef | undefined> {
  const resume = ResumeInput.safeParse(execution.input);
  if (!resume.success) return { runId: runIdOf(execution), round: 0 };

  const runId = resume.data.resume;
  for (let { round } = await latestRound(store, runId); round > 0; round--) {
    if ((await readRound(store, { runId, round })).owner === execution.arn) return { runId, round };
  }
  return undefined;
}
