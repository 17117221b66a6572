import { formatDuration } from '../shared/base/wording.js';
import type { RunSummary } from '../shared/contracts/report.js';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const dollars = new Intl.NumberFormat('en', {
  style: 'currency',
  currency: 'USD',
  maximumSignificantDigits: 2,
});

export const formatCompact = (value: number): string => compact.format(value);
export const formatUsd = (value: number): string => dollars.format(value);

/** Every time is in UTC, as run ids and logs are. */
export function formatInstant(instant: string | number): string {
  return `${new Date(instant).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

/** As in `3 h ago` and `in 12 min`. */
export function formatRelative(instant: string): string {
  const minutes = (Date.now() - Date.parse(instant)) / 60_000;
  const size = Math.abs(minutes);
  if (size < 1) return minutes < -0.1 ? 'in under a minute' : 'just now';
  const span =
    size < 60
      ? `${Math.floor(size)} min`
      : size < 48 * 60
        ? `${Math.floor(size / 60)} h`
        : `${Math.floor(size / 1440)} days`;
  return minutes > 0 ? `${span} ago` : `in ${span}`;
}

/** For an axis, whose marks must differ however short the run. */
export function formatSpan(durationMs: number): string {
  return durationMs === 0
    ? '0'
    : durationMs < 1000
      ? `${Math.round(durationMs)} ms`
      : formatDuration(durationMs);
}

export function durationMsOf({ startedAt, endedAt }: RunSummary): number {
  return Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt));
}

export function percent(fraction: number): string {
  return `${(100 * Math.max(0, Math.min(1, fraction))).toFixed(2)}%`;
}
