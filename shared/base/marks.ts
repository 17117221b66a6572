import { DAY_MS } from './time.js';

/** A watermark that is a time: a date, a timestamp, or a count of seconds, milliseconds or microseconds since 1970. */
export interface TimeMark {
  /** As a batch holds the column: in days, in microseconds, or the count itself. */
  readonly value: number;
  /** The latest moment that the mark can stand for, if it is in UTC. */
  readonly endMs: number;
  /** The mark that lies just below all times of up to `seconds` before this one. */
  before(seconds: number): string;
}

const DATE_OR_TIME = /^(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?(?:\+00)?)?$/;
/** The years 2001 to 2096. An id in this range is taken for a time, which only has a few more rows read again. */
const COUNT_SINCE_1970 = /^[123]\d{9}((?:\d{3}){0,2})$/;

/** Undefined for an id, and for a time too far from today to be exact as a number. */
export function timeOfMark(mark: string): TimeMark | undefined {
  const [, fraction] = COUNT_SINCE_1970.exec(mark) ?? [];
  if (fraction !== undefined) {
    const [value, perSecond] = [Number(mark), 10 ** fraction.length];
    return {
      value,
      endMs: (value / perSecond) * 1000,
      before: (seconds) => String(value - seconds * perSecond - 1),
    };
  }
  const [, date, time, digits = ''] = DATE_OR_TIME.exec(mark) ?? [];
  const startMs = Date.parse(`${date}T${time ?? '00:00:00'}Z`);
  const microseconds = startMs * 1000 + Number(digits.padEnd(6, '0'));
  if (!Number.isSafeInteger(microseconds)) return undefined;
  return {
    value: time ? microseconds : startMs / DAY_MS,
    endMs: startMs + (time ? 1000 : DAY_MS),
    // In whole seconds, since a server may round a bound to its column's precision.
    before: (seconds) =>
      new Date(startMs - (seconds + 1) * 1000)
        .toISOString()
        .slice(0, time ? 19 : 10)
        .replace('T', ' '),
  };
}
