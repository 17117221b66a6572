import { expect, onTestFinished } from 'vitest';
import type { Report } from '../../shared/contracts/report.js';
import { deploy, type DeployOptions, type TestServer } from './deployment.js';
import { lastEnded, reportOf } from './shop.js';

/**
 * Deploys one job, runs it through the state machine with the bundled handlers, and gives its report. Each
 * server becomes a connection that the job may name, read and write.
 */
export async function runThroughMachine(
  job: { readonly common?: object } & Record<string, unknown>,
  servers: Record<string, TestServer> = {},
  changes?: DeployOptions['changes'],
): Promise<Report> {
  const databases = Object.fromEntries(
    Object.entries(servers).map(([name, server]) => [name, { ...server, allowWrites: true }]),
  );
  const named = { ...job, common: { ...job.common, job_name: 'job' } };
  const aws = await deploy({ jobs: { job: { job: named } }, databases, changes });
  onTestFinished(() => aws.close());

  await aws.run({ job: 'job' });
  expect(aws.denied).toEqual([]);
  return reportOf(aws, lastEnded(aws).runId);
}
