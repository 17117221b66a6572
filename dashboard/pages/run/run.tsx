import type { VNode } from 'preact';
import { sumOf } from '../../../shared/base/collections.js';
import { expiredRunLine, SILENT_MS } from '../../../shared/contracts/report.js';
import { RollBack } from '../../actions/roll-back.js';
import { Resume, Stop } from '../../actions/runs.js';
import { addressOf } from '../../addresses.js';
import { type Reply, searchOf } from '../../api.js';
import { formatInstant } from '../../format.js';
import { Choices, Page } from '../../parts/page.js';
import { EmptyCard, Loaded } from '../../parts/states.js';
import { Status, type StatusName } from '../../parts/status.js';
import { useQuery } from '../../use-query.js';
import { DirtyRows } from './dirty-rows.js';
import { Overview } from './overview.js';
import { Plan } from './plan.js';

type Run = Reply<'run'>;

const TRIGGERS = {
  manual: 'Started by hand',
  schedule: 'Started by its schedule',
  backfill: 'Started by a backfill',
};

/** Each refresh reads a few records for each lane, so runs with many lanes refresh less often. */
const refreshMs = ({ status, lanes }: Run) =>
  status.report ? undefined : Math.max(1000, 100 * lanes.length);

export function RunPage({ runId, tab }: { runId: string; tab?: string }): VNode {
  const query = useQuery('run', { runId }, refreshMs);
  const run = query.data;
  const job = run?.status.summary.job.name;
  return (
    <Page
      title={`Run ${runId}`}
      trail={[['Jobs', '/'], ...(job ? [[job, addressOf.job(job)] as const] : [])]}
      status={run && <Status is={statusOf(run)} />}
      about={run && <About {...run} />}
      actions={run && <Actions {...run} />}
    >
      <Loaded query={query}>
        {(run) => {
          if (run.status.report?.isExpired) return <EmptyCard title={expiredRunLine(run.status.summary)} />;
          const dirtyCount = sumOf(run.tables, ({ rows }) => rows.dirty);
          const choices = [
            { title: 'Overview', href: addressOf.run(runId), isCurrent: tab !== 'plan' && tab !== 'dirty' },
            { title: 'Plan', href: addressOf.run(runId, 'plan'), isCurrent: tab === 'plan' },
            {
              title: 'Dirty rows',
              href: addressOf.run(runId, 'dirty'),
              isCurrent: tab === 'dirty',
              count: dirtyCount,
            },
          ];
          return (
            <>
              <Choices look="tabs" label="Views of the run" choices={choices} />
              {tab === 'dirty' ? (
                <DirtyRows runId={runId} count={dirtyCount} />
              ) : tab !== 'plan' ? (
                <Overview run={run} isSilent={statusOf(run) === 'silent'} />
              ) : run.estimatedCostUsd !== undefined ? (
                <Plan runId={runId} />
              ) : (
                <EmptyCard title="This run failed before it had a plan" />
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function statusOf({ status: { progress, summary }, tables }: Run): StatusName {
  if (progress && Date.now() - Date.parse(progress.updatedAt) > SILENT_MS) return 'silent';
  return summary.status === 'succeeded' && tables.some((table) => table.isRolledBack)
    ? 'undone'
    : summary.status;
}

function About({ status: { summary, round } }: Run) {
  const { trigger, startedAt, at, job } = summary;
  return (
    <>
      {TRIGGERS[trigger]} at {formatInstant(startedAt)}
      {round > 0 && ', and resumed'} · Logical time {formatInstant(at)}
      {job.version && (
        <>
          {' · '}
          <a href={addressOf.jobFile(job.name) + searchOf({ version: job.version })}>Job file</a>
        </>
      )}
    </>
  );
}

function Actions(run: Run) {
  const { runId, summary, report } = run.status;
  const job = summary.job.name;
  const canUndo = run.tables.some(
    (table, place) => table.isInLake && !table.isRolledBack && report?.tables[place]?.version,
  );
  return (
    <>
      {canUndo && <RollBack job={job} onlyRunId={runId} />}
      {!report && <Stop runId={runId} />}
      {(summary.isResumable || statusOf(run) === 'silent') && <Resume job={job} runId={runId} />}
    </>
  );
}
