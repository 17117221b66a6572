import { SailfanError, TransientError } from '../../base/errors.js';

/** Time to close files and write the receipt before the process is killed. */
export const CLOSING_MS = 20_000;

export interface CutOff {
  /** Fires at the last moment with a `TransientError`, or earlier if the run is stopped. */
  readonly signal: AbortSignal;
  readonly lastMomentMs: number;
  readonly cancel: () => void;
}

/** Ends a step's work in time for it to say so. `tooLong` is what it then says. */
export function cutOffAt(
  hardDeadline: number | undefined,
  startedAtMs: number,
  tooLong: string,
  stops: (AbortSignal | undefined)[],
): CutOff {
  const allowedMs = (hardDeadline ?? Infinity) - startedAtMs;
  const leftMs = allowedMs - Math.min(CLOSING_MS, allowedMs / 4);
  const controller = new AbortController();
  const timer =
    leftMs < Infinity ? setTimeout(() => controller.abort(new TransientError(tooLong)), leftMs) : undefined;
  const stop = () => controller.abort(new SailfanError('The run was stopped.'));
  for (const other of stops) other?.addEventListener('abort', stop);
  if (stops.some((other) => other?.aborted)) stop();
  return {
    signal: controller.signal,
    lastMomentMs: startedAtMs + leftMs,
    cancel() {
      clearTimeout(timer);
      for (const other of stops) other?.removeEventListener('abort', stop);
    },
  };
}
