// The fixed names of a deployment. The command line needs nothing else to find one.

/** Short enough for the longest name that is built from it. */
export const ENVIRONMENT_NAME_PATTERN = /^[a-z][a-z0-9-]{0,23}$/;

export function stateMachineName(environment: string): string {
  return `sailfan-${environment}`;
}

export function operationsFunctionName(environment: string): string {
  return `sailfan-${environment}-operations`;
}

/** Of the events on the account's default bus, and the namespace of the metrics. */
export const EVENT_SOURCE = 'sailfan';

export const EVENT_TYPES = {
  tableCommitted: 'Table Committed',
  runEnded: 'Run Ended',
  jobOverdue: 'Job Overdue',
} as const;
