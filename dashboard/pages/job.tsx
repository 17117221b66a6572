import type { VNode } from 'preact';
import type { BackfillProgress } from '../../cli/ui/tasks.js';
import { counted, formatDuration } from '../../shared/base/wording.js';
import type { RunSummary } from '../../shared/contracts/report.js';
import { countsByStatus } from '../../shared/operations/backfill/wording.js';
import { Backfill, StopBackfill } from '../actions/backfill.js';
import { RollBack } from '../actions/roll-back.js';
import { Start, Stop } from '../actions/runs.js';
import { addressOf, useSearch } from '../addresses.js';
import { type Reply, searchOf } from '../api.js';
import { durationMsOf, formatInstant, formatSpan, formatUsd } from '../format.js';
import { Chart } from '../parts/chart.js';
import { Grid, type GridColumn } from '../parts/grid.js';
import { Card, Figure, Figures, Page } from '../parts/page.js';
import { rowColumns } from '../parts/row-columns.js';
import { Empty, Loaded } from '../parts/states.js';
import { Notice, Status } from '../parts/status.js';
import { Message, Meter, NONE, RunLink, When } from '../parts/values.js';
import { useQuery } from '../use-query.js';

const USUAL_RUNS = 30;
const MOST_RUNS = 3000;
const MOST_FAILED_WINDOWS = 3;

type Job = Reply<'job'>;
type Run = Reply<'runs'>[number];

const COLUMNS: GridColumn<Run>[] = [
  {
    title: 'Status',
    cell: ({ status, isUndone }) => <Status is={isUndone && status === 'succeeded' ? 'undone' : status} />,
  },
  {
    title: 'Run',
    look: 'main',
    cell: ({ runId, error }) => (
      <>
        <RunLink runId={runId} />
        <div class="clipped muted">{error}</div>
      </>
    ),
  },
  { title: 'Trigger', isMinor: true, cell: ({ trigger }) => trigger },
  { title: 'Logical time', isMinor: true, cell: ({ at }) => formatInstant(at) },
  {
    title: 'Took',
    look: 'number',
    isMinor: true,
    sizeOf: durationMsOf,
    cell: (run) => formatDuration(durationMsOf(run)),
  },
  ...rowColumns<Run>((run) => (run.endedAt === undefined ? undefined : run.rows), ['read', 'dirty']),
  {
    title: 'Modelled cost',
    look: 'number',
    isMinor: true,
    cell: (run) => (run.modelledCostUsd ? formatUsd(run.modelledCostUsd) : NONE),
  },
];

export function JobPage({ name }: { name: string }): VNode {
  const query = useQuery('job', { name }, ({ running, backfill }) =>
    running || backfill?.isRunning ? 1500 : 10_000,
  );
  const job = query.data;
  const links = (
    <>
      <a href={addressOf.jobFile(name)}>File and versions</a> ·{' '}
      <a href={`/audit${searchOf({ job: name })}`}>Audit</a> ·{' '}
      <a href={`/dirty${searchOf({ job: name })}`}>Dirty rows</a>
    </>
  );
  const actions = job && (
    <>
      {job.last && <RollBack job={name} />}
      {job.backfill?.isRunning ? <StopBackfill job={name} /> : <Backfill job={name} />}
      {job.running && <Stop key={job.running.runId} runId={job.running.runId} />}
      <Start job={name} />
    </>
  );
  return (
    <Page
      title={name}
      trail={[['Jobs', '/']]}
      status={job && <Status is={job.health} />}
      about={job && links}
      actions={actions}
    >
      <Loaded query={query}>
        {(job) => (
          <>
            <Concerns {...job} />
            {job.backfill && <BackfillCard {...job.backfill} />}
            <JobFigures {...job} />
            <Runs {...job} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Concerns({ fault, last, missedAt }: Job) {
  return (
    <>
      {fault && (
        <Notice tone="bad" title="Its file cannot be used">
          <Message text={fault} />
        </Notice>
      )}
      {last?.error && (
        <Notice tone="bad" title="The last run failed">
          <Message text={last.error} />
          <a href={addressOf.run(last.runId)}>See the run, and what to do</a>
        </Notice>
      )}
      {missedAt && !last?.error && (
        <Notice
          tone="warn"
          title={`No run has succeeded for the scheduled time ${formatInstant(missedAt)}`}
        />
      )}
    </>
  );
}

function JobFigures({ last, freshAsOf, missedAt, schedule, nextAt }: Job) {
  return (
    <Figures>
      <Figure
        label="Last run"
        note={
          last && `${last.isUndone ? 'rolled back' : last.status}, ${counted(last.rows.read, 'row')} read`
        }
      >
        <When at={last?.endedAt} />
      </Figure>
      <Figure
        label="Fresh as of"
        tone={missedAt !== undefined && 'warn'}
        note={freshAsOf && formatInstant(freshAsOf)}
      >
        <When at={freshAsOf} />
      </Figure>
      <Figure label="Schedule" note={schedule?.timeZone}>
        {schedule?.text ?? 'None'}
      </Figure>
      <Figure label="Next run" note={nextAt && formatInstant(nextAt)}>
        <When at={nextAt} />
      </Figure>
    </Figures>
  );
}

function BackfillCard({ windowCount, results, isRunning }: BackfillProgress) {
  const failed = results.filter(({ status }) => status === 'failed');
  return (
    <Card
      title={isRunning ? 'Backfill in progress' : 'Backfill ended'}
      about={[counted(windowCount, 'window'), ...countsByStatus(results)].join(' · ')}
    >
      <div class="card-body">
        <Meter label="Windows" fraction={results.length / windowCount} />
        {failed.slice(0, MOST_FAILED_WINDOWS).map(({ start, error }) => (
          <Message text={`${formatInstant(start)}: ${error}`} />
        ))}
      </div>
    </Card>
  );
}

function Runs({ name, last, running, backfill, trend }: Job) {
  const { search, addressWith } = useSearch();
  const limit = Number(search.runs ?? USUAL_RUNS);
  // Each run costs a request, so they are read again only when one has begun, ended or been undone.
  const news = JSON.stringify([last, running?.runId, backfill?.results.length, trend]);
  const query = useQuery('runs', { job: name, limit }, undefined, news);
  return (
    <Loaded query={query}>
      {(runs) => (
        <>
          <Charts runs={runs.filter((run) => run.endedAt).reverse()} />
          <Card title="Runs" about={runs.length > 1 && 'Newest first'}>
            <Grid
              label="Runs"
              rows={runs}
              columns={COLUMNS}
              keyOf={({ runId }) => runId}
              empty={<Empty title="This job has not run yet">Start it to copy its first rows.</Empty>}
            />
            {runs.length === limit && limit < MOST_RUNS && (
              <div class="card-foot">
                <a href={addressWith({ runs: String(Math.min(MOST_RUNS, limit * 10)) })}>Older runs</a>
              </div>
            )}
          </Card>
        </>
      )}
    </Loaded>
  );
}

function Charts({ runs }: { runs: readonly RunSummary[] }) {
  if (runs.length < 2) return null;
  const labels = runs.map(({ startedAt }) => ({
    short: formatInstant(startedAt).slice(5, 16),
    long: formatInstant(startedAt),
  }));
  const seriesOf = (valueOf: (run: RunSummary) => number) => {
    const valuesIf = (status: RunSummary['status']) =>
      runs.map((run) => (run.status === status ? valueOf(run) : null));
    return [
      { title: 'Succeeded', colour: 'chart', values: valuesIf('succeeded') },
      { title: 'Failed', colour: 'bad-fill', values: valuesIf('failed') },
    ] as const;
  };
  return (
    <div class="halves">
      <Card title="Rows read" about="By run">
        <Chart labels={labels} series={seriesOf((run) => run.rows.read)} />
      </Card>
      <Card title="Duration" about="By run">
        <Chart labels={labels} series={seriesOf(durationMsOf)} format={formatSpan} />
      </Card>
    </div>
  );
}
