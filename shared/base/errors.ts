/**
 * Every failure that sailfan can explain. The message names the cause and the way out, and is safe to
 * log: it never holds a password or a row's values. Class names are stable, since callers match on them.
 */
export class SailfanError extends Error {
  override readonly name: string = 'SailfanError';
}

/** The job file, execution input or command line is wrong, so repeating it cannot help. */
export class InvalidJobError extends SailfanError {
  override readonly name = 'InvalidJobError';
}

/** A fault that may pass by itself: a lost connection, a deadlock, a failover, throttling, a time-out. */
export class TransientError extends SailfanError {
  override readonly name = 'TransientError';
}

/** More rows were dirty than the job allows. */
export class DirtyRowsError extends SailfanError {
  override readonly name = 'DirtyRowsError';
}

/** Committing would lose or double rows, so the table was left as it was. */
export class CommitRefusedError extends SailfanError {
  override readonly name = 'CommitRefusedError';
}

/** An error as it is stored and sent between processes. */
export interface Failure {
  readonly name: string;
  readonly message: string;
}

export function failureOf(error: unknown): Failure {
  return error instanceof Error
    ? { name: error.name, message: error.message }
    : { name: 'Error', message: String(error) };
}

/** For `catch`: it throws an error on, unless the server's `hasCode` finds this code in it. */
export function unless(
  hasCode: (error: unknown, code: number) => boolean,
  code: number,
): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, code)) throw error;
  };
}

/** How a message names the way to override a refusal. */
export const FORCE = '--force ("force": true in an execution\'s input)';
