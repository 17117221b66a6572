#!/usr/bin/env node
import { CommanderError } from 'commander';
import { failureOf, InvalidJobError, type Failure } from '../shared/base/errors.js';
import { EXIT, exitStatusOfError } from './exit-status.js';
import { createProgram } from './program.js';
import { exit, printJson, tell } from './terminal.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const args = process.argv.slice(2);

async function fail(error: unknown): Promise<never> {
  const isUsage = error instanceof CommanderError;
  if (isUsage && error.exitCode === EXIT.done) return exit(EXIT.done);
  const failure = failureOf(isUsage ? new InvalidJobError(error.message.replace(/^error: /, '')) : error);
  // Commander prints its own errors.
  if (!isUsage) tell(`sailfan: ${failure.message}`);
  if (args.includes('--json')) printJson(await failureAsJson(failure));
  return exit(exitStatusOfError({ ...failure, errorName: failure.name }));
}

/** Whoever reads a run's report gets one even if the run never began. */
async function failureAsJson(failure: Failure): Promise<object> {
  if (args[0] !== 'run' && args[0] !== 'start') return { error: failure.message, errorName: failure.name };
  const [{ unplannedReport }, { newRunId }] = await Promise.all([
    import('../shared/engine/run/build-report.js'),
    import('../shared/base/ids.js'),
  ]);
  return unplannedReport(newRunId(new Date()), failure, {}, Date.now());
}

let ending: Promise<never> | undefined;
const end = (error: unknown) => void (ending ??= fail(error));

process.on('uncaughtException', end);
createProgram()
  .parseAsync(args, { from: 'user' })
  .then(() => (ending ??= exit(Number(process.exitCode ?? EXIT.done))), end);
