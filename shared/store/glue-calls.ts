import type { TableName } from '../contracts/catalog.js';
import type { RetryPolicy } from '../contracts/connection.js';
import { callAws, type AwsError } from './aws-calls.js';

export const NOT_FOUND = 'EntityNotFoundException';
export const EXISTS = 'AlreadyExistsException';
export const STALE = 'ConcurrentModificationException';

export function subjectOf(name: TableName): string {
  return `the Glue table ${name.database}.${name.table}`;
}

/** `action` is the IAM action, without `glue:`, that `attempt` needs. */
export function callGlue<T>(
  action: string,
  name: TableName,
  retryPolicy: RetryPolicy,
  attempt: () => Promise<T>,
): Promise<T> {
  return callAws(
    { service: 'Glue', action: `glue:${action}`, subject: subjectOf(name), advise },
    retryPolicy,
    attempt,
  );
}

function advise(error: AwsError): string | undefined {
  if (/lake ?formation/i.test(error.message)) {
    return (
      'Lake Formation governs it, so IAM alone is not enough. In Lake Formation, grant this role CREATE_TABLE ' +
      'on the database, DESCRIBE, ALTER, INSERT and DELETE on the table, and DATA_LOCATION_ACCESS on the warehouse.'
    );
  }
  if (error.name !== 'ResourceNumberLimitExceededException') return undefined;
  return 'A Glue quota is used up. Delete old table versions or partitions, or have it raised in Service Quotas.';
}
