import type { ComponentChildren, VNode } from 'preact';
import { HOUR_MS } from '../../shared/base/time.js';
import { counted } from '../../shared/base/wording.js';
import type { Audit } from '../../shared/operations/overview/audit.js';
import { useSearch } from '../addresses.js';
import { formatInstant } from '../format.js';
import { Chart, type Series } from '../parts/chart.js';
import { GridCard } from '../parts/grid.js';
import { Card, Choices } from '../parts/page.js';
import { rowColumns } from '../parts/row-columns.js';
import { Empty, EmptyCard, Loaded } from '../parts/states.js';
import { Notice, Status } from '../parts/status.js';
import { RunLink } from '../parts/values.js';
import { useQuery } from '../use-query.js';

const PERIODS = { 1: '24 hours', 7: '7 days', 30: '30 days', 90: '90 days' };
const USUAL_DAYS = '7';

/** The audit of the period, job and table that the address names, under the controls that choose them. */
export function Period({ children }: { children: (audit: Audit) => ComponentChildren }): VNode {
  const { search, addressWith } = useSearch();
  const { days = USUAL_DAYS, job, table } = search;
  const query = useQuery('audit', { days: Number(days), job, table });
  const choices = Object.entries(PERIODS).map(([each, title]) => ({
    title,
    href: addressWith({ days: each }),
    isCurrent: each === days,
  }));
  return (
    <>
      <div class="toolbar start">
        <Choices look="segments" label="Period" choices={choices} />
        {Object.entries({ job, table }).map(
          ([name, value]) =>
            value && (
              <a
                class="chip"
                href={addressWith({ [name]: undefined })}
                aria-label={`Stop showing only ${name} ${value}`}
              >
                <span class="muted">{name}</span> {value} <span class="muted">×</span>
              </a>
            ),
        )}
      </div>
      <Loaded query={query}>
        {(audit) => (
          <>
            {audit.expiredCount > 0 && (
              <Notice tone="warn" title={`Leaves out ${counted(audit.expiredCount, 'expired run')}`}>
                <p>A run's report is kept for its job's "keep_run_days", which is 30 by default.</p>
              </Notice>
            )}
            {audit.cutAt && (
              <Notice tone="warn" title={`Runs before ${formatInstant(audit.cutAt)} are left out`}>
                <p>
                  The period has more runs than are added up at once. Choose a shorter one, or open a job's
                  own audit.
                </p>
              </Notice>
            )}
            {audit.totals.runCount > 0 ? (
              children(audit)
            ) : (
              <EmptyCard title="No run has read rows in this period">
                Choose a longer one, or start a job.
              </EmptyCard>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

interface PeriodChartProps {
  readonly title: string;
  readonly audit: Audit;
  readonly counts: readonly (readonly [
    title: string,
    name: keyof Audit['totals'],
    colour: Series['colour'],
  ])[];
}

export function PeriodChart({ title, audit: { periods, periodMs }, counts }: PeriodChartProps): VNode {
  const isHourly = periodMs === HOUR_MS;
  const labels = periods
    .map(({ startMs }) => formatInstant(startMs))
    .map((text) =>
      isHourly
        ? { short: text.slice(11, 16), long: text }
        : { short: text.slice(5, 10), long: text.slice(0, 10) },
    );
  const series = counts.map(([title, name, colour]) => ({
    title,
    colour,
    values: periods.map((period) => period[name] ?? null),
  }));
  return (
    <Card title={title} about={isHourly ? 'By hour' : 'By UTC day'}>
      <Chart labels={labels} series={series} />
    </Card>
  );
}

export function FlawedRuns({ flawed }: Pick<Audit, 'flawed'>): VNode {
  return (
    <GridCard
      label="Runs with dirty rows or a variance"
      about="The newest"
      rows={flawed}
      empty={<Empty title="None in this period" />}
      columns={[
        {
          title: 'Status',
          isMinor: true,
          cell: ({ status }) => <Status is={status} />,
        },
        {
          title: 'Run',
          cell: ({ runId, rows }) => <RunLink runId={runId} tab={rows.dirty > 0 ? 'dirty' : undefined} />,
        },
        { title: 'Job', isMinor: true, cell: ({ job }) => job },
        { title: 'Table', look: 'main', isMinor: true, cell: ({ table }) => table },
        ...rowColumns<Audit['flawed'][number]>(({ rows }) => rows, ['read', 'dirty', 'variance']),
      ]}
    />
  );
}
