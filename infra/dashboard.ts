import { Duration, Stack } from 'aws-cdk-lib';
import {
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  LogQueryWidget,
  type Alarm,
  type IMetric,
} from 'aws-cdk-lib/aws-cloudwatch';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import type { MetricName } from '../shared/aws/names.js';
import type { Functions } from './functions.js';
import { ownMetric } from './metrics.js';

interface DashboardProps {
  readonly environment: string;
  readonly alarms: Alarm[];
  readonly functions: Functions;
  readonly logGroup: ILogGroup;
}

export function addDashboard(
  scope: Construct,
  { environment, alarms, functions, logGroup }: DashboardProps,
): void {
  const own = (name: MetricName, statistic = 'Sum') => ownMetric(environment, name, { statistic });
  const graph = (title: string, left: IMetric[], right: IMetric[] = []) =>
    new GraphWidget({ title, left, right, width: 8 });
  const table = (title: string, queryLines: string[]) =>
    new LogQueryWidget({ title, queryLines, logGroupNames: [logGroup.logGroupName], width: 24 });
  const { lane } = functions;

  new Dashboard(scope, 'Dashboard', {
    // Dashboards belong to the account, not to a Region.
    dashboardName: `sailfan-${environment}-${Stack.of(scope).region}`,
    defaultInterval: Duration.days(2),
    widgets: [
      [new AlarmStatusWidget({ alarms, width: 24, height: 2 })],
      [
        graph('Runs', [own('RunsSucceeded'), own('RunsFailed')], [own('OverdueJobs', 'Maximum')]),
        graph('Rows', [own('RowsRead')], [own('DirtyRows')]),
        graph('Longest run', [own('RunSeconds', 'Maximum')]),
      ],
      [
        graph(
          'Lanes',
          [lane.metric('ConcurrentExecutions', { statistic: 'Maximum' })],
          [lane.metricThrottles()],
        ),
        graph('Retried steps', [own('StepRetries'), lane.metricErrors()]),
        graph('Bytes committed and modelled cost', [own('BytesCommitted')], [own('ModelledCostUsd')]),
      ],
      [
        table('Latest runs', [
          'filter message = "Run ended"',
          'sort @timestamp desc',
          'display @timestamp, job.name, status, rows.written, rows.dirty, runId, error',
          'limit 100',
        ]),
      ],
      [
        table('Faults', [
          'filter ispresent(failure.message)',
          'sort @timestamp desc',
          'display @timestamp, runId, lane, failure.name, failure.message',
          'limit 100',
        ]),
      ],
    ],
  });
}
