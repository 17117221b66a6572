import type { RunSummary } from '../shared/contracts/report.js';

export const EXIT = { done: 0, failed: 1, invalid: 2, dirty: 3 } as const;

export function exitStatusOfError(errorName: string | undefined): number {
  if (errorName === 'InvalidJobError') return EXIT.invalid;
  return errorName === 'DirtyRowsError' ? EXIT.dirty : EXIT.failed;
}

export function exitStatusOfRun({ status, errorName }: RunSummary): number {
  return status === 'failed' ? exitStatusOfError(errorName) : EXIT.done;
}
