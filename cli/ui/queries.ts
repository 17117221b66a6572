import * as z from 'zod/mini';
import { InvalidJobError } from '../../shared/base/errors.js';
import { commandLine } from '../../shared/base/wording.js';
import { explainPlan } from '../../shared/engine/plan/explain.js';
import { readDirty } from '../../shared/engine/run/dirty.js';
import { listMarkedRuns, readStatus } from '../../shared/engine/run/history.js';
import { jobVersionOf } from '../../shared/engine/run/job-versions.js';
import { readPlan } from '../../shared/engine/run/start.js';
import { Auditor } from '../../shared/operations/overview/audit.js';
import { readDocuments, type Document } from '../../shared/operations/overview/job-files.js';
import { readJobState, readJobStates, type GivenJob } from '../../shared/operations/overview/jobs.js';
import { previewLake } from '../../shared/operations/overview/lake-preview.js';
import { readRunDetail } from '../../shared/operations/overview/run.js';
import { listTables, openTable, readVersions, viewTable } from '../../shared/operations/overview/tables.js';
import { CONNECTORS } from '../../shared/registry.js';
import { nextCommands, stateOfLake } from '../views/report.js';
import { count, endpoint, optionalText, text, type Context } from './endpoint.js';
import type { ShelvedJob } from './job-shelf.js';

/** As a deployment's watchdog has it, unless it is told otherwise. */
const USUAL_GRACE_MINUTES = 120;
const PREVIEW_MS = 10_000;

export type Queries = ReturnType<typeof createQueries>;

/** What the pages read. A `JobFile` may hold a password, so no reply has one. */
// eslint-disable-next-line @typescript-eslint/explicit-module-boundary-types -- The browser's types are inferred from it.
export function createQueries({ backend, deployment, store, lake, destinationOf, shelf, tasks }: Context) {
  const warehouse = { store, lake, destinationOf };
  const auditor = new Auditor(warehouse);
  const graceMs = 60_000 * (deployment?.overdueMinutes ?? USUAL_GRACE_MINUTES);
  const clock = () => ({ nowMs: Date.now(), graceMs, isDeployment: deployment !== undefined });
  // Advice is pasted into a terminal that may be in another folder.
  const flags = backend.flags.map((word, place, all) =>
    all[place - 1] === '--warehouse' ? store.locationOf('') : word,
  );
  const unknown = (what: string) =>
    new InvalidJobError(`There is no ${what} in ${store.locationOf('')} or among the job files.`);

  return {
    place: endpoint({}, async () => ({
      warehouse: store.locationOf(''),
      environment: deployment?.environment,
    })),

    jobs: endpoint({}, async () => readJobStates(store, (await shelf.list()).map(givenOf), clock())),

    job: endpoint({ name: text }, async ({ name }) => {
      const shelved = await shelf.find(name);
      const state = await readJobState(store, name, shelved && givenOf(shelved), clock());
      if (!state) throw unknown(`job ${name}`);
      return { ...state, backfill: tasks.backfillOf(name) };
    }),

    /** What an action must know before it asks. It fails if the job's file is not at hand. */
    startable: endpoint({ name: text }, async ({ name }) => {
      const { given, file } = await shelf.require(name);
      return { given, version: file.version, timeZone: file.timeZone, variableNames: file.variableNames };
    }),

    runs: endpoint({ job: text, limit: count(5000) }, (filter) => listMarkedRuns(store, filter)),

    run: endpoint({ runId: text }, async ({ runId }) => {
      const detail = await readRunDetail(warehouse, runId);
      const { report, summary } = detail.status;
      // Only advice on a failure needs the job's file.
      const shelved = report?.status === 'failed' ? await shelf.find(summary.job.name) : undefined;
      const typed = { flags, job: shelved?.given, var: summary.vars };
      // Dirty rows have a page, and need no command.
      const advice = report?.status === 'failed' && {
        lake: stateOfLake(report),
        commands: nextCommands(report, typed)
          .filter(([, command]) => command !== 'dirty')
          .map(([why, ...words]) => ({
            why,
            line: commandLine([...words, ...flags]),
          })),
      };
      return { ...detail, advice: advice || undefined };
    }),

    plan: endpoint({ runId: text }, async ({ runId }) => explainPlan(await readPlan(store, runId))),

    dirty: endpoint({ runId: text }, async ({ runId }) => {
      // A run that failed before it had a plan has a report, and no more.
      const { report } = await readStatus(store, runId);
      return report?.rows.dirty === 0 ? [] : readDirty(store, runId);
    }),

    audit: endpoint({ days: count(366), job: optionalText, table: optionalText }, (query) =>
      auditor.audit(query, Date.now()),
    ),

    tables: endpoint({ search: text }, ({ search }) => listTables(lake, search)),

    table: endpoint({ name: text }, async ({ name }) => viewTable(await openTable(warehouse, name))),

    versions: endpoint(
      { name: text, newest: z.optional(count(Number.MAX_SAFE_INTEGER)) },
      async ({ name, newest }) => readVersions(await openTable(warehouse, name), newest),
    ),

    preview: endpoint(
      { name: text, where: optionalText, partition: optionalText },
      async ({ name, ...filter }, left) => {
        const giveUp = new AbortController();
        const timer = setTimeout(() => giveUp.abort(), PREVIEW_MS);
        const signal = AbortSignal.any([left, giveUp.signal]);
        return previewLake(await openTable(warehouse, name), { ...filter, signal }).finally(() =>
          clearTimeout(timer),
        );
      },
    ),

    files: endpoint({}, async () => {
      const { jobs, templates } = await readDocuments(
        store,
        CONNECTORS,
        versionsOf(await shelf.listAfresh()),
      );
      return { jobs: jobs.map(listingOf), templates: templates.map(listingOf) };
    }),

    jobFile: endpoint({ name: text }, async ({ name }) => {
      const { jobs } = await readDocuments(store, CONNECTORS, versionsOf([await shelf.find(name)]), name);
      if (!jobs[0]) throw unknown(`file of job ${name}`);
      return jobs[0].revisions;
    }),

    template: endpoint({ name: text }, async ({ name }) => {
      const { templates } = await readDocuments(store, CONNECTORS, versionsOf(await shelf.listAfresh()));
      const template = templates.find((each) => each.name === name);
      if (!template) throw unknown(`template ${name}`);
      return template.revisions;
    }),
  };
}

function givenOf({ name, schedule, fault }: ShelvedJob): GivenJob {
  return { name, schedule, fault };
}

function versionsOf(jobs: readonly (ShelvedJob | undefined)[]) {
  return jobs.flatMap((job) => (job?.file ? jobVersionOf(job.file) : []));
}

function listingOf({ name, revisions }: Document) {
  const { version, firstRunAt } = revisions.find(({ currentIn }) => currentIn.length > 0) ?? revisions[0]!;
  const usedBy = revisions.flatMap(({ currentIn }) => currentIn);
  return { name, version, firstRunAt, versionCount: revisions.length, usedBy };
}
