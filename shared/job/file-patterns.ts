import { DAY_MS } from '../base/time.js';

// A pattern is a glob in which a backslash makes the next character plain. It may hold the day fields
// `${yyyy}`, `${MM}` and `${dd}`.

const DAY_FIELD = /\$\{(yyyy|MM|dd)\}/g;
/** Up to the first wildcard or day field. */
const PLAIN_START = /^(?:\\.|\$(?!\{)|[^\\*?[{$])*/s;

export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]{}]/g, '\\$&');
}

/** The text that every match begins with. */
export function plainStartOf(pattern: string): string {
  return PLAIN_START.exec(pattern)![0].replace(/\\(.)/gs, '$1');
}

export function isPlain(pattern: string): boolean {
  return PLAIN_START.exec(pattern)![0] === pattern;
}

/** The folder that holds every match, or the whole of a plain path. It has no closing slash. */
export function baseOf(pattern: string): string {
  const start = plainStartOf(pattern);
  return isPlain(pattern) ? start : start.slice(0, start.lastIndexOf('/'));
}

export function hasDayField(pattern: string): boolean {
  return pattern.search(DAY_FIELD) >= 0;
}

/** Days count from 1970. */
export function isoDay(day: number): string {
  return new Date(day * DAY_MS).toISOString().slice(0, 10);
}

export function dayAt(timeMs: number): number {
  return Math.floor(timeMs / DAY_MS);
}

export function onDay(pattern: string, day: number): string {
  const [yyyy, MM, dd] = isoDay(day).split('-');
  return pattern.replace(DAY_FIELD, (_, field: 'yyyy' | 'MM' | 'dd') => ({ yyyy, MM, dd })[field]!);
}
