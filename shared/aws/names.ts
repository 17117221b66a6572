// The fixed names of a deployment. The command line needs nothing else to find one.

/** At most 24 characters, so that every AWS resource name built from it fits its limit. */
export const ENVIRONMENT_NAME_PATTERN = /^[a-z][a-z0-9-]{0,23}$/;

export function stateMachineName(environment: string): string {
  return `sailfan-${environment}`;
}

export function operationsFunctionName(environment: string): string {
  return `sailfan-${environment}-operations`;
}

/** The `source` of sailfan's EventBridge events, and the namespace of its CloudWatch metrics. */
export const EVENT_SOURCE = 'sailfan';

export const EVENT_TYPES = {
  tableCommitted: 'Table Committed',
  runEnded: 'Run Ended',
  jobOverdue: 'Job Overdue',
  doctorCheck: 'Doctor Check',
} as const;

export const METRIC_UNITS = {
  RunsSucceeded: 'Count',
  RunsFailed: 'Count',
  RunSeconds: 'Seconds',
  RowsRead: 'Count',
  DirtyRows: 'Count',
  BytesCommitted: 'Bytes',
  StepRetries: 'Count',
  ModelledCostUsd: 'NoUnit',
  LogLagSeconds: 'Seconds',
  LogHeldBytes: 'Bytes',
  OverdueJobs: 'Count',
} as const;

export type MetricName = keyof typeof METRIC_UNITS;

/** How often the watchdog gives its `OverdueJobs`. */
export const WATCH_MINUTES = 15;

/** Lambda's answers to the call that wakes a VPC function after weeks of idleness, and to those until it is awake. */
export const WAKING_ERRORS = ['ResourceNotReadyException', 'ResourceConflictException'];
